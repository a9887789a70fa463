"""Exact gradient averaging for DistributedDataParallel."""

import functools
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from ._api import all_reduce
from ._comm import ready_future
from ._groups import communicator, communicator_for, is_fake
from ._op import Op
from ._sparse import reduce_sparse
from ._tensors import accumulator, check_gradient_wire, gradient_wire
from ._tracing import is_traced

Future: TypeAlias = torch.futures.Future[Tensor]


def enable_ddp(
    model: nn.Module,
    *,
    compress: torch.dtype | None = None,
    f32_output: bool = True,
    wire: str = "exact",
) -> None:
    """Averages the model's gradients in their own type, with f32 accumulation and one rounding.

    Collective. Call it before the first backward pass; it takes the model's one comm hook. The
    model is a DistributedDataParallel, or it or its parts have been given to `replicate`.
    `compress=torch.bfloat16` rounds f32 gradients to that before they are sent. Their mean comes
    back in f32, or with `f32_output=False` in the compressed type, which sends less.
    `wire="int8"` sends dense bf16, f16 and f32 gradients as 8 bits, with a loss. Others stay exact.
    """
    ddp = getattr(model, "_orig_mod", model)  # torch.compile wraps it.
    is_wrapped = isinstance(ddp, DistributedDataParallel)
    states = [] if is_wrapped else _states_of_replicate(ddp)
    if not (is_wrapped or states):
        raise TypeError(
            f"the model is a {type(ddp).__name__}; wrap it in DistributedDataParallel first, "
            "or after fully_shard use redop.enable_fsdp"
        )
    if compress not in (None, torch.bfloat16, torch.float16):
        raise TypeError(f"compress is {compress}; use torch.bfloat16, torch.float16 or None")
    trained = [each for each in ddp.parameters() if each.requires_grad]
    check_gradient_wire(wire, [each.dtype.to_real() for each in trained])
    enable = functools.partial(_enable, compress=compress, f32_output=f32_output, wire=wire)
    if is_wrapped:
        enable(ddp)
    for state in states:
        if state.has_initialized:
            enable(state._ddp)
        else:
            state.register_comm_hook = functools.partial(_enable_when_made, state, enable)


def _states_of_replicate(model: object) -> list[Any]:
    from torch.distributed._composable.replicate import DDP, replicate  # It takes long to load.

    modules = model.modules() if isinstance(model, nn.Module) else ()
    return [replicate.state(each) for each in modules if isinstance(each, DDP)]


def _enable_when_made(state: Any, enable: Callable[[Any], None]) -> None:
    """`replicate` makes its DDP in the first forward pass, and then registers the comm hooks."""
    enable(state._ddp)
    type(state).register_comm_hook(state)


def _enable(ddp: Any, compress: torch.dtype | None, f32_output: bool, wire: str) -> None:
    if is_fake(ddp.process_group):
        return
    # Set-up and loading a kernel may wait for the device, so they are kept out of training.
    trained = [each for each in ddp._module_parameters if each.requires_grad]
    for device, dtype in dict.fromkeys((each.device, each.dtype.to_real()) for each in trained):
        sent = compress if compress and dtype == torch.float32 else dtype
        op = Op("avg", wire=gradient_wire(wire, sent))
        communicator(ddp.process_group, device).prepare(op, sent, dtype if f32_output else sent)
    averaging = vars(ddp).get("_redop") or _Averaging(ddp)
    averaging.compress, averaging.f32_output, averaging.wire = compress, f32_output, wire


def ddp_hook(group: dist.ProcessGroup | None, bucket: dist.GradBucket) -> Future:
    """A plain comm hook, for PyTorch's wrappers of hooks. Its state is the group, or None."""
    gradients = bucket.buffer()
    return _start(gradients, group, lambda dense: all_reduce(dense, "avg", group))


@torch._disable_dynamo
def _start(gradients: Tensor, group: Any, average: Callable[[Tensor], object]) -> Future:
    """Each bucket has its own future: the last may be empty or skipped, or not be marked so."""
    if gradients.is_sparse:
        mean = reduce_sparse(gradients, group or dist.group.WORLD, average)
        return ready_future(mean, gradients.device)
    if is_traced(gradients):
        average(gradients)
        return ready_future(gradients, torch.device("cpu"))
    comm = communicator_for(group, gradients, "a gradient")
    return comm._start_with_future(lambda: average(gradients), gradients)


