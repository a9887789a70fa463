"""Checks a collective on real tensors, and hands it to the group's communicator."""

from collections.abc import Sequence

import torch.distributed as dist
from torch import Tensor

from ._comm import REDUCE, REDUCE_SCATTER, Call, Communicator, Work
from ._groups import communicator_for
from ._tensors import (
    AnyOp,
    bind_op,
    check_beside,
    check_output,
    check_tensor,
    check_writable,
    element_count,
    mark_written,
    overlap,
    packed,
)


def _check(
    collective: int,
    source: Tensor,
    out: Tensor,
    op: AnyOp,
    group: dist.ProcessGroup | None,
    root: int,
) -> tuple[Communicator, Call, bool, Tensor | None]:
    """The communicator, the call, whether it needs no copies, and the op's device argument."""
    is_packed = check_tensor(source, "the tensor")
    if out is source:
        binding, argument = bind_op(op, source, None)
        if binding.input_size != binding.output_size:
            raise ValueError(f"op {binding.name!r} changes the size of an element; pass out=")
    else:
        is_packed &= check_beside(out, "the output", source)
        binding, argument = bind_op(op, source, out.dtype)
    count = element_count(binding, source, "the tensor")
    comm = communicator_for(group, source, "the tensor")
    if collective == REDUCE_SCATTER:
        count = _share_of(count, comm)
    receives = collective != REDUCE or root == comm.rank
    if receives and (out is not source or collective == REDUCE_SCATTER):
        check_output(binding, out, count, "the output")
        own_share = comm.rank * out.nbytes if collective == REDUCE_SCATTER else 0
        is_packed &= not overlap(source, out) or (
            out.data_ptr() == source.data_ptr() + own_share
            and binding.input_size == binding.output_size
        )
    if receives:
        if not is_packed:
            check_writable(out, "the output")
        mark_written(out)
    return comm, (collective, op, binding, count, root), is_packed, argument


def submit(
    collective: int,
    source: Tensor,
    out: Tensor,
    op: AnyOp,
    group: dist.ProcessGroup | None,
    async_op: bool = False,
    root: int = 0,
) -> Work | None:
    comm, call, is_packed, argument = _check(collective, source, out, op, group, root)
    run = comm._run if is_packed else lambda *_: _run_together(comm, [(call, source, out, False)])
    if async_op:
        return comm._start(lambda: run(call, source, out), out, (source, argument))
    run(call, source, out)
    return None


def submit_group(
    collective: int,
    sources: Sequence[Tensor],
    outs: Sequence[Tensor],
    op: AnyOp,
    group: dist.ProcessGroup | None,
    async_op: bool = False,
    root: int = 0,
) -> Work | None:
    """Checks every call before any runs, so that a refusal leaves the ranks in step."""
    calls = []
    used: list[Tensor | None] = [*sources, *outs]
    for source, out in zip(sources, outs, strict=True):
        check_beside(source, "a tensor of the list", sources[0])
        comm, call, is_packed, argument = _check(collective, source, out, op, group, root)
        calls.append((call, source, out, is_packed))
        used.append(argument)
    if not async_op:
        _run_together(comm, calls)
        return None
    work = comm._start(lambda: _run_together(comm, calls), outs[0], used)
    work._rest = outs[1:]
    return work


def _share_of(count: int, comm: Communicator) -> int:
    if count % comm.size:
        raise ValueError(
            f"the input has {count} elements; pad it to a multiple of the group's size, {comm.size}"
        )
    return count // comm.size


def _run_together(comm: Communicator, calls: Sequence[tuple[Call, Tensor, Tensor, bool]]) -> None:
    """Elements pair up by index, and not by address, so the ranks' layouts may differ."""
    ready, results = [], []
    for call, source, out, is_packed in calls:
        if is_packed:
            ready.append((call, source, out))
            continue
        sent = packed(source)
        result = sent if out is source else out.new_empty(out.shape)
        ready.append((call, sent, result))
        collective, *_, root = call
        if collective != REDUCE or root == comm.rank:
            results.append((out, result))
    comm._run_group(ready)
    for out, result in results:
        out.detach().copy_(result)


def check_shares(output: Tensor, shares: "list[Tensor]", op: AnyOp, rank: int) -> None:
    """Checks all the inputs of a reduce-scatter, so that none is refused after another has run."""
    check_tensor(output, "the output")
    check_writable(output, "the output")
    for share in shares:
        check_beside(share, "an input", output)
        if share.dtype != shares[0].dtype:
            raise TypeError("the inputs differ in dtype; convert them to one")
        binding, _ = bind_op(op, share, output.dtype)
        element_count(binding, share, "an input")
    check_output(binding, output, element_count(binding, shares[rank], "an input"), "the output")
