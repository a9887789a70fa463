"""Exact gradient averaging for FSDP2 (fully_shard), and for its hybrid form, HSDP.

FSDP2's public hook, a custom reduce-scatter, cannot choose dtypes, is skipped where a mesh has one
shard, and does not reach HSDP's all-reduce in most releases. So each parameter group gets a
subclass, whose post_backward sets the group up for one reduction and lets FSDP2 carry it out.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.distributed.fsdp._fully_shard._fsdp_param_group import FSDPParamGroup

from ._api import all_reduce, reduce_scatter
from ._groups import communicator, is_fake
from ._op import Op
from ._tensors import AnyOp, accumulator, as_op, check_gradient_wire, gradient_wire


def enable_fsdp(model: nn.Module, *, f32_output: bool = True, wire: str = "exact") -> None:
    """Reduces gradients with f32 accumulation and one rounding, and sends bf16 where that is exact.

    Collective. Call it on the root, after the last `fully_shard`. Results stay in f32 until FSDP
    casts them to the gradients' type. `f32_output=False` rounds them to the type that was sent
    after each collective, so that HSDP's replicas send less. `wire="int8"` sends bf16, f16 and f32
    gradients as 8 bits, with a loss, between shards and between replicas. Others stay exact.
    """
    states = [each._get_fsdp_state() for each in model.modules() if isinstance(each, FSDPModule)]
    if not states:
        raise TypeError(
            "the model has no FSDP2 module; apply fully_shard first, "
            "or for DistributedDataParallel use redop.enable_ddp"
        )
    groups = [
        group
        for state in states
        for group in getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        if group
    ]
    check_gradient_wire(wire, [dtype for group in groups for dtype in _computed_dtypes(group)])
    for group in groups:
        _enable(group, f32_output, wire)


def _computed_dtypes(group: Any) -> set[torch.dtype]:
    return {
        _policy(group).param_dtype or each.sharded_param.dtype
        for each in group.fsdp_params
        if each.sharded_param.requires_grad
    }


def _enable(group: Any, f32_output: bool, wire: str) -> None:
    sides = [each for side in ("shard", "replicate") if (each := _process_group(group, side))]
    if any(map(is_fake, sides)):
        return
    # Set-up and loading a kernel may wait for the device, so they are kept out of training.
    for comm in [communicator(each, group.device) for each in sides if each.size() > 1]:
        for dtype in _computed_dtypes(group):
            op, wide = Op("avg", wire=gradient_wire(wire, dtype)), accumulator(dtype)
            comm.prepare(op, dtype, wide)
            if op.wire != "exact":  # Set-up has loaded these two only for the exact wire.
                comm.prepare(op, dtype)
                comm.prepare(op, wide)
    group.__class__ = _ExactGroup
    group.f32_output, group.wire = f32_output, wire
    group.replaced_reduce_scatter = group._reduce_scatter_comm


def _process_group(group: Any, side: str) -> Any:
    return getattr(group.mesh_info, f"{side}_process_group", None)


def _policy(group: Any) -> Any:
    return getattr(group, "mp_policy", None) or group.fsdp_params[0].mp_policy


class _ExactGroup(FSDPParamGroup):
    f32_output: bool
    wire = "exact"
    replaced_reduce_scatter: object
    # Unlike a gradient's own dtype, this is the same on all ranks, whichever parameters they used.
    has_accumulated = False

    @torch._disable_dynamo
    def post_backward(self, *unused: Any) -> None:
        trainable = [each for each in self.fsdp_params if each.sharded_param.requires_grad]
        if not self.reduce_grads:
            super().post_backward(*unused)
            self.has_accumulated = True
            self._widen_gradients(trainable)
            return
        if self.has_accumulated:
            self._widen_gradients(trainable, self._ranks_may_use_other_parameters())
        with _changed(self, self._settings(trainable)):
            super().post_backward(*unused)
        if self.has_accumulated:
            self.has_accumulated = False
            for each, parameter in _unsharded(trainable):
                parameter.grad_dtype = getattr(each, "unsharded_grad_dtype", parameter.dtype)

    def _reset_iter_state(self) -> None:
        super()._reset_iter_state()
        self.has_accumulated = False

    def _ranks_may_use_other_parameters(self) -> bool:
        return getattr(self, "reduce_scatter_unused_params", False)

    def _widen_gradients(self, trainable: Sequence[Any], fills_gaps: bool = False) -> None:
        """Autograd adds the next microbatch to a gradient in place, so that sum is then in f32."""
        if _policy(self).reduce_dtype not in (None, torch.float32):
            return
        for _, parameter in _unsharded(trainable):
            gradient = parameter.grad
            if gradient is None and fills_gaps:  # FSDP's own zeros would be of another dtype.
                gradient = torch.zeros_like(parameter)
            if gradient is not None and accumulator(gradient.dtype) != gradient.dtype:
                parameter.grad_dtype = None
                parameter.grad = gradient.float()

    def _sent_dtype(self, trainable: Sequence[Any]) -> torch.dtype:
        """The narrowest type that holds the gradients exactly, or the policy's narrower one."""
        chosen = _policy(self).reduce_dtype
        if chosen not in (None, torch.float32):
            return chosen
        declared = {
            getattr(each, "unsharded_grad_dtype", None) or each.param_dtype or each.orig_dtype
            for each in trainable
        }
        found = set()
        if not self._ranks_may_use_other_parameters():
            found = {each.grad.dtype for _, each in _unsharded(trainable) if each.grad is not None}
        usual = chosen or functools.reduce(torch.promote_types, declared | found)
        if self.has_accumulated:
            return accumulator(usual)
        if len(found) == 1 and accumulator(*found) == accumulator(usual):
            return found.pop()
        return usual

    def _settings(self, trainable: Sequence[Any]) -> dict[str, Any]:
        """The group's attributes for this reduction."""
        own = self._reduce_scatter_comm
        is_users = own is not self.replaced_reduce_scatter and not _is_pytorchs(own)
        if is_users or not trainable:
            return {}
        shards, replicas = (_process_group(self, side) for side in ("shard", "replicate"))
        sent = self._sent_dtype(trainable)
        reduction = _Reduction(self, sent, replicas is not None)
        settings: dict[str, Any] = {"_reduce_scatter_comm": reduction}

        # FSDP allocates the result, accumulates it and divides it in its reduce dtype.
        results = {getattr(each, "sharded_grad_dtype", each.orig_dtype) for each in trainable}
        is_last_step = replicas is None and not self.force_sum_reduction_for_comms
        if not self.f32_output:
            settings["_reduce_dtype"] = _policy(self).reduce_dtype or sent
        elif is_last_step and sent == torch.bfloat16 and results <= {sent, None}:
            settings["_reduce_dtype"] = sent  # Not f16, which FSDP would divide beforehand.
        else:
            settings["_reduce_dtype"] = accumulator(sent)

        all_reduce_comm = getattr(self, "_all_reduce_comm", None)
        if _is_pytorchs(all_reduce_comm):
            settings["_all_reduce_comm"] = reduction.all_reduce
        if shards is None or shards.size() == 1:
            # With one shard FSDP divides before the sum, and some releases divide again after it.
            settings["force_sum_reduction_for_comms"] = False
            if replicas is None:
                reduction.sent = settings["_reduce_dtype"]
            elif all_reduce_comm is None or _is_pytorchs(all_reduce_comm):
                settings["gradient_divide_factor"] = None
                reduction.divisor = self.gradient_divide_factor
                reduction.replicas_get_inputs = self._partial_reduce_output is None
        return settings


