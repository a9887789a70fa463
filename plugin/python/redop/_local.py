"""Checks and runs the reductions within one process, on real tensors."""

import ctypes
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _c
from ._op import Binding, describe, widens
from ._tensors import (
    TYPES,
    AnyOp,
    bind_op,
    check_beside,
    check_output,
    check_tensor,
    check_writable,
    element_count,
    mark_written,
    packed,
    raw_stream,
    refuse_device,
    type_of,
)

_INDEX_TYPES = (torch.int32, torch.int64, torch.uint32, torch.uint64)


def _launch(function: str, gpu: int, *arguments: object) -> None:
    if gpu == torch.cuda.current_device():
        _c.call(function, *arguments, raw_stream(gpu))
        return
    with torch.cuda.device(gpu):
        _c.call(function, *arguments, raw_stream(gpu))


def _bind_fold(
    sources: Sequence[Tensor], op: AnyOp, out: Tensor | None, dtype: torch.dtype | None
) -> tuple[Binding, Tensor | None]:
    first = sources[0]
    for tensor in sources:
        if tensor.dtype != first.dtype:
            raise TypeError(f"sources are {first.dtype} and {tensor.dtype}; convert them to one")
        if tensor.shape != first.shape:
            raise ValueError(f"sources are {first.shape} and {tensor.shape}; give them one shape")
    if out is not None and dtype not in (None, out.dtype):
        raise TypeError(f"out is {out.dtype}, but dtype is {dtype}; give only one")
    return bind_op(op, first, dtype if out is None else out.dtype)


def fold(
    sources: Sequence[Tensor], op: AnyOp, out: Tensor | None, dtype: torch.dtype | None
) -> Tensor:
    first = sources[0]
    sources = [each if check_beside(each, "a source", first) else packed(each) for each in sources]
    if not (first.is_cuda or first.is_cpu):
        refuse_device(first, "a source", "the CPU or a CUDA device")
    if out is not None and not check_beside(out, "out", first):
        check_writable(out, "out")
        out.detach().copy_(fold(sources, op, out.new_empty(out.shape), dtype))
        return out

    binding, _argument = _bind_fold(sources, op, out, dtype)
    count = element_count(binding, first, "a source")
    if out is None:
        out = new_output(binding.name, first, dtype)
    check_output(binding, out, count, "out")
    pointers = (ctypes.c_void_p * len(sources))(*[tensor.data_ptr() for tensor in sources])
    call = (binding.handle, pointers, len(sources), out.data_ptr(), count)
    if first.is_cuda:
        _launch("redop_fold", first.get_device(), *call)
    else:
        _c.call("redop_fold_host", *call)
    mark_written(out)
    return out


def new_output(name: str, source: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Room for the result of a fold. It reads only the source's shape, so a tracer may call it."""
    type_id = type_of(source.dtype)
    info = describe(name, type_id)
    dtype = dtype or source.dtype
    if widens(name, type_id, TYPES.get(dtype)):
        size = info.output_size // source.itemsize * dtype.itemsize
    else:
        size = info.output_size
    if size == info.input_size and dtype == source.dtype:
        return source.new_empty(source.shape)
    if size != dtype.itemsize:
        raise ValueError(
            f"op {name!r} gives results of {size} bytes; pass a dtype of that size, or out"
        )
    shape = list(source.shape)
    if info.input_size != source.itemsize:
        shape[-1] = shape[-1] * source.itemsize // info.input_size
    return source.new_empty(shape, dtype=dtype)


def scatter_reduce(dst: Tensor, index: Tensor, src: Tensor, op: AnyOp, flags: int) -> None:
    is_packed = check_tensor(dst, "dst")
    if not dst.is_cuda:
        refuse_device(dst, "dst", "a GPU")
    index = index if check_beside(index, "index", dst) else packed(index)
    src = src if check_beside(src, "src", dst) else packed(src)
    if index.dtype not in _INDEX_TYPES:
        raise TypeError(f"index is {index.dtype}; convert it to torch.int32 or torch.int64")
    if dst.dim() == 0 or src.shape != index.shape + dst.shape[1:]:
        raise ValueError(
            f"src is {src.shape}; give it a row of dst, which is {dst.shape}, for each entry of "
            f"index, which is {index.shape}"
        )
    if not is_packed:
        check_writable(dst, "dst")
        copy = packed(dst)
        scatter_reduce(copy, index, src, op, flags)
        dst.detach().copy_(copy)
        return
    binding, _argument = bind_op(op, src, dst.dtype)
    rows = (index.data_ptr(), TYPES[index.dtype], index.numel(), math.prod(dst.shape[1:]))
    target = (dst.data_ptr(), len(dst), flags)
    _launch(
        "redop_scatter_reduce", dst.get_device(), binding.handle, src.data_ptr(), *rows, *target
    )
    mark_written(dst)
