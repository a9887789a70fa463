"""The all-reduce of a sparse tensor, as a dense one over the entries that any rank has."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor


def reduce_sparse(
    tensor: Tensor, group: dist.ProcessGroup, all_reduce: Callable[[Tensor], object]
) -> Tensor:
    """Returns a new tensor. An entry that only some ranks have is zero on the others."""
    own = tensor.detach().coalesce()
    everyones = _gather_indices(own.indices(), group)
    start = sum(each.shape[1] for each in everyones[: group.rank()])
    indices = torch.cat(everyones, 1)
    if not indices.numel():
        return own
    indices, places = indices.unique(dim=1, return_inverse=True)
    values = own.values().new_zeros(indices.shape[1], *own.values().shape[1:])
    values[places[start : start + own._nnz()]] = own.values()
    all_reduce(values)
    return torch.sparse_coo_tensor(
        indices, values, own.shape, device=own.device, check_invariants=False, is_coalesced=True
    )


def _gather_indices(own: Tensor, group: dist.ProcessGroup) -> list[Tensor]:
    counts = own.new_zeros(group.size())
    counts[group.rank()] = own.shape[1]
    dist.all_reduce(counts, group=group)
    padded = own.new_zeros(len(own), max(1, int(counts.max())))
    padded[:, : own.shape[1]] = own
    gathered = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(gathered, padded, group)
    return [each[:, :count] for each, count in zip(gathered, counts.tolist(), strict=True)]
