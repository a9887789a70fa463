"""Finds or makes the communicator for a process group and a device."""

import functools
import secrets
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._comm import Communicator
from ._gloo import GlooCommunicator
from ._nccl import NcclCommunicator
from ._tensors import refuse_device

# A group's communicators go by the GPU's index, or -1 for the CPU.
_of_group: "weakref.WeakKeyDictionary[dist.ProcessGroup, dict[int, Communicator]]"
_of_group = weakref.WeakKeyDictionary()


def resolve(group: dist.ProcessGroup | None) -> dist.ProcessGroup:
    if group is None:
        group = dist.group.WORLD
        if group is None:
            raise ValueError("there is no process group; call torch.distributed.init_process_group")
    elif not isinstance(group, dist.ProcessGroup):
        if group == dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError("this rank is not in the group; call only from its members")
        raise TypeError(f"group must be a ProcessGroup, not {type(group).__name__}")
    return group


def is_fake(group: dist.ProcessGroup) -> bool:
    """A dry run's group has no other ranks behind it, and so nothing to reduce."""
    return bool(dist.get_backend(group) == "fake")


def communicator(
    group: dist.ProcessGroup | None = None, device: torch.device | str | None = None
) -> Communicator:
    """The group's communicator, which lives as long as the group unless it is closed.

    The first call for a group and device, by this or any other function, is collective and blocks.
    By default an NCCL group takes the GPU that it is bound to, or else the current one, and any
    other group takes the CPU.
    """
    group = resolve(group)
    if device is None:
        uses_nccl = "nccl" in dist.get_backend_config(group)
        device = group.bound_device_id or "cuda" if uses_nccl else "cpu"
    return communicator_for(group, torch.empty(0, device=device), "the device")


def communicator_for(group: dist.ProcessGroup | None, tensor: Tensor, what: str) -> Communicator:
    gpu = tensor.get_device()
    if not (tensor.is_cuda or tensor.is_cpu):
        refuse_device(tensor, what, "the CPU or this rank's GPU")
    group = resolve(group)
    known = _of_group.get(group) or _of_group.setdefault(group, {})
    comm = known.get(gpu)
    if comm is None or not comm._is_open:
        comm = known[gpu] = _make(group, tensor, what)
    return comm


@functools.cache
def _follow_aborts(kind: Any) -> None:
    """PyTorch has no hook for an abort, and NCCL's would wait for our kernels to time out."""
    own_abort = kind.abort

    def abort(aborted: Any) -> None:
        options = getattr(aborted, "options", None)  # This is how a backend is recognised.
        for group, known in list(_of_group.items()):
            for comm in list(known.values()):
                if comm._is_open and (aborted is group or options is comm._options):
                    comm.abort()
        own_abort(aborted)

    kind.abort = abort


def _make(group: dist.ProcessGroup, tensor: Tensor, what: str) -> Communicator:
    device = tensor.device
    names = dict(entry.split(":") for entry in dist.get_backend_config(group).split(","))
    if device.type not in names:
        refuse_device(tensor, what, "this rank's GPU" if tensor.is_cpu else "the CPU")
    backend: Any = group._get_backend(device)
    backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
    name = names[device.type]
    if "nccl" in name or name == "gloo":
        _follow_aborts(dist.ProcessGroup)
        _follow_aborts(backend.__class__)
    if "nccl" in name:
        if group.bound_device_id not in (None, device):
            refuse_device(tensor, what, f"{group.bound_device_id}, to which the group is bound")
        return NcclCommunicator(group, device, backend)
    if name == "gloo":
        store = dist.PrefixStore(f"redop/{_shared_token(group, device)}", group.get_group_store())
        carrier = dist.ProcessGroupGloo(store, group.rank(), group.size(), backend.options._timeout)
        # A rank that closed the carrier at once would fail those that are still connecting.
        group.allreduce([torch.zeros(1, device=device)]).wait()
        return GlooCommunicator(group, device, backend, carrier)
    raise ValueError(f"the group's backend is {name}; make it with backend='nccl' or 'gloo'")


def _shared_token(group: dist.ProcessGroup, device: torch.device) -> int:
    """It is random, since the store may still hold the addresses of an earlier group's ranks."""
    token = torch.tensor([secrets.randbits(62)], device=device)
    group.allreduce([token], dist.ReduceOp.MAX).wait()
    return int(token)
