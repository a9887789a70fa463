"""The public calls on tensors. Each runs directly, or as an operator if it is being watched.

For a collective, every rank of the group makes the same calls in the same order. On a GPU it runs
on the current stream, or with `async_op` on a side stream, after the current one's work so far.
`wire="int8"` puts the op on the lossy int8 wire, as `Op(name, wire="int8")` does.
"""

import warnings
from collections.abc import Sequence
from typing import Final, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor

from . import _c, _local, operators
from ._collectives import check_shares, submit, submit_group
from ._comm import ALL_REDUCE, REDUCE, REDUCE_SCATTER, InlineWork, Work, check_all
from ._groups import resolve
from ._sparse import reduce_sparse
from ._tensors import AnyOp, on_wire
from ._tracing import encode, is_traced, needs_gradient

_LISTS: Final = (list, tuple)
_Tensors: TypeAlias = "Tensor | list[Tensor] | tuple[Tensor, ...]"


def _is_outside(group: int, function: str) -> bool:
    """`new_group` gives the ranks that it leaves out a marker, on which calls do nothing."""
    if group != dist.GroupMember.NON_GROUP_MEMBER:
        return False
    warnings.warn(f"redop.{function} does nothing on a rank outside the group", stacklevel=3)
    return True


def _collective(
    kind: int,
    source: _Tensors,
    out: _Tensors,
    op: AnyOp,
    group: dist.ProcessGroup | None,
    async_op: bool,
    root: int = 0,
) -> Work | None:
    if isinstance(source, _LISTS) or isinstance(out, _LISTS):
        return _grouped(kind, source, out, op, group, async_op, root)
    if not is_traced(source, out):
        return submit(kind, source, out, op, group, async_op, root)
    text, argument = encode(op)
    argument = None if argument is None else argument.detach()
    name = resolve(group).group_name
    result = operators.collective(source.detach(), out.detach(), text, argument, kind, root, name)
    out.detach().copy_(result)
    return InlineWork(out) if async_op else None


def _grouped(
    kind: int,
    sources: _Tensors,
    outs: _Tensors,
    op: AnyOp,
    group: dist.ProcessGroup | None,
    async_op: bool,
    root: int,
) -> Work | None:
    if not (isinstance(sources, _LISTS) and isinstance(outs, _LISTS) and len(sources) == len(outs)):
        raise ValueError("the inputs and the outputs must be lists of one length, or two tensors")
    if not sources:
        raise ValueError("the list is empty; give at least one tensor")
    if not is_traced(*sources, *outs):
        return submit_group(kind, sources, outs, op, group, async_op, root)
    text, argument = encode(op)
    argument = None if argument is None else argument.detach()
    sent, written = ([tensor.detach() for tensor in each] for each in (sources, outs))
    name = resolve(group).group_name
    results = operators.collectives(sent, written, text, argument, kind, root, name)
    for out, result in zip(written, results, strict=True):
        out.copy_(result)
    return InlineWork(*outs) if async_op else None


def all_reduce(
    tensor: _Tensors,
    op: AnyOp = "sum",
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
    *,
    out: "_Tensors | None" = None,
    wire: str = "exact",
) -> Work | None:
    """Reduces `tensor` across the group, in place or into `out`, with the same bits on all ranks.

    `out` may be f32 for a tensor of f16, bf16 or fp8. A sparse COO tensor is reduced in place.
    A list of dense tensors that do not overlap is reduced as one group, and `out` is then a list.
    """
    if type(group) is int and _is_outside(group, "all_reduce"):
        return None
    if wire != "exact":
        op = on_wire(op, wire)
    if out is not None:
        return _collective(ALL_REDUCE, tensor, out, op, group, async_op)
    if isinstance(tensor, _LISTS) or getattr(tensor, "is_sparse", None) is not True:
        return _collective(ALL_REDUCE, tensor, tensor, op, group, async_op)
    result = reduce_sparse(tensor, resolve(group), lambda values: all_reduce(values, op, group))
    with torch.no_grad():
        tensor.copy_(result)
    return InlineWork(tensor) if async_op else None


def reduce(
    tensor: _Tensors,
    dst: int | None = None,
    op: AnyOp = "sum",
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
    *,
    out: "_Tensors | None" = None,
    wire: str = "exact",
) -> Work | None:
    """As `all_reduce`, but only one rank gets the result; on the others nothing is written.

    That rank is `dst` of the world, or `group_dst` of the group. If `out` has a dtype of its own,
    the other ranks pass one of that dtype too, which may be empty.
    """
    if type(group) is int and _is_outside(group, "reduce"):
        return None
    if wire != "exact":
        op = on_wire(op, wire)
    root = _root(resolve(group), dst, group_dst)
    return _collective(REDUCE, tensor, tensor if out is None else out, op, group, async_op, root)


def _root(group: dist.ProcessGroup, dst: int | None, group_dst: int | None) -> int:
    if dst is not None and group_dst is None:
        group_dst = dist.get_group_rank(group, dst)
    elif dst is not None or group_dst is None:
        raise ValueError("give exactly one of dst and group_dst")
    if not isinstance(group_dst, int) or not 0 <= group_dst < group.size():
        raise ValueError(
            f"the root is {group_dst!r}; the group's ranks are 0 to {group.size() - 1}"
        )
    return group_dst