class _Averaging:
    """The state of one model's hook. It holds the model weakly, so that `del model` frees it."""

    def __init__(self, ddp: Any) -> None:
        self.model: Any = weakref.ref(ddp)
        self.compress: torch.dtype | None = None
        self.f32_output = True
        self.wire = "exact"
        self._has_joined = False
        self._outer_hook: Any = None
        if ddp.mixed_precision is not None:  # DDP has taken the comm hook for itself.
            ddp._comm_hooks[0][1].ddp_weakref = self._as_seen_by_ddps_hooks
        elif not ddp._delay_all_reduce_all_params:
            if ddp._comm_hooks and self._enter_fused_optimizer(ddp._comm_hooks[0][0]):
                self._outer_hook = ddp._comm_hooks[0][0]
            else:
                ddp.register_comm_hook(self, _Averaging._hook)
        if ddp._delay_all_reduce_params:
            self._take_delayed_all_reduce(ddp)
        vars(ddp).update(self._overrides())

    def _overrides(self) -> dict[str, Any]:
        """They go on the instance, since programs test a model with `type(model) is`."""
        return {
            "_redop": self,
            "__reduce_ex__": self._pickle_model,
            "_match_all_reduce_for_bwd_pass": self._shadow_backward,
            "register_comm_hook": self._register_comm_hook,
        }

    def _hook(self, bucket: dist.GradBucket) -> Future:
        if isinstance(bucket, tuple):  # The Python reducer passes a gradient and its parameter.
            self._average(bucket[0], self.model().process_group, None)
            return None
        if self._outer_hook:
            return self._outer_hook(self._as_seen_by_ddps_hooks, bucket)
        return self._average_bucket(bucket)

    def _average_bucket(self, bucket: dist.GradBucket) -> Future:
        """With a hook in place, DDP no longer divides the bucket beforehand."""
        ddp = self.model()
        group = ddp.process_group
        counts_ranks = ddp._join_config.enable and not ddp._divide_by_initial_world_size
        is_active = not self._has_joined if counts_ranks else None
        gradients = bucket.buffer()
        return _start(
            gradients,
            group,
            lambda dense: self._average(dense, group, is_active, gradients.is_sparse),
        )

    def _average(
        self, gradients: Tensor, group: Any, is_active: bool | None, was_sparse: bool = False
    ) -> None:
        """Unless `is_active` is None, the divisor is the number of ranks that still have data."""
        # Which rows of a sparse gradient shared a block would depend on the other ranks' batches.
        is_exact = self.wire == "exact" or was_sparse or gradients.is_sparse
        wire = "exact" if is_exact else gradient_wire(self.wire, gradients.dtype)
        op: Op | str = "avg"
        if is_active is not None:
            active = gradients.new_full((1,), is_active, dtype=accumulator(gradients.dtype))
            all_reduce(active, "sum", group)
            op = Op("sumpostdiv", active)
        if self.compress is None or gradients.dtype != torch.float32:
            all_reduce(gradients, op, group, wire=wire)
            return
        compressed = gradients.detach().to(self.compress)
        if self.f32_output:
            all_reduce(compressed, op, group, out=gradients, wire=wire)
        else:
            all_reduce(compressed, op, group, wire=wire)
            gradients.detach().copy_(compressed)

    def _shadow_backward(self) -> None:
        """A rank that has run out of data calls the hook from here, and DDP does not tell it so."""
        ddp = self.model()
        self._has_joined = True
        try:
            type(ddp)._match_all_reduce_for_bwd_pass(ddp)
        finally:
            self._has_joined = False

    def _register_comm_hook(self, state: object, hook: Callable[..., Any]) -> None:
        """DDP registers hooks of its own, for optimizers that run in the backward pass."""
        is_in_backward = getattr(hook, "__name__", "") == "apply_optim_in_backward_hook"
        if self._outer_hook or not (is_in_backward or self._enter_fused_optimizer(hook)):
            raise RuntimeError(
                "a model has one comm hook, and redop.enable_ddp has taken it; "
                "to wrap redop in another hook, use redop.ddp_hook instead"
            )
        self._outer_hook = hook

    def _enter_fused_optimizer(self, hook: Any) -> bool:
        """The hook of `_register_fused_optim` wraps PyTorch's averaging. This takes its place."""
        is_fused = getattr(hook, "__name__", "") == "hook_then_optimizer_wrapper"
        for cell in hook.__closure__ if is_fused else ():
            if cell.cell_contents is allreduce_hook:
                cell.cell_contents = lambda _, bucket: self._average_bucket(bucket)
                return True
        return False

    def _as_seen_by_ddps_hooks(self) -> Any:
        """DDP's own hooks sum a bucket, then divide by the group's size. This sum is the mean."""
        ddp = self.model()
        return SimpleNamespace(
            reducer=SimpleNamespace(_run_allreduce_hook=self._average_bucket),
            process_group=SimpleNamespace(size=lambda: 1),
            module=ddp.module,
            mixed_precision=ddp.mixed_precision,
            _get_data_parallel_params=ddp._get_data_parallel_params,
        )

    def _take_delayed_all_reduce(self, ddp: Any) -> None:
        """DDP never waits for that call, and counts on later buckets sharing its stream."""
        for parameter in ddp.module.parameters():
            hooks = parameter._backward_hooks or {}
            for key, hook in hooks.items():
                if hook == ddp._delayed_all_reduce_hook:
                    hooks[key] = functools.partial(self._average_delayed, ddp)

    def _average_delayed(self, ddp: Any, gradient: Tensor) -> Tensor:
        group = ddp.process_group
        done = _start(ddp._delay_grad_buffer, group, lambda each: self._average(each, group, None))
        torch.autograd.Variable._execution_engine.queue_callback(done.wait)
        return gradient

    def _pickle_model(self, protocol: int) -> tuple[Any, ...]:
        """DDP gives a copy a reducer with no hook, so the copy is enabled again."""
        ddp = self.model()
        state = {
            key: value for key, value in ddp.__getstate__().items() if key not in self._overrides()
        }
        state["_comm_hooks"] = []
        return _blank_model, (type(ddp), self.compress, self.f32_output, self.wire), state


def _blank_model(
    cls: Any, compress: torch.dtype | None, f32_output: bool, wire: str = "exact"
) -> Any:
    """Saved models name this function. It is not collective, since one rank alone may copy."""
    ddp = cls.__new__(cls)

    def restore(state: dict[str, Any]) -> None:
        del vars(ddp)["__setstate__"]
        ddp.__setstate__(state)
        averaging = _Averaging(ddp)
        averaging.compress, averaging.f32_output, averaging.wire = compress, f32_output, wire

    vars(ddp)["__setstate__"] = restore
    return ddp
