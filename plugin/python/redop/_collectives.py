"""Checks a collective on real tensors, and hands it to the group's communicator."""

import torch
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


def submit(
    collective: int,
    source: Tensor,
    out: Tensor,
    op: AnyOp,
    group: dist.ProcessGroup | None,
    async_op: bool = False,
    root: int = 0,
) -> Work | None:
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

    call = (collective, op, binding, count, root)
    run = comm._run if is_packed else lambda *each: _run_on_copies(comm, receives, *each)
    if async_op:
        return comm._start(lambda: run(call, source, out), out, (source, argument))
    run(call, source, out)
    return None


def _share_of(count: int, comm: Communicator) -> int:
    if count % comm.size:
        raise ValueError(
            f"the input has {count} elements; pad it to a multiple of the group's size, {comm.size}"
        )
    return count // comm.size


def _run_on_copies(
    comm: Communicator, receives: bool, call: Call, source: Tensor, out: Tensor
) -> None:
    """Elements pair up by index, and not by address, so the ranks' layouts may differ."""
    sent = packed(source)
    result = sent if out is source else torch.empty(out.shape, dtype=out.dtype, device=out.device)
    comm._run(call, sent, result)
    if receives:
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
