"""Tensors that the other ranks map, so that collectives on them copy nothing."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import cast

import torch
import torch.distributed as dist
from torch import Tensor

from . import _c
from ._groups import communicator, resolve
from ._nccl import NcclCommunicator
from ._tensors import check_tensor, type_of

_GRANULE = 2 << 20  # CUDA shares memory in pages of this size


def _runtime() -> ctypes.CDLL:
    """The CUDA runtime that PyTorch has loaded."""
    return ctypes.CDLL(f"libcudart.so.{str(torch.version.cuda).split('.')[0]}")


def _free(device: torch.device, address: ctypes.c_void_p) -> None:
    with torch.cuda.device(device):
        _runtime().cudaFree(address)


class _Block:
    """From cudaMalloc itself: with some of its settings, PyTorch's memory cannot be shared."""

    def __init__(self, device: torch.device, size: int) -> None:
        self.size = math.ceil(max(size, 1) / _GRANULE) * _GRANULE
        address = ctypes.c_void_p()
        with torch.cuda.device(device):
            if not self._allocate(address):
                torch.cuda.empty_cache()
                self._allocate(address)
        self.address = address.value or 0
        weakref.finalize(self, _free, device, address).atexit = False
        self.__cuda_array_interface__ = {
            "version": 2,
            "typestr": "|u1",
            "shape": (self.size,),
            "data": (self.address, False),
        }

    def _allocate(self, address: ctypes.c_void_p) -> bool:
        size = ctypes.c_size_t(min(self.size, 2**62))
        if _runtime().cudaMalloc(ctypes.byref(address), size) == 0:
            return True
        _runtime().cudaGetLastError()  # or PyTorch's next launch would report it
        return False


def _ready_for_set_up(group: dist.ProcessGroup | None, function: str) -> NcclCommunicator:
    dist.get_backend(resolve(group))  # raises if the group, and so its ncclComm_t, is destroyed
    if "nccl" not in dist.get_backend_config(group):
        raise ValueError(f"redop.{function} is for GPUs; make the group with backend='nccl'")
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"redop.{function} cannot be captured in a graph; call it outside")
    comm = cast(NcclCommunicator, communicator(group))
    comm._follow_timeout()
    return comm


def empty(
    *size: int | Sequence[int],
    dtype: torch.dtype | None = None,
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """As `torch.empty` on the group's GPU, in memory for the no-copy path. Collective; blocks.

    Sizes may differ between ranks. Views that start on a 16-byte boundary take that path too. The
    memory is held until `release`, or the end of the group.
    """
    layout = torch.empty(*size, dtype=dtype, device="meta")  # type: ignore[arg-type,unused-ignore]
    type_of(layout.dtype)
    comm = _ready_for_set_up(group, "empty")
    block = _Block(comm.device, layout.nbytes)
    with comm._lock:  # a rank with no memory takes part too, so that all fail together
        status = _c.function("redop_comm_register")(comm._handle, block.address, block.size)
        if not block.address:
            raise torch.OutOfMemoryError(f"{comm.device} has no room for {block.size} bytes")
        _c.check(status)
        comm._registered[block.address] = block
    whole = torch.as_tensor(block, device=comm.device)
    return whole[: layout.nbytes].view(layout.dtype).view(layout.shape)


def release(tensor: Tensor, group: dist.ProcessGroup | None = None) -> None:
    """Undoes `empty`. Collective; blocks. The tensor stays valid, as an ordinary one."""
    check_tensor(tensor, "the tensor")
    comm = _ready_for_set_up(group, "release")
    address = tensor.untyped_storage().data_ptr()
    with comm._lock:
        if address not in comm._registered:
            raise ValueError("release a tensor once, on the group that redop.empty made it for")
        _c.call("redop_comm_deregister", comm._handle, address)
        # No rank may free its memory while another still maps it.
        dist.barrier(group, device_ids=[comm.gpu])
        del comm._registered[address]
