"""libredop.so, and what its headers declare."""

import ctypes
import enum
import functools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

OUTPUT_F32 = 1
DATA_ON_DEVICE = 2
WIRE_INT8 = 8
SCATTER_IN_F32 = 1
SCATTER_FAST = 2
MAX_ARGS_BYTES = 256
EXACT_WORDS = 136


class Status(enum.IntEnum):
    """redop_status_t."""

    OK = 0
    INVALID = 1
    UNSUPPORTED = 2
    COMPILE = 3
    MISSING = 4
    SYSTEM = 5
    CUDA = 6
    TRANSPORT = 7
    TIMED_OUT = 8
    ABORTED = 9
    MISMATCH = 10


class Error(RuntimeError):
    """A failure in the C library, with its message and its `status`."""

    def __init__(self, message: str, status: Status = Status.INVALID) -> None:
        super().__init__(message)
        self.status = status


class Args(ctypes.Structure):
    """redop_args_t."""

    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("data_size", c_size_t),
        ("sources", c_size_t),
        ("flags", c_uint),
    )


class Info(ctypes.Structure):
    """redop_info_t."""

    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("type", c_int),
        ("input_size", c_size_t),
        ("output_size", c_size_t),
        ("data_size", c_size_t),
        ("data_required", c_int),
        ("input_is_struct", c_int),
        ("output_is_own_type", c_int),
    )


class CommOptions(ctypes.Structure):
    """redop_comm_options_t."""

    _fields_ = (
        ("flags", c_uint),
        ("cancelled", c_void_p),
        ("nccl_config", c_void_p),
        ("ops", c_void_p),
        ("op_count", c_size_t),
        ("failure", c_int),
        ("reason", c_char_p),
    )


_REDUCTION = (c_void_p, c_void_p, c_size_t, c_int, c_void_p)  # send, recv, count, type, op
_FOLD = (c_void_p, POINTER(c_void_p), c_int, c_void_p, c_size_t)  # op, src, nsrc, dst, count
_INDEXED = (c_void_p, c_void_p, c_int, c_size_t, c_size_t)  # src, index, its type, count, width

# The result's type, then the parameters'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "redop_last_error": (c_char_p,),
    "redop_version": (c_char_p,),
    "redop_type_name": (c_char_p, c_int),
    "redop_type_size": (c_size_t, c_int),
    "redop_type_from_name": (c_int, POINTER(c_int), c_char_p),
    "redop_create": (c_int, POINTER(c_void_p), c_char_p, c_int, POINTER(Args)),
    "redop_destroy": (c_int, c_void_p),
    "redop_follow_wire": (c_int, c_void_p, c_int, c_int),
    "redop_get_info": (c_int, c_void_p, POINTER(Info)),
    "redop_describe": (c_int, c_char_p, c_int, POINTER(Info)),
    "redop_op_at": (c_int, c_size_t, POINTER(c_char_p), POINTER(c_char_p)),
    "redop_register_source": (c_int, c_char_p, c_char_p),
    "redop_load_plugin": (c_int, c_char_p),
    "redop_fold_host": (c_int, *_FOLD),
    "redop_fold": (c_int, *_FOLD, c_void_p),
    "redop_fold_status": (c_int,),
    "redop_scatter_reduce": (c_int, c_void_p, *_INDEXED, c_void_p, c_size_t, c_uint, c_void_p),
    "redop_tensor_status": (c_int,),
    "redop_exact_add": (c_int, c_void_p, c_void_p, c_size_t, c_int, c_void_p),
    "redop_exact_add_products": (c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_int, c_void_p),
    "redop_exact_merge": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "redop_exact_round": (c_int, c_void_p, c_void_p, c_size_t, c_uint64, c_void_p),
    "redop_comm_create_nccl_from": (c_int, POINTER(c_void_p), c_void_p, POINTER(CommOptions)),
    "redop_comm_destroy": (c_int, c_void_p),
    "redop_comm_abort": (c_int, c_void_p),
    "redop_comm_status": (c_int, c_void_p),
    "redop_comm_last_path": (c_char_p, c_void_p),
    "redop_comm_is_fused": (c_int, c_void_p),
    "redop_comm_drain": (c_int, c_void_p),
    "redop_comm_prepare": (c_int, c_void_p, c_void_p),
    "redop_comm_set_timeout": (c_int, c_void_p, c_double),
    "redop_comm_register": (c_int, c_void_p, c_void_p, c_size_t),
    "redop_comm_deregister": (c_int, c_void_p, c_void_p),
    "redop_group_start": (c_int,),
    "redop_group_end": (c_int,),
    "redop_allreduce": (c_int, *_REDUCTION, c_void_p, c_void_p),
    "redop_reduce": (c_int, *_REDUCTION, c_int, c_void_p, c_void_p),
    "redop_reduce_scatter": (c_int, *_REDUCTION, c_void_p, c_void_p),
}


def _load() -> ctypes.CDLL:
    packed = Path(__file__).with_name("libredop.so.0")
    try:
        return ctypes.CDLL(str(packed) if packed.exists() else packed.name)
    except OSError as error:
        raise ImportError(
            f"cannot load redop's C library ({error}); install the package with pip, or, to run it "
            "from a checkout, add build/lib to LD_LIBRARY_PATH"
        ) from error


_library = _load()


@functools.cache
def function(name: str) -> Callable[..., Any]:
    declared = _library[name]
    declared.restype, *parameters = SIGNATURES[name]
    declared.argtypes = parameters
    return declared


def last_error(status: int) -> Error:
    """The error of the call that this thread has just made, which returned `status`."""
    return Error(function("redop_last_error")().decode(errors="replace"), Status(status))


def check(status: int) -> None:
    if status:
        raise last_error(status)


def call(name: str, *arguments: object) -> None:
    check(function(name)(*arguments))


def text(value: str, what: str) -> bytes:
    """`value` as a C string, which a NUL would cut short."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{what} holds a NUL character; remove it")
    return value.encode(errors="surrogateescape")


def type_id(name: str) -> int:
    found = c_int()
    call("redop_type_from_name", found, text(name, "the type"))
    return found.value


def type_name(type_id: int) -> str:
    return str(function("redop_type_name")(type_id).decode())
