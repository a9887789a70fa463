"""An exact accumulator for NumPy arrays and other host buffers, and its datatype and op for MPI."""

import ctypes
import importlib
import operator
from typing import Any

from . import _c
from ._buffers import read_buffer
from ._host import _array

_TYPES = ("f16", "bf16", "f32", "f64")


def check_divisor(divisor: int) -> int:
    divisor = operator.index(divisor)
    if not 0 < divisor < 2**64:
        raise ValueError(f"the divisor is {divisor}; it must be from 1 to 2**64 - 1")
    return divisor


def _array_of(buffer: Any, what: str) -> tuple[Any, int, str]:
    """The buffer as ctypes takes it, with its count and its type."""
    held = read_buffer(buffer, what)
    if held.is_record or held.types[0] not in _TYPES:
        raise TypeError(f"{what} has format {held.format!r}; convert it to one of {_TYPES}")
    return _array(held.memory), held.memory.nbytes // held.item_size, held.types[0]


class ExactSum(ctypes.Structure):
    """A sum that is not rounded until it is read. A new one is zero.

    It is a redop_exact_t, and a buffer that MPI can send. `(ExactSum * n)()` is an array of them.
    """

    _fields_ = (("words", ctypes.c_int64 * _c.EXACT_WORDS),)

    def add(self, values: Any, times: Any = None) -> "ExactSum":
        """Adds each of `values`, or its product with the same element of `times`. Returns self."""
        x, count, name = _array_of(values, "values")
        rest = (count, _c.type_id(name), None)
        if times is None:
            _c.call("redop_exact_add", ctypes.addressof(self), x, *rest)
            return self
        y, *shape = (x, count, name) if times is values else _array_of(times, "times")
        if shape != [count, name]:
            raise ValueError(
                f"values has {count} of {name}, and times {shape[0]} of {shape[1]}; make them alike"
            )
        _c.call("redop_exact_add_products", ctypes.addressof(self), x, y, *rest)
        return self

    def merge(self, other: "ExactSum") -> "ExactSum":
        """Adds what `other` holds. Returns self."""
        if not isinstance(other, ExactSum):
            raise TypeError(f"other must be an ExactSum, not {type(other).__name__}")
        _c.call("redop_exact_merge", ctypes.addressof(self), bytes(other), 1, None)
        return self

    def round(self, divisor: int = 1) -> float:
        """The float nearest to the sum over `divisor`."""
        result = ctypes.c_double()
        where = (ctypes.addressof(result), ctypes.addressof(self))
        _c.call("redop_exact_round", *where, 1, check_divisor(divisor), None)
        return result.value

    @staticmethod
    def mpi() -> tuple[Any, Any]:
        """A new MPI.Datatype for an ExactSum, and an MPI.Op that merges it. Free() both."""
        mpi = importlib.import_module("mpi4py.MPI")
        datatype = mpi.INT64_T.Create_contiguous(_c.EXACT_WORDS).Commit()
        return datatype, mpi.Op.Create(_merge_for_mpi, commute=True)


def _merge_for_mpi(source: Any, target: Any, _: object) -> None:
    count, rest = divmod(len(target), ctypes.sizeof(ExactSum))
    if rest or _c.function("redop_exact_merge")(target.address, source.address, count, None):
        ctypes.memset(target.address, 0xFF, len(target))  # An exception would abort the job.
