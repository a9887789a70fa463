"""Gradients of microbatches, summed in the contract's tree."""

from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from ._api import all_reduce, fold
from ._exact import as_list, has_ranks
from ._groups import resolve
from ._op import Op
from ._tensors import check_beside

_FLOATS = (torch.float16, torch.bfloat16, torch.float32)


class GradientTree:
    """Sums the gradients of microbatches in f32, in the order in which a collective sums ranks'.

    If each rank takes the same power of two of a batch's microbatches, consecutive ones and in
    rank order, the result is the same on any number of ranks. After n microbatches it holds at
    most log2(n + 1) f32 copies of the gradients.
    """

    def __init__(self, parameters: Tensor | Iterable[Tensor]) -> None:
        # A weight that two modules share may be listed twice, and has one gradient.
        distinct = dict.fromkeys(as_list(parameters))
        self._parameters = [each for each in distinct if each.requires_grad]
        if not self._parameters:
            raise ValueError("no parameter requires a gradient; give at least one that does")
        for parameter in self._parameters:
            check_beside(parameter, "a parameter", self._parameters[0])
            if parameter.dtype not in _FLOATS:
                raise TypeError(f"a parameter is {parameter.dtype}; it must be one of {_FLOATS}")
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._subtrees: list[Tensor] = []  # One for each set bit of the count, the largest first.
        self._count = 0

    def _filled(self, value: float) -> Tensor:
        return self._parameters[0].new_full((sum(self._sizes),), value, dtype=torch.float32)

    @torch.no_grad()
    def add(self) -> None:
        """Takes each parameter's `grad` as the next microbatch's, and sets it to None."""
        flat = self._filled(0.0)
        for parameter, part in zip(self._parameters, flat.split(self._sizes), strict=True):
            if parameter.grad is not None:
                part.view(parameter.shape).copy_(parameter.grad.to_dense())
                parameter.grad = None
        self._count += 1
        for _ in range((self._count & -self._count).bit_length() - 1):
            fold([self._subtrees.pop(), flat], out=flat)
        self._subtrees.append(flat)

    def take(self) -> Tensor:
        """Empties the tree, and returns its sum as one flat f32 tensor in the parameters' order."""
        if not self._subtrees:
            raise ValueError("the tree is empty; call add() after each backward pass")
        flat = self._subtrees.pop()
        while self._subtrees:
            fold([self._subtrees.pop(), flat], out=flat)
        self._count = 0
        return flat

    @torch.no_grad()
    def all_reduce(self, divisor: float = 1, group: dist.ProcessGroup | None = None) -> None:
        """Sets each `grad` to the sum over all ranks' microbatches, over `divisor`. Collective."""
        if not divisor:
            raise ValueError("the divisor is 0; pass the number of microbatches, or 1 for a sum")
        op, members = Op("sumpostdiv", divisor), resolve(group) if has_ranks(group) else None
        if any(each.grad is not None and each.grad.to_dense().any() for each in self._parameters):
            raise ValueError(
                "a parameter has a gradient that the tree has not taken; call add() after each "
                "backward pass, and zero_grad() before each step"
            )
        # A rank may have no microbatch, and adding -0 changes no bit of the others' sum.
        is_idle = self._count == 0 and members is not None and members.size() > 1
        flat = self._filled(-0.0) if is_idle else self.take()
        if members is None:
            fold([flat], op, out=flat)
        else:
            all_reduce(flat, op, members)
        for parameter, part in zip(self._parameters, flat.split(self._sizes), strict=True):
            dtype = getattr(parameter, "grad_dtype", None) or parameter.dtype
            parameter.grad = torch.empty_like(parameter, dtype=dtype).copy_(
                part.view(parameter.shape)
            )
