"""What wire_training.py trains: a transformer on bytes, which runs all ranks' batches at once.

The weights are one row for each rank, so that one backward pass gives each rank's own gradient.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

VOCABULARY = 256
HEAD_WIDTH = 32


@dataclass(frozen=True)
class Model:
    width: int = 128
    layers: int = 4
    length: int = 128

    def shapes(self) -> list[tuple[int, int]]:
        """In the order of use. One row is a layer norm's gain."""
        w = self.width
        layer = [(1, w), (w, 3 * w), (w, w), (1, w), (w, 4 * w), (4 * w, w)]
        return [(VOCABULARY, w), (self.length, w), *layer * self.layers, (1, w), (w, VOCABULARY)]

    def new_weights(self, generator: torch.Generator) -> Tensor:
        parts = [
            torch.ones(n) if m == 1 else 0.02 * torch.randn(m * n, generator=generator)
            for m, n in self.shapes()
        ]
        return torch.cat(parts)

    def losses(self, weights: Tensor, tokens: Tensor) -> Tensor:
        """Each rank's mean loss. `tokens` is ranks by sequences by one more than the length."""
        shapes, (ranks, sequences, _) = self.shapes(), tokens.shape
        parts = weights.split([math.prod(shape) for shape in shapes], 1)
        each = (part.view(ranks, *shape) for part, shape in zip(parts, shapes, strict=True))

        def normalised(x: Tensor) -> Tensor:
            return functional.layer_norm(x, [self.width]) * next(each)

        # A product with one-hot rows has a backward pass that is the same in every run.
        inputs = tokens[..., :-1].reshape(ranks, -1, 1)
        one_hot = inputs == torch.arange(VOCABULARY, device=tokens.device)
        x = one_hot.to(weights.dtype) @ next(each) + next(each).repeat(1, sequences, 1)
        for _ in range(self.layers):
            x = x + self._attend(normalised(x) @ next(each)) @ next(each)
            x = x + functional.gelu(normalised(x) @ next(each)) @ next(each)
        logits = (normalised(x) @ next(each)).float().flatten(0, 1)
        losses = functional.cross_entropy(logits, tokens[..., 1:].flatten(), reduction="none")
        return losses.view(ranks, -1).mean(1)

    def _attend(self, qkv: Tensor) -> Tensor:
        heads = qkv.view(-1, self.length, 3, self.width // HEAD_WIDTH, HEAD_WIDTH)
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        future = qkv.new_full((self.length, self.length), -math.inf).triu(1)
        attended = (q @ k.mT * HEAD_WIDTH**-0.5 + future).softmax(-1) @ v
        return attended.transpose(1, 2).reshape(len(qkv), -1, self.width)
