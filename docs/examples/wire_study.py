"""What wire_training.py and wire_error.py share: the text, and three ways to average."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

import redop

RANKS = 8


def read_text(path: Path | None) -> str:
    """By default, the extracts of Python's manual that help() shows.

    Those are the Python Software Foundation's, under the PSF License. They repeat each other, so
    each paragraph is kept once, or held-out text would have been trained on.
    """
    if path:
        return path.read_text(encoding="utf-8", errors="replace")
    from pydoc_data.topics import topics

    paragraphs = (each for name in sorted(topics) for each in topics[name].split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))


def ring_mean(gradients: Tensor) -> Tensor:
    """As a ring does it: each chunk starts at another rank, and each hop rounds to bf16."""
    ranks, count = gradients.shape
    chunks = functional.pad(gradients, (0, -count % ranks)).view(ranks, ranks, -1)
    each = torch.arange(ranks, device=gradients.device)
    total = chunks[(each + 1) % ranks, each] / ranks
    for hop in range(2, ranks + 1):
        total += chunks[(each + hop) % ranks, each] / ranks
    return total.flatten()[:count]


# Each takes a row of bf16 gradients from each rank. A fold has the bits of redop's all-reduce.
MEANS: dict[str, Callable[[Tensor], Tensor]] = {
    "exact": functools.partial(redop.fold, op="avg"),
    "int8": functools.partial(redop.fold, op="avg", wire="int8"),
    "bf16 ring": ring_mean,
}


def relative_error(mean: Tensor, gradients: Tensor) -> float:
    """The L2 distance from the mean in f64, over that mean's norm."""
    error = size = 0.0
    for part, rows in zip(mean.split(1 << 18), gradients.split(1 << 18, 1), strict=True):
        true = rows.double().mean(0)
        error += float((part - true).square().sum())
        size += float(true.square().sum())
    return math.sqrt(error / size)
