"""Gradient clipping by a norm that does not depend on how the gradients are sharded."""

import math
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterable
from functools import reduce

import torch
import torch.distributed as dist
from torch import Tensor

from ._api import all_reduce
from ._exact import accumulate, as_list, round_sum
from ._groups import communicator, resolve
from ._tracing import is_traced

# The groups that share out a gradient's values, and the device that this rank's lie on.
_Home = tuple[tuple[dist.ProcessGroup, ...], torch.device]

# In f16, a small factor would lose its digits or become zero.
_FACTOR_TYPES = {
    torch.float16: torch.float32,
    torch.complex64: torch.float32,
    torch.complex128: torch.float64,
}


def _is_elsewhere(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh") and tensor.device_mesh.get_coordinate() is None


def _sharding_groups(gradient: Tensor) -> tuple[dist.ProcessGroup, ...]:
    """A replica has the same values as this rank, so only the sharded dimensions are summed."""
    placements = getattr(gradient, "placements", ())
    if any(placement.is_partial() for placement in placements):
        raise ValueError(
            f"a gradient is placed as {placements}, so it is still to be summed; redistribute it"
        )
    if _is_elsewhere(gradient):
        raise ValueError("a gradient is a DTensor, and this rank is not in its mesh; leave it out")
    mesh = getattr(gradient, "device_mesh", None)
    return tuple(
        mesh.get_group(dim)
        for dim, placement in enumerate(placements)
        if mesh is not None and not placement.is_replicate() and mesh.size(dim) > 1
    )


def _may_have_gradient(parameter: Tensor) -> bool:
    return parameter.requires_grad and not _is_elsewhere(parameter)


def _by_home(parameters: list[Tensor]) -> dict[_Home, list[Tensor]]:
    """Other ranks may have a gradient that this one lacks, so it must still join their sums."""
    homes: dict[_Home, list[Tensor]] = defaultdict(list)
    for parameter in parameters:
        if (gradient := parameter.grad) is not None:
            own = gradient.to_local() if hasattr(gradient, "to_local") else gradient
            homes[_sharding_groups(gradient), own.device].append(own)
        elif hasattr(parameter, "to_local") and _may_have_gradient(parameter):
            homes.setdefault((_sharding_groups(parameter), parameter.to_local().device), [])
    return homes


def _real_values(gradient: Tensor, norm_type: float) -> Tensor:
    values = gradient.coalesce().values() if gradient.is_sparse else gradient
    if values.is_complex():
        if norm_type != 2:
            raise ValueError("a gradient is complex; clip it with norm_type=2")
        values = torch.view_as_real(values.resolve_conj())
    return values.abs() if norm_type == 1 else values


def _local_part(values: list[Tensor], norm_type: float) -> Tensor:
    """The greatest magnitude for the infinity norm, and otherwise an accumulator."""
    if norm_type != math.inf:
        return accumulate(values, values if norm_type == 2 else [])
    zero = values[0].new_zeros((), dtype=torch.float64)
    greatest = [each.abs().max().double() for each in values if each.numel()]
    return torch.stack([zero, *greatest]).max()


def _across(part: Tensor, group: dist.ProcessGroup, norm_type: float) -> Tensor:
    if part.is_cpu and "cpu" not in dist.get_backend_config(group):  # FSDP2 has offloaded it.
        part = part.to(communicator(group).device)
    all_reduce(part, "max_nan" if norm_type == math.inf else "sum", group)
    return part


def _meeting_place(group: dist.ProcessGroup, own: torch.device) -> torch.device:
    """Stages may keep their gradients on different kinds of device, or have none."""
    if group.bound_device_id is None and "cpu" in dist.get_backend_config(group):
        return torch.device("cpu")
    return own if own.type == "cuda" else communicator(group).device


def _norm(
    homes: dict[_Home, list[Tensor]], norm_type: float, group: dist.ProcessGroup | None
) -> Tensor:
    parts: list[Tensor] = []
    for (groups, device), gradients in homes.items():
        values = [_real_values(each, norm_type) for each in gradients]
        part = _local_part(values or [torch.zeros(0, device=device)], norm_type)
        for sharers in groups:
            part = _across(part, sharers, norm_type)
        parts.append(part.to(parts[0].device) if parts else part)
    whole = reduce(torch.maximum if norm_type == math.inf else torch.add, parts)
    if group is not None:
        stages = resolve(group)
        sent = whole.to(_meeting_place(stages, whole.device))
        whole = _across(sent, stages, norm_type).to(whole.device)
    total = whole if norm_type == math.inf else round_sum(whole)
    if norm_type != 2:
        return total
    # On the CPU, PyTorch may take its root from a library that does not round it correctly.
    is_plain = total.is_cpu and not is_traced(total)
    return total.fill_(math.sqrt(total.item())) if is_plain else total.sqrt()


def _scale(gradients: list[Tensor], factor: Tensor, foreach: bool | None) -> None:
    """Rounding the factor to each type first makes every device and shape multiply alike."""
    alike = defaultdict(list)
    for gradient in gradients:
        alike[gradient.device, gradient.dtype].append(gradient)
    for (device, dtype), tensors in alike.items():
        rounded = factor.to(device, _FACTOR_TYPES.get(dtype, dtype))
        if dtype == torch.float16:
            for tensor in tensors:
                values = tensor._values() if tensor.is_sparse else tensor
                # With no dimensions, the factor would be narrowed to f16 on some devices.
                values.mul_(rounded.view([1] * values.dim()))
        elif foreach is False:
            for tensor in tensors:
                tensor.mul_(rounded)
        else:
            torch._foreach_mul_(tensors, rounded)


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """Scales the gradients so that their norm is at most `max_norm`, and returns the norm they had.

    It takes the place of torch.nn.utils.clip_grad_norm_, for a `norm_type` of 1, 2 or inf. It is
    collective over the meshes of DTensor gradients, such as FSDP2's, and over `group`: give that
    only if its ranks hold different parameters, as the stages of a pipeline do. The norm is
    an f64 scalar, whatever types this rank's gradients have.
    """
    max_norm, norm_type = float(max_norm), float(norm_type)
    if norm_type not in (1, 2, math.inf):
        raise ValueError(f"norm_type is {norm_type}; only 1, 2 and inf can be exact")
    listed = as_list(parameters)
    if not listed and isinstance(parameters, Generator):
        warnings.warn("parameters is an empty generator, so nothing is clipped", stacklevel=3)
    homes = _by_home(listed)
    norm = _norm(homes or {((), torch.device("cpu")): []}, norm_type, group)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"the gradients' norm is {norm.item()}, which is non-finite, so they cannot be "
            "clipped; with error_if_nonfinite=False they are scaled all the same"
        )
    gradients = [gradient for each in homes.values() for gradient in each]
    _scale(gradients, (max_norm / (norm + 1e-6)).clamp(max=1.0), foreach)
    return norm
