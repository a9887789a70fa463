"""Ops, and their handles in the C library."""

import ctypes
import functools
import hashlib
import numbers
import os
import re
import struct
import sys
import threading
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from . import _c

NARROW_TYPES = frozenset(map(_c.type_id, ("f16", "bf16", "e4m3", "e5m2")))
F32, F64 = _c.type_id("f32"), _c.type_id("f64")

# Their argument is one number of the accumulator's type. Any other op's layout is its own affair.
SCALAR_OPS = ("premulsum", "sumpostdiv", "minmax")

# Where each of this process's own ops came from, by name, so that a pickle can make it again.
_sources: dict[str, str] = {}
_plugins: dict[str, str] = {}
_registering = threading.Lock()


def check_wire(wire: object) -> None:
    if wire not in ("exact", "int8"):
        raise ValueError(f"wire is {wire!r}; use 'exact' or 'int8'")


class Op:
    """A reduction op and its argument, for any element type. It does not change once made.

    `argument` is one of:
    - a number, for premulsum, sumpostdiv and minmax;
    - the bytes of the op's args_t: `struct.pack(...)`, a ctypes value or any other buffer;
    - a list of either, one for each source of a fold;
    - a tensor that holds any of those. A CUDA tensor is read each time a kernel runs.

    `wire="int8"` sends each value as 8 bits, with a loss (docs/wire.md). It is for sum, avg,
    premulsum and sumpostdiv, on bf16, f16 and f32.
    """

    __slots__ = ("_argument", "_bindings", "_name", "_on_int8", "_wire")

    def __init__(self, name: str, argument: object = None, wire: str = "exact") -> None:
        _c.text(name, "an op's name")
        check_wire(wire)
        self._name = name
        self._wire = wire
        self._on_int8: Op | None = None
        self._argument = _snapshot(argument, name in SCALAR_OPS)
        self._bindings: dict[object, Binding] = {}

    @classmethod
    def from_source(cls, source: str, argument: object = None) -> "Op":
        """An op from C source (docs/own-ops.md), compiled for a type on its first use with it."""
        encoded = _c.text(source, "an op's source")
        whole = encoded + _headers(encoded, Path(), set())
        name = "source_" + hashlib.sha256(whole).hexdigest()[:16]  # the same on every rank
        with _registering:
            if name not in _sources:
                _c.call("redop_register_source", name.encode(), encoded)
                _sources[name] = source
        return cls(name, argument)

    @property
    def name(self) -> str:
        return self._name

    @property
    def argument(self) -> Any:
        return self._argument

    @property
    def wire(self) -> str:
        return self._wire

    def with_argument(self, argument: object) -> "Op":
        """The same op with another argument. Nothing is compiled again."""
        return Op(self._name, argument, self._wire)

    def _on(self, wire: str) -> "Op":
        """The op for a call that asks for this wire. It is kept, so that its handles are too."""
        if wire != "int8":
            check_wire(wire)
            return self
        if self._on_int8 is None:
            self._on_int8 = Op(self._name, self._argument, wire)
        return self._on_int8

    def __reduce__(self) -> tuple[object, ...]:
        """A handle cannot be copied, and another process knows only the built-in ops."""
        if self._wire != "exact":
            return Op, (self._name, self._argument, self._wire)
        if self._name in _sources:
            return _from_source, (_sources[self._name], self._name, self._argument)
        if self._name in _plugins:
            return _from_plugin, (_plugins[self._name], self._name, self._argument)
        return Op, (self._name, self._argument)

    def __repr__(self) -> str:
        argument = "" if self._argument is None else f", {self._argument!r}"
        wire = "" if self._wire == "exact" else f", wire={self._wire!r}"
        return f"redop.Op({self._name!r}{argument}{wire})"


def _from_source(source: str, name: str, argument: object) -> Op:
    return Op(name, argument) if name in _sources else Op.from_source(source, argument)


def _from_plugin(path: str, name: str, argument: object) -> Op:
    if name not in ops() and Path(path).exists():  # or REDOP_PLUGINS may supply it
        load_plugin(path)
    return Op(name, argument)


def _headers(source: bytes, folder: Path, seen: set[Path]) -> bytes:
    """The files that the source includes: if one is edited, the source is another op."""
    found = b""
    for quoted, absolute in re.findall(rb'#\s*include\s*(?:"([^"\n]+)"|<(/[^>\n]+)>)', source):
        path = folder / os.fsdecode(quoted or absolute)
        if path.is_file() and path.resolve() not in seen:
            seen.add(path.resolve())
            text = path.read_bytes()
            found += text + _headers(text, path.parent, seen)
    return found


def _snapshot(argument: Any, is_scalar: bool) -> object:
    if argument is None or isinstance(argument, numbers.Real) or hasattr(argument, "data_ptr"):
        return argument
    if isinstance(argument, list | tuple):
        return tuple(_snapshot(each, is_scalar) for each in argument)
    if is_scalar and hasattr(argument, "dtype") and argument.dtype.itemsize == argument.nbytes:
        return argument.item()  # one number from NumPy, whose type need not be the op's
    try:
        view = memoryview(argument)
    except TypeError:
        raise TypeError(
            "an op's argument is a number, bytes, a list of those or a tensor, "
            f"not {type(argument).__name__}"
        ) from None
    if (
        is_scalar
        and view.nbytes == view.itemsize
        and re.fullmatch(r"\W?[hHiIlLqQefd]", view.format)
    ):
        return struct.unpack(view.format, view.tobytes())[0]
    return view.tobytes()


