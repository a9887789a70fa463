"""redop's calls as operators of torch.library, which is how autograd and tracers see them.

Import this before loading a traced or exported program that holds them. Eager calls that nothing
watches skip the operators, whose dispatch costs more than a small collective.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._library.effects import EffectType
from torch.distributed.distributed_c10d import _resolve_process_group

from . import _c, _collectives, _exact_local, _local
from ._comm import REDUCE
from ._op import Op


@functools.lru_cache(maxsize=256)
def _decode(text: str) -> Op:
    """The inverse of _tracing.encode."""
    return Op(*json.loads(text, object_hook=lambda held: bytes.fromhex(held["bytes"])))


def _op(text: str, argument: Tensor | None) -> Op:
    return _decode(text) if argument is None else _decode(text).with_argument(argument)


def _new_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


@torch.library.custom_op("redop::collective", mutates_args=())
def collective(
    source: Tensor, out: Tensor, op: str, argument: Tensor | None, kind: int, root: int, group: str
) -> Tensor:
    """What `out` holds after the call. Like torch.distributed's calls, it has no derivative."""
    members = _resolve_process_group(group)
    result = _new_like(out)
    _collectives.submit(kind, source, result, _op(op, argument), members, root=root)
    return result.copy_(out) if kind == REDUCE and root != members.rank() else result


collective.register_fake(lambda source, out, *_: _new_like(out))
# A compiler must keep every rank's collectives, and their order, even if a result goes unused.
collective.register_effect(EffectType.ORDERED)
torch.fx.node.has_side_effect(torch.ops.redop.collective.default)


@torch.library.custom_op("redop::collectives", mutates_args=())
def collectives(
    sources: Sequence[Tensor],
    outs: Sequence[Tensor],
    op: str,
    argument: Tensor | None,
    kind: int,
    root: int,
    group: str,
) -> list[Tensor]:
    """As `collective`, for the tensors of one group."""
    members = _resolve_process_group(group)
    results = [_new_like(out) for out in outs]
    _collectives.submit_group(kind, sources, results, _op(op, argument), members, root=root)
    if kind == REDUCE and root != members.rank():
        return [result.copy_(out) for result, out in zip(results, outs, strict=True)]
    return results


collectives.register_fake(lambda sources, outs, *_: [_new_like(out) for out in outs])
collectives.register_effect(EffectType.ORDERED)
torch.fx.node.has_side_effect(torch.ops.redop.collectives.default)


@torch.library.custom_op("redop::fold", mutates_args=())
def fold(
    sources: Sequence[Tensor],
    op: str,
    argument: Tensor | None,
    like: Tensor | None,
    dtype: torch.dtype | None,
) -> Tensor:
    """The result has the shape and dtype of `like`, if that is given."""
    return _local.fold(sources, _op(op, argument), None if like is None else _new_like(like), dtype)


@fold.register_fake
def _fold_fake(
    sources: Sequence[Tensor], op: str, _: Any, like: Tensor | None, dtype: torch.dtype | None
) -> Tensor:
    if like is not None:
        return _new_like(like)
    return _local.new_output(_decode(op).name, sources[0], dtype)


@fold.register_vmap
def _fold_batch(
    info: Any, dims: Any, sources: Sequence[Tensor], op: str, argument: Any, like: Any, dtype: Any
) -> tuple[Tensor, int]:
    if dims[2] is not None:
        raise NotImplementedError("vmap cannot vary the argument of a redop op")

    def batch_first(tensor: Tensor, dim: int | None) -> Tensor:
        is_shared = dim is None
        return (
            tensor.expand(info.batch_size, *tensor.shape) if is_shared else tensor.movedim(dim, 0)
        )

    like = None if like is None else batch_first(like, dims[3])
    batches = list(map(batch_first, sources, dims[0]))
    if _decode(op).wire == "exact" or not info.batch_size:
        return fold(batches, op, argument, like, dtype), 0
    # A block of the int8 wire must not span two samples.
    results = [
        fold([each[i] for each in batches], op, argument, None if like is None else like[i], dtype)
        for i in range(info.batch_size)
    ]
    return torch.stack(results), 0


def _require_derivative(name: str, known: Sequence[str], function: str) -> None:
    if name not in known:
        raise NotImplementedError(
            f"redop.{function} has a derivative only for {' and '.join(known)}, not {name!r}; "
            "detach its inputs, or use PyTorch's own function"
        )


def _remember_fold(ctx: Any, inputs: Any, output: Tensor) -> None:
    sources, op, *_ = inputs
    ctx.op_name, ctx.count = _decode(op).name, len(sources)
    ctx.shape, ctx.dtype = sources[0].shape, sources[0].dtype


def _fold_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    _require_derivative(ctx.op_name, ("sum", "avg"), "fold")
    if ctx.op_name == "avg":
        gradient = gradient / ctx.count
    return [gradient.reshape(ctx.shape).to(ctx.dtype)] * ctx.count, None, None, None, None


fold.register_autograd(_fold_backward, setup_context=_remember_fold)


@torch.library.custom_op("redop::scatter_reduce_", mutates_args=("dst",))
def scatter_reduce_(dst: Tensor, index: Tensor, src: Tensor, op: str, flags: int) -> None:
    _local.scatter_reduce(dst, index, src, _decode(op), flags)


scatter_reduce_.register_fake(lambda *_: None)


@torch.library.custom_op("redop::scatter_reduce", mutates_args=())
def scatter_reduce(dst: Tensor, index: Tensor, src: Tensor, op: str, flags: int) -> Tensor:
    """Works on a copy, since PyTorch differentiates no custom operator that writes an input."""
    result = _new_like(dst).copy_(dst)
    _local.scatter_reduce(result, index, src, _decode(op), flags)
    return result


def _remember_scatter(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, index, src, op, _ = inputs
    ctx.op_name, ctx.dtype = _decode(op).name, src.dtype
    ctx.save_for_backward(index)


def _scatter_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    _require_derivative(ctx.op_name, ("sum",), "scatter_reduce")
    (index,) = ctx.saved_tensors
    return gradient, None, gradient[index.long()].to(ctx.dtype), None, None


scatter_reduce.register_fake(lambda dst, *_: _new_like(dst))
scatter_reduce.register_autograd(_scatter_backward, setup_context=_remember_scatter)


@torch.library.custom_op("redop::exact_sum", mutates_args=())
def exact_sum(tensors: Sequence[Tensor], factors: Sequence[Tensor]) -> Tensor:
    return _exact_local.accumulate(tensors, factors)


@torch.library.custom_op("redop::exact_round", mutates_args=())
def exact_round(words: Tensor, divisor: int) -> Tensor:
    return _exact_local.round_sum(words, divisor)


exact_sum.register_fake(lambda tensors, _: tensors[0].new_empty(_c.EXACT_WORDS, dtype=torch.int64))
exact_round.register_fake(lambda words, _: words.new_empty((), dtype=torch.float64))
