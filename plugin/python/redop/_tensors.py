"""From PyTorch's tensors and ReduceOps to the library's buffers and handles."""

import ctypes
import functools
from collections.abc import Callable, Collection
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.distributed import ReduceOp

from . import _c, _nvrtc
from ._op import (
    NARROW_TYPES,
    SCALAR_OPS,
    Binding,
    Data,
    Op,
    bind,
    check_wire,
    describe,
    host_data,
    widens,
)

AnyOp: TypeAlias = "str | Op | ReduceOp | ReduceOp.RedOpType"

TYPES = {
    dtype: _c.type_id(name)
    for dtype, name in {
        torch.int8: "i8",
        torch.uint8: "u8",
        torch.int16: "i16",
        torch.uint16: "u16",
        torch.int32: "i32",
        torch.uint32: "u32",
        torch.int64: "i64",
        torch.uint64: "u64",
        torch.float8_e4m3fn: "e4m3",
        torch.float8_e5m2: "e5m2",
        torch.float16: "f16",
        torch.bfloat16: "bf16",
        torch.float32: "f32",
        torch.float64: "f64",
        torch.complex64: "c64",
        torch.complex128: "c128",
        torch.bool: "bool",
    }.items()
}

WIRE_DTYPES = (torch.bfloat16, torch.float16, torch.float32)

# This is no dict, because torch.compile cannot hash these, and hashing one is slow.
_REDUCE_OPS = (
    (ReduceOp.SUM, Op("sum")),
    (ReduceOp.AVG, Op("avg")),
    (ReduceOp.PRODUCT, Op("prod")),
    (ReduceOp.MIN, Op("min")),
    (ReduceOp.MAX, Op("max")),
    (ReduceOp.BAND, Op("band")),
    (ReduceOp.BOR, Op("bor")),
    (ReduceOp.BXOR, Op("bxor")),
)
_REDUCE_OPS_BY_ID = {id(member): op for member, op in _REDUCE_OPS}

_nvrtc.preload(torch.version.cuda)

# A GPU's current cudaStream_t. The public way makes a Stream, which alone takes microseconds.
raw_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)


def accumulator(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if TYPES.get(dtype) in NARROW_TYPES else dtype


def check_tensor(tensor: Tensor, what: str) -> bool:
    """Raises unless it is dense. Returns whether its values are the bytes at its data_ptr()."""
    if type(tensor) is not Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{what} must be a torch.Tensor, not {type(tensor).__name__}")
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(
                f"{what} is a {type(tensor).__name__}; pass the plain tensor inside it, "
                "such as a DTensor's to_local()"
            )
    if tensor.layout is not torch.strided:
        raise ValueError(f"{what} has layout {tensor.layout}; pass its to_dense()")
    return bool(tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()))


def refuse_device(tensor: Tensor, what: str, device: object) -> NoReturn:
    raise ValueError(f"{what} is on {tensor.device}; move it to {device}")


def check_beside(tensor: Tensor, what: str, other: Tensor) -> bool:
    is_packed = check_tensor(tensor, what)
    if tensor.device != other.device:
        refuse_device(tensor, what, other.device)
    return is_packed


def check_writable(tensor: Tensor, what: str) -> None:
    if any(n > 1 and step == 0 for n, step in zip(tensor.shape, tensor.stride(), strict=True)):
        raise ValueError(f"{what} is expanded, so its elements share memory; pass its clone()")


def packed(tensor: Tensor) -> Tensor:
    """The tensor, or a copy of it, whose values are the bytes at its data_ptr()."""
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def overlap(first: Tensor, second: Tensor) -> bool:
    """Whether two contiguous tensors share memory."""
    return bool(-second.nbytes < second.data_ptr() - first.data_ptr() < first.nbytes)


# Autograd then refuses a backward pass that needs the tensor's earlier values.
mark_written: Callable[[Tensor], None] = torch.autograd.graph.increment_version


_named = functools.lru_cache(maxsize=256)(Op)


@functools.lru_cache(maxsize=64)
def _premulsum(factor: str) -> Op:
    """Keyed by the factor in hexadecimal, since 0.0 == -0.0."""
    return Op("premulsum", float.fromhex(factor))


def as_op(op: Any) -> Op:
    if isinstance(op, str):
        return _named(op)
    if isinstance(op, Op):
        return op
    if type(op) is ReduceOp:
        op, factor = op.__getstate__()  # nothing else gives the factor
        if factor is not None:
            return _premulsum(factor.hex()) if type(factor) is float else Op("premulsum", factor)
    if type(op) is not ReduceOp.RedOpType:
        raise TypeError(f"op must be a name, a ReduceOp or a redop.Op, not {type(op).__name__}")
    for member, known in _REDUCE_OPS:
        if op is member:  # torch.compile 2.11 can compare them in no other way.
            return known
    for member, known in _REDUCE_OPS:
        if op == member:
            return known
    raise ValueError(f"{op} lacks a factor; pass redop.Op('premulsum', factor)")