def ops() -> dict[str, str]:
    """Each registered op's name and summary."""
    found: dict[str, str] = {}
    name, summary = ctypes.c_char_p(), ctypes.c_char_p()
    while _c.function("redop_op_at")(len(found), name, summary):
        found[(name.value or b"").decode()] = (summary.value or b"").decode()
    return found


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Registers the ops of a plugin built by CMake's redop_add_plugin."""
    with _registering:
        before = ops()
        _c.call("redop_load_plugin", _c.text(os.fspath(path), "a plugin's path"))
        _plugins.update(dict.fromkeys(ops().keys() - before.keys(), str(Path(path).resolve())))


class Data(NamedTuple):
    """An op's argument as the library takes it: host bytes, or an address on the device."""

    where: bytes | int | None = None
    size: int = 0
    sources: int = 0


class Binding:
    """A redop_t: an op bound to a type and an argument.

    `follows` makes its folds those of a collective on the int8 wire: it is the group size, and
    whether the collective scatters.
    """

    def __init__(
        self,
        name: str,
        type_id: int,
        f32_output: bool,
        data: Data,
        wire: str,
        follows: tuple[int, bool] | None = None,
    ) -> None:
        flags = _c.OUTPUT_F32 if f32_output else 0
        flags |= _c.WIRE_INT8 if wire == "int8" else 0
        flags |= _c.DATA_ON_DEVICE if isinstance(data.where, int) else 0
        address = ctypes.cast(data.where or 0, ctypes.c_void_p)  # type: ignore[arg-type]
        args = _c.Args(ctypes.sizeof(_c.Args), address, data.size, data.sources, flags)
        self.handle = ctypes.c_void_p()
        _c.call("redop_create", self.handle, name.encode(), type_id, args)
        weakref.finalize(self, _c.function("redop_destroy"), self.handle).atexit = False
        if follows:
            _c.call("redop_follow_wire", self.handle, *follows)
        info = _c.Info(ctypes.sizeof(_c.Info))
        _c.call("redop_get_info", self.handle, info)
        self.recipe = (name, type_id, f32_output, data, wire)
        self.name = name
        self.type_id = type_id
        self.type_size: int = _c.function("redop_type_size")(type_id)
        self.input_size: int = info.input_size
        self.output_size: int = info.output_size


bind = functools.lru_cache(maxsize=256)(Binding)


@functools.cache
def describe(name: str, type_id: int) -> _c.Info:
    info = _c.Info(ctypes.sizeof(_c.Info))
    _c.call("redop_describe", name.encode(), type_id, info)
    return info


def widens(name: str, type_id: int, output_type: int | None) -> bool | None:
    """Whether an output of this type asks for f32 results; None if the op cannot write it."""
    if output_type == type_id or describe(name, type_id).output_is_own_type:
        return False
    return True if type_id in NARROW_TYPES and output_type == F32 else None


def host_data(name: str, type_id: int, argument: object) -> Data:
    info = describe(name, type_id)
    if argument is None:
        if info.data_required:
            raise ValueError(f"op {name!r} needs an argument: pass redop.Op({name!r}, argument)")
        return Data()
    if info.data_size == 0:
        raise ValueError(f"op {name!r} takes no argument; leave it out")
    if not isinstance(argument, tuple):
        return Data(_pack(info, argument), info.data_size)
    if not argument:
        raise ValueError(f"op {name!r} was given an empty list; give an argument for each source")
    return Data(b"".join(_pack(info, each) for each in argument), info.data_size, len(argument))


def _pack(info: _c.Info, value: Any) -> bytes:
    name, size = info.name.decode(), info.data_size
    if isinstance(value, bytes):
        if len(value) != size:
            raise ValueError(f"op {name!r} takes an argument of {size} bytes, not {len(value)}")
        return value
    if name not in SCALAR_OPS or not isinstance(value, numbers.Real):
        raise TypeError(
            f"give op {name!r} the {size} bytes of its args_t, as from struct.pack, "
            f"not {type(value).__name__}"
        )
    if info.type == F64:
        return bytes(ctypes.c_double(float(value)))
    if info.type == F32 or info.type in NARROW_TYPES:
        return bytes(ctypes.c_float(float(value)))
    return _pack_integer(name, _c.type_name(info.type), size, value)


def _pack_integer(name: str, type_name: str, size: int, value: Any) -> bytes:
    bits = 8 * size
    # A mask is a bit pattern, and may be written either way.
    least = -(2 ** (bits - 1)) if type_name[0] == "i" or name == "minmax" else 0
    beyond = 2**bits if type_name[0] == "u" or name == "minmax" else 2 ** (bits - 1)
    if not least <= value < beyond or value != int(value):
        raise ValueError(
            f"op {name!r} on {type_name} takes an integer from {least} to {beyond - 1}, not {value}"
        )
    return (int(value) % (1 << bits)).to_bytes(size, sys.byteorder)
