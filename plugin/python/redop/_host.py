"""Folds on Python's buffers, without PyTorch."""

import ctypes
from collections.abc import Iterable
from typing import Any

from . import _c
from ._buffers import Buffer, read_buffer
from ._op import NARROW_TYPES, Op, bind, describe, host_data

# Python's arrays lack these types, so their bits come in integers and their parts in floats.
_CARRIERS = {
    **dict.fromkeys(("f16", "bf16"), ("u16", "i16")),
    **dict.fromkeys(("e4m3", "e5m2", "bool"), ("i8",)),
    "c64": ("f32",),
    "c128": ("f64",),
}
_PAIR_OPS = ("argmin", "argmax", "argmin_nan", "argmax_nan")
_STRUCT_OPS = (*_PAIR_OPS, "attention_merge", "attention_merge_base2", "moments")


def fold_host(
    sources: Iterable[Any],
    op: Op | str = "sum",
    *,
    out: Any,
    dtype: str | None = None,
    wire: str = "exact",
) -> None:
    """Reduces buffers of one size (NumPy arrays, `array.array`, ...) into `out`, on the CPU.

    `dtype` names the element type where a buffer's own format cannot: for plain bytes, records, or
    "bf16" in 16-bit integers. A buffer of any other type is refused. `out` may be one of the
    sources, or f32 for sources of f16, bf16 or fp8.
    """
    op = (op if isinstance(op, Op) else Op(op))._on(wire)
    inputs = [read_buffer(source, "a source") for source in sources]
    result = read_buffer(out, "out")
    if not inputs:
        raise ValueError("there are no sources; give at least one")
    if result.memory.readonly:
        raise ValueError("out is read-only; pass a writable buffer, such as a bytearray")
    first = inputs[0]
    if any(_layout(each) != _layout(first) or each.shape != first.shape for each in inputs):
        raise ValueError("the sources differ in type or shape; make them all alike")

    type_id = _c.type_id(_own_type(first, op.name) if dtype is None else dtype)
    info = describe(op.name, type_id)
    if not _holds(first, info, info.input_size if info.input_is_struct else None):
        raise TypeError(
            f"the sources have format {first.format!r}, which does not hold the elements of "
            f"{op.name!r} on {_c.type_name(type_id)}; convert them"
        )
    f32_output = type_id in NARROW_TYPES and not info.output_is_own_type and _is(result, "f32")
    if not f32_output and not _takes_results(result, first, info):
        raise TypeError(
            f"out has format {result.format!r}; give it the sources' {first.format!r}, "
            "or 'f' for sources of f16, bf16 or fp8"
        )
    binding = bind(op.name, type_id, f32_output, host_data(op.name, type_id, op.argument), op.wire)
    count, rest = divmod(first.memory.nbytes, binding.input_size)
    if rest:
        raise ValueError(f"a source must hold whole elements of {binding.input_size} bytes")
    if result.memory.nbytes != count * binding.output_size:
        raise ValueError(
            f"out has {result.memory.nbytes} bytes; it needs {count * binding.output_size}"
        )

    arrays = [_array(each.memory) for each in inputs]
    pointers = (ctypes.c_void_p * len(arrays))(*map(ctypes.addressof, arrays))
    _c.call("redop_fold_host", binding.handle, pointers, len(arrays), _array(result.memory), count)


def _layout(buffer: Buffer) -> object:
    return buffer.format if buffer.is_record else buffer.types


def _is(buffer: Buffer, *types: str) -> bool:
    return not buffer.is_record and buffer.types[0] in types


def _own_type(buffer: Buffer, name: str) -> str:
    if "" in buffer.types:
        raise TypeError(f"redop has no type for the format {buffer.format!r}; convert the buffer")
    if buffer.is_record and name not in _STRUCT_OPS:
        raise TypeError(f"the sources are records, {buffer.format!r}; name the op's type in dtype")
    return buffer.types[0]


def _holds(buffer: Buffer, info: _c.Info, struct_size: int | None) -> bool:
    """Whether the buffer's format allows that it holds the op's type, or structs of this size."""
    name, type_name = info.name.decode(), _c.type_name(info.type)
    fitting = (type_name, *_CARRIERS.get(type_name, ()))
    if _is(buffer, "u8", *fitting):  # plain bytes have the format of u8
        return True
    if struct_size is None or "" in buffer.types:
        return False
    if not buffer.is_record:  # a struct of mixed fields may come as words
        return _is(buffer, "i32", "u32") and name != "moments"
    if buffer.item_size != struct_size:
        return False
    if name in _PAIR_OPS and "i32" not in buffer.types[1:]:
        return False
    return name not in _STRUCT_OPS or buffer.types[0] in (*fitting, "u8")


def _takes_results(result: Buffer, source: Buffer, info: _c.Info) -> bool:
    name = info.name.decode()
    if name == "absmax" and info.output_is_own_type:
        return _is(result, *source.types, f"u{8 * info.output_size}", f"i{8 * info.output_size}")
    if info.output_is_own_type and name not in _STRUCT_OPS:  # only the op's author knows its out_t
        return "" not in result.types and (
            not result.is_record or result.item_size == info.output_size
        )
    if info.output_is_own_type:
        return _holds(result, info, info.output_size)
    return _layout(result) == _layout(source) or _is(result, _c.type_name(info.type))


def _array(view: memoryview) -> "ctypes.Array[ctypes.c_char]":
    """ctypes gives the address of a writable buffer only."""
    array = ctypes.c_char * view.nbytes
    return array.from_buffer_copy(view) if view.readonly else array.from_buffer(view)
