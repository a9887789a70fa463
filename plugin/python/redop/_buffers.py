"""What a Python buffer holds, going by its own format."""

import re
import struct
import sys
from typing import Any, NamedTuple

# A format's letter gives the kind of type, and its size the width.
_KINDS = {
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQNc", "u"),
    **dict.fromkeys("efd", "f"),
}
_OTHER_CODES = {"?": "bool", "Zf": "c64", "Zd": "c128"}
_FOREIGN_ORDER = ">!" if sys.byteorder == "little" else "<"

# The buffer protocol has no format for the types of ml_dtypes.
_NUMPY_NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


class Buffer(NamedTuple):
    memory: memoryview
    format: str  # for messages
    types: tuple[str, ...]  # redop's name for an item's type, or for each field's; "" if none
    is_record: bool
    item_size: int
    shape: tuple[int, ...]


def read_buffer(buffer: Any, what: str) -> Buffer:
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(
            f"{what} must be a buffer, not {type(buffer).__name__}; for tensors use redop.fold"
        ) from None
    except ValueError:
        if not hasattr(buffer, "dtype"):
            raise
        return _read_numpy(buffer, what)
    _require_contiguous(view.c_contiguous, what)
    is_record = view.format.startswith("T{")
    types = _types_in(view.format, None if is_record else view.itemsize)
    return Buffer(view, view.format, types, is_record, view.itemsize, view.shape or ())


def _require_contiguous(contiguous: bool, what: str) -> None:
    if not contiguous:
        raise ValueError(f"{what} is not contiguous; pass a contiguous copy")


def _types_in(layout: str, size: int | None) -> tuple[str, ...]:
    types, order = [], "@"
    for code in re.findall(r"[@=<>!]|Z?[a-zA-Z?]", re.sub(r":[^:]*:|T\{", "", layout)):
        if code in "@=<>!":
            order = code
        elif order in _FOREIGN_ORDER and code not in "bBc?x":
            types.append("")
        elif code in _KINDS:
            types.append(f"{_KINDS[code]}{8 * (size or struct.calcsize(order + code))}")
        elif code != "x":
            types.append(_OTHER_CODES.get(code, ""))
    return tuple(types) or ("",)


def _read_numpy(array: Any, what: str) -> Buffer:
    _require_contiguous(array.flags.c_contiguous, what)
    dtype = array.dtype
    memory = memoryview(array.reshape(-1).view("u1"))
    return Buffer(
        memory, str(dtype), _types_of(dtype), bool(dtype.names), dtype.itemsize, array.shape
    )


def _types_of(dtype: Any) -> tuple[str, ...]:
    if dtype.names:
        return tuple(name for field in dtype.names for name in _types_of(dtype[field].base))
    if not dtype.isnative:
        return ("",)
    if dtype.isbuiltin == 1 and dtype.kind in "biufc":
        return _types_in({"F": "Zf", "D": "Zd"}.get(dtype.char, dtype.char), dtype.itemsize)
    return (_NUMPY_NAMES.get(dtype.name, ""),)
