"""redop's ops and datatypes for mpi4py.

Import this before mpi4py.MPI, or start the program with redop-run, so that its calls reach redop.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from pathlib import Path
from typing import Any

_OUTPUT_F32 = 1


class Error(RuntimeError):
    """A failure of redop's, with its cause."""


class _Args(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("data", ctypes.c_char_p),
        ("data_size", ctypes.c_size_t),
        ("sources", ctypes.c_size_t),
        ("flags", ctypes.c_uint),
    )


def _load() -> ctypes.CDLL:
    if hasattr(ctypes.CDLL(None), "redop_mpi_op_create"):
        return ctypes.CDLL(None)
    if "mpi4py.MPI" in sys.modules:
        raise ImportError("import redop_mpi before mpi4py.MPI, or use redop-run")
    name, here = "libredop-mpi.so.0", Path(__file__).parent
    found = [path for path in (here / name, here / "redop" / name) if path.exists()]
    return ctypes.CDLL(str(found[0]) if found else name, os.RTLD_GLOBAL)


_library = _load()
_library.redop_last_error.restype = ctypes.c_char_p
_MPI = importlib.import_module("mpi4py.MPI")


def _check(status: int) -> None:
    if status != 0:
        raise Error(last_error())


def _handle_of(mpi_object: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(_MPI._addressof(mpi_object))


def last_error() -> str:
    """Why this thread's latest redop call failed, an MPI call that raised included."""
    return bytes(_library.redop_last_error()).decode(errors="replace")


def register_source(name: str, source: str) -> None:
    """Register C source as an op, for the life of the process."""
    _check(_library.redop_register_source(name.encode(), source.encode()))


def op(name: str, data: Any = None, *, output_f32: bool = False) -> Any:
    """Return a new MPI.Op, to be released with Free().

    `data` is a host buffer with this rank's arguments, such as numpy.float32(0.5).
    """
    raw = None if data is None else memoryview(data).tobytes()
    flags = _OUTPUT_F32 if output_f32 else 0
    args = ctypes.byref(_Args(ctypes.sizeof(_Args), raw, len(raw or b""), 0, flags))
    made = _MPI.Op()
    _check(_library.redop_mpi_op_create(_handle_of(made), name.encode(), args))
    return made


def datatype(type_name: str, op_name: str = "sum") -> Any:
    """Return the MPI.Datatype of one input element of an op, such as a "bf16". Do not free it."""
    element = ctypes.c_int()
    _check(_library.redop_type_from_name(ctypes.byref(element), type_name.encode()))
    found = _MPI.Datatype()
    handle = _handle_of(found)
    _check(_library.redop_mpi_element_type(handle, op_name.encode(), element))
    return found
