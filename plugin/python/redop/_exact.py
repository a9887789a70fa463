"""Exact totals of tensors, across the ranks of a group."""

from collections.abc import Iterable

import torch.distributed as dist
from torch import Tensor

from . import _exact_local, operators
from ._accumulator import check_divisor
from ._api import all_reduce
from ._groups import resolve
from ._tracing import is_traced


def as_list(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    for tensor in listed:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"redop takes tensors here, not {type(tensor).__name__}; "
                "for other arrays use redop.ExactSum"
            )
    return listed


def has_ranks(group: dist.ProcessGroup | None) -> bool:
    """A program that has no process group is its own only rank."""
    return group is not None or dist.is_initialized()


def accumulate(tensors: list[Tensor], factors: list[Tensor]) -> Tensor:
    """Adding such accumulators as integers, here or in an all-reduce, merges them."""
    if not is_traced(*tensors, *factors):
        return _exact_local.accumulate(tensors, factors)
    return operators.exact_sum([x.detach() for x in tensors], [y.detach() for y in factors])


def round_sum(words: Tensor, divisor: int = 1) -> Tensor:
    return (operators.exact_round if is_traced(words) else _exact_local.round_sum)(words, divisor)


def sum_all(
    tensors: Tensor | Iterable[Tensor],
    group: dist.ProcessGroup | None = None,
    *,
    times: Tensor | Iterable[Tensor] | None = None,
    divisor: int = 1,
    local: bool = False,
) -> Tensor:
    """The sum of all elements of all ranks' tensors, over `divisor`, rounded once to an f64 scalar.

    With `times`, each element is first multiplied, exactly, by its counterpart there. Ranks may
    hold any number of elements. The call is collective unless it is `local` or there is no process
    group. It has no derivative.
    """
    divisor = check_divisor(divisor)
    values = as_list(tensors)
    factors = [] if times is None else values if times is tensors else as_list(times)
    if not values:
        raise ValueError("there are no tensors; give at least one, which may be empty")
    if times is not None and len(factors) != len(values):
        raise ValueError(f"times has {len(factors)} tensors; give one for each of {len(values)}")
    if local and group is not None:
        raise ValueError("a local sum takes no group; give only one of the two")
    words = accumulate(values, factors)
    if not local and has_ranks(group):
        all_reduce(words, "sum", resolve(group))
    return round_sum(words, divisor)
