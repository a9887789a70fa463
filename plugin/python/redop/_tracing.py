"""Tells whether a call must go through an operator, and gives an operator its op."""

import json
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ._op import Op
from ._tensors import AnyOp, as_op


def is_traced(*tensors: object) -> bool:
    """Whether a tracer, a dispatch mode or a wrapping subclass has to see a call on these."""
    if (
        is_dynamo_compiling()
        or _is_tracing()
        or _len_torch_dispatch_stack()
        or is_in_torch_dispatch_mode()  # Only this knows of the modes that run before dispatch.
        or _are_functorch_transforms_active()
    ):
        return True
    for tensor in tensors:
        if type(tensor) is not Tensor and tensor is not None and _stands_for_a_tensor(tensor):
            return True
    return False


def _stands_for_a_tensor(value: object) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, torch.fx.Proxy)
    # A DTensor has no one meaning here, so it is left for check_tensor to refuse.
    wraps = type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return wraps and not hasattr(value, "to_local")


def needs_gradient(*tensors: object) -> bool:
    return torch.is_grad_enabled() and any(getattr(t, "requires_grad", False) for t in tensors)


def encode(op: AnyOp) -> tuple[str, Tensor | None]:
    """An operator takes an op as JSON text, with its argument beside it if that is a tensor."""
    if isinstance(op, str):
        return _to_json(op, None, "exact"), None
    if not isinstance(op, Op):
        op = as_op(op)
    if isinstance(op.argument, Tensor):
        return _to_json(op.name, None, op.wire), op.argument
    return _to_json(op.name, op.argument, op.wire), None


def _to_json(name: str, argument: object, wire: str) -> str:
    return json.dumps([name, argument] + ([] if wire == "exact" else [wire]), default=_plain)


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return value.__index__() if hasattr(value, "__index__") else float(value)


# This is torch.compiler.assume_constant_result, which would take seconds to import the compiler.
_to_json._dynamo_marked_constant = True  # type: ignore[attr-defined]