def on_wire(op: AnyOp, wire: str) -> Op:
    if not is_dynamo_compiling():
        return as_op(op)._on(wire)
    if isinstance(op, str):  # The compiler must see no cache being filled.
        return Op(op, None, wire)
    op = as_op(op)
    return Op(op.name, op.argument, wire)


def gradient_wire(wire: str, dtype: torch.dtype) -> str:
    """A model may mix types, and whoever keeps some gradients in f64 wants all their bits."""
    return wire if dtype in WIRE_DTYPES else "exact"


def check_gradient_wire(wire: str, dtypes: Collection[torch.dtype]) -> None:
    check_wire(wire)
    if dtypes and all(gradient_wire(wire, dtype) != wire for dtype in dtypes):
        raise TypeError(
            f"the gradients are {', '.join(sorted(set(map(str, dtypes))))}; "
            "the int8 wire is for bf16, f16 and f32"
        )


def type_of(dtype: torch.dtype) -> int:
    if dtype not in TYPES:
        raise TypeError(f"redop has no {dtype}; convert to one of {', '.join(map(str, TYPES))}")
    return TYPES[dtype]


def bind_op(
    any_op: AnyOp, source: Tensor, output: torch.dtype | None
) -> tuple[Binding, Tensor | None]:
    """The op's handle, and the device tensor, if any, that its kernels will read.

    An `output` of None is the source's dtype.
    """
    op = (
        _named(any_op)
        if type(any_op) is str
        else _REDUCE_OPS_BY_ID.get(id(any_op)) or as_op(any_op)
    )
    dtype = source.dtype
    binding = op._bindings.get((dtype, output))
    if binding is not None:
        return binding, None

    name, type_id = op.name, type_of(dtype)
    f32_output = widens(name, type_id, TYPES.get(output or dtype))
    if f32_output is None:
        wider = " or torch.float32" if type_id in NARROW_TYPES else ""
        raise TypeError(f"the output is {output}; for this input it must be {dtype}{wider}")
    if not isinstance(op.argument, Tensor):
        binding = bind(name, type_id, f32_output, host_data(name, type_id, op.argument), op.wire)
        op._bindings[dtype, output] = binding
        return binding, None

    argument = _argument_for(op, source)
    size = describe(name, type_id).data_size
    sources, rest = divmod(argument.nbytes, size) if size else (0, 0)
    if rest or not sources:
        raise ValueError(f"op {name!r} takes an argument of {size} bytes, not {argument.nbytes}")
    where = argument.data_ptr() if argument.is_cuda else _bytes_of(argument)
    data = Data(where, size, sources if sources > 1 else 0)
    return bind(name, type_id, f32_output, data, op.wire), argument if argument.is_cuda else None


def argument_bytes(op: Op, source: Tensor) -> bytes:
    """The op's args_t as it is now, for a source of this dtype; empty if it has no argument."""
    if isinstance(op.argument, Tensor):
        return _bytes_of(_argument_for(op, source).cpu())
    where = host_data(op.name, type_of(source.dtype), op.argument).where
    return where if isinstance(where, bytes) else b""


def _bytes_of(tensor: Tensor) -> bytes:
    return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


def _argument_for(op: Op, source: Tensor) -> Tensor:
    argument: Tensor = op.argument
    if not check_tensor(argument, "the op's argument"):
        argument = packed(argument)
    if not argument.is_cpu and argument.device != source.device:
        refuse_device(argument, "the op's argument", source.device)
    if op.name not in SCALAR_OPS:
        return argument
    wanted = accumulator(source.dtype)
    if not torch.can_cast(argument.dtype, wanted):
        raise TypeError(f"the op's argument is {argument.dtype}; for this input make it {wanted}")
    return argument.to(wanted)


def element_count(binding: Binding, tensor: Tensor, what: str) -> int:
    """An op on structs reads them along the last dimension."""
    size = binding.input_size
    total: int = tensor.nbytes
    if size != binding.type_size:
        row = binding.type_size * (tensor.shape[-1] if tensor.dim() else 1)
        if row % size:
            raise ValueError(
                f"op {binding.name!r} takes elements of {size} bytes, but the last dimension of "
                f"{what} has {row}; lay each element out along that dimension"
            )
    return total // size


def check_output(binding: Binding, out: Tensor, count: int, what: str) -> None:
    if out.nbytes != count * binding.output_size:
        raise ValueError(
            f"{what} has {out.numel()} values; give it "
            f"{count * binding.output_size / out.itemsize:.15g}, for {count} results of "
            f"{binding.output_size} bytes"
        )