def _is_pytorchs(comm: object) -> bool:
    return type(comm).__module__.startswith("torch.")


def _unsharded(parameters: Sequence[Any]) -> Iterator[tuple[Any, Tensor]]:
    """FSDP makes the unsharded parameter in a module's first forward pass."""
    for each in parameters:
        if hasattr(each, "_unsharded_param"):
            yield each, each._unsharded_param


@contextlib.contextmanager
def _changed(target: object, attributes: dict[str, Any]) -> Iterator[None]:
    before = {name: getattr(target, name, None) for name in attributes}
    vars(target).update(attributes)
    try:
        yield
    finally:
        vars(target).update(before)


class _Reduction:
    """One reduction of a parameter group, in the form that FSDP takes for a reduce-scatter."""

    def __init__(self, owner: Any, sent: torch.dtype, is_replicated: bool) -> None:
        self.sent = sent
        self.divisor: float | None = None
        self.replicas_get_inputs = False
        self._owner = owner
        self._intercepts = is_replicated and not hasattr(owner, "_all_reduce_comm")
        self._has_input = False

    def allocate(self, size: Sequence[int], *, dtype: torch.dtype, device: torch.device) -> Tensor:
        """FSDP asks for the input, and then for the output."""
        is_input, self._has_input = not self._has_input, True
        tensor = torch.empty(size, dtype=self.sent if is_input else dtype, device=device)
        if self._intercepts and not is_input and type(tensor) is Tensor:
            tensor.__class__ = _Replicated  # as_subclass makes a view, which would pin its base.
            tensor.all_reduce = self.all_reduce
        return tensor

    def __call__(
        self, output_tensor: Tensor, input_tensor: Tensor, group: dist.ProcessGroup, op: AnyOp
    ) -> None:
        # It takes turns with the group's all-gathers, as NCCL's own reduce-scatter does. Side by
        # side they would take twice the blocks, and deadlock where those do not all fit the GPU.
        shares_a_gpu = input_tensor.is_cuda and group is _process_group(self._owner, "shard")
        if shares_a_gpu:
            own = torch.cuda.current_stream(input_tensor.device)
            all_gathers = getattr(self._owner.comm_ctx, "all_gather_stream", own)
            own.wait_stream(all_gathers)
        with torch._C.DisableTorchFunctionSubclass():
            wire = self._wire(input_tensor, group)
            reduce_scatter(output_tensor, input_tensor, op, group, wire=wire)
        if shares_a_gpu:
            all_gathers.wait_stream(own)

    def all_reduce(self, tensor: Tensor, group: dist.ProcessGroup, op: AnyOp, **_: Any) -> None:
        if self.divisor is not None:  # If it asks for a sum, FSDP itself divides by the rank count.
            op = Op("sumpostdiv", self.divisor / (group.size() if as_op(op).name == "sum" else 1))
        if group.size() > 1:
            source = tensor.to(self.sent) if self.replicas_get_inputs else tensor
            all_reduce(source, op, group, out=tensor, wire=self._wire(source, group))
        elif isinstance(op, Op):
            tensor.div_(op.argument)

    def _wire(self, sent: Tensor, group: dist.ProcessGroup) -> str:
        """A stage with one rank sends nothing, so it need lose nothing."""
        return gradient_wire(self._owner.wire, sent.dtype) if group.size() > 1 else "exact"


class _Replicated(Tensor):
    """Before 2.16, FSDP hands the shard straight to dist.all_reduce. This takes that call."""

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is dist.all_reduce:
            args[0].__class__ = Tensor
            func = vars(args[0]).pop("all_reduce")
        with torch._C.DisableTorchFunctionSubclass():  # Results are plain tensors.
            return func(*args, **(kwargs or {}))