def reduce_scatter(
    output: _Tensors,
    input: _Tensors,
    op: AnyOp = "sum",
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
    *,
    wire: str = "exact",
) -> Work | None:
    """Reduces across the group, and leaves rank r's share of the result in its `output`.

    `input` is one tensor of equal shares, or a list with a tensor of any size for each rank.
    `output` may be a part of `input`, or f32 for an input of f16, bf16 or fp8. If `output` is a
    list, `input` has a tensor of equal shares for each of its tensors, and they form one group.
    """
    if type(group) is int and _is_outside(group, "reduce_scatter"):
        return None
    if wire != "exact":
        op = on_wire(op, wire)
    if isinstance(output, _LISTS) or not isinstance(input, _LISTS):
        return _collective(REDUCE_SCATTER, input, output, op, group, async_op)

    group, shares = resolve(group), list(input)
    if len(shares) != group.size():
        raise ValueError(f"the input must be a tensor, or a list of {group.size()}: one per rank")
    if not is_traced(output, *shares):
        check_shares(output, shares, op, group.rank())
    sizes = [share.numel() for share in shares]
    are_equal = all(size == sizes[0] for size in sizes)
    if not are_equal and getattr(op, "wire", None) == "int8":
        _scatter_padded(output, shares, op, group)
        return InlineWork(output) if async_op else None
    # The copy also keeps a result from overwriting a share that has yet to be sent.
    whole = torch.cat([share.detach().reshape(-1) for share in shares])
    if are_equal:
        return _collective(REDUCE_SCATTER, whole, output, op, group, async_op)
    for rank, share in enumerate(whole.split(sizes)):
        work = _collective(REDUCE, share, output, op, group, async_op, rank)
    return work  # They run in order, so the last stands for all.


def _scatter_padded(
    output: Tensor, shares: Sequence[Tensor], op: AnyOp, group: dist.ProcessGroup
) -> None:
    """A reduce for each share would quantise its result. Zeros change no block's step."""
    largest = max([share.numel() for share in shares])
    whole = shares[0].new_zeros(len(shares), largest)
    for row, share in zip(whole, shares, strict=True):
        row[: share.numel()] = share.detach().reshape(-1)
    result = output.new_empty(largest)
    _collective(REDUCE_SCATTER, whole, result, op, group, False)
    output.detach().copy_(result[: output.numel()].view(output.shape))


def fold(
    sources: Tensor | Sequence[Tensor],
    op: AnyOp = "sum",
    *,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
    wire: str = "exact",
) -> Tensor:
    """Reduces tensors of one shape, or one tensor's first dimension, on the CPU or a GPU.

    The result has the bits of a collective in which rank r holds `sources[r]`. `out` may be one of
    the sources. It, or `dtype`, may be f32 for sources of f16, bf16 or fp8.
    """
    tensors = list(sources.unbind() if isinstance(sources, Tensor) else sources)
    if not tensors:
        raise ValueError("there are no sources; give at least one")
    if wire != "exact":
        op = on_wire(op, wire)
    argument = getattr(op, "argument", None)
    if not (is_traced(out, *tensors) or needs_gradient(out, argument, *tensors)):
        return _local.fold(tensors, op, out, dtype)
    like = None if out is None else out.detach()
    result = operators.fold(tensors, *encode(op), like, dtype)
    return result if out is None else out.copy_(result)


def scatter_reduce(
    dst: Tensor,
    index: Tensor,
    src: Tensor,
    op: AnyOp = "sum",
    *,
    fast: bool = False,
    in_f32: bool = False,
) -> Tensor:
    """`dst[index[i]] = op(dst[index[i]], src[i])` for each i, on a GPU. Returns `dst`.

    The op is sum, prod, min, max, min_nan, max_nan, band, bor or bxor. Sums and products of f16,
    bf16 and fp8 accumulate in f32 and are rounded once, and their `dst` may be f32. `fast` is
    quicker, but flushes f32 subnormals and, without `in_f32`, rounds at every update. Float sums
    and products may differ in rounding between runs. A row whose index is out of range is skipped;
    `synchronize`, or else the next call, raises.
    """
    flags = (_c.SCATTER_FAST if fast else 0) | (_c.SCATTER_IN_F32 if in_f32 else 0)
    if needs_gradient(dst, src) or torch.jit.is_tracing():  # jit.trace needs a result.
        dst.copy_(operators.scatter_reduce(dst, index, src, encode(op)[0], flags))
    elif is_traced(dst, index, src):
        operators.scatter_reduce_(dst, index, src, encode(op)[0], flags)
    else:
        _local.scatter_reduce(dst, index, src, op, flags)
    return dst


def synchronize(device: torch.device | int | None = None) -> None:
    """Waits for the GPU, then raises `redop.Error` for a call that failed after it had returned."""
    if torch.cuda.is_available():
        torch.cuda.synchronize(device)
    _c.call("redop_fold_status")
    _c.call("redop_tensor_status")
    check_all()
