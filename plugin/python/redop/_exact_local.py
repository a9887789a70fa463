"""Exact accumulators on real tensors, within one process. One is an int64 tensor of its words."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _c
from ._local import _launch
from ._tensors import TYPES, check_beside, packed, refuse_device

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _run(function: str, where: Tensor, *arguments: object) -> None:
    if where.is_cuda:
        _launch(function, where.get_device(), *arguments)
    else:
        _c.call(function, *arguments, None)


def _checked(tensor: Tensor, first: Tensor) -> Tensor:
    is_packed = check_beside(tensor, "a tensor", first)
    if tensor.dtype not in _FLOATS:
        raise TypeError(f"a tensor is {tensor.dtype}; convert it to one of {_FLOATS}")
    return tensor if is_packed else packed(tensor)


def accumulate(tensors: Sequence[Tensor], factors: Sequence[Tensor]) -> Tensor:
    """An accumulator of the tensors' elements, times those of `factors` unless that is empty."""
    first = tensors[0]
    if not (first.is_cuda or first.is_cpu):
        refuse_device(first, "a tensor", "the CPU or a CUDA device")
    words = torch.zeros(_c.EXACT_WORDS, dtype=torch.int64, device=first.device)
    for index, tensor in enumerate(tensors):
        x = _checked(tensor, first)
        rest = (x.numel(), TYPES[x.dtype])
        if not factors:
            _run("redop_exact_add", words, words.data_ptr(), x.data_ptr(), *rest)
            continue
        y = x if factors[index] is tensor else _checked(factors[index], first)
        if (y.shape, y.dtype) != (x.shape, x.dtype):
            raise ValueError(
                f"a tensor is {x.dtype} of {x.shape}, and its factor {y.dtype} of {y.shape}; "
                "make them alike"
            )
        _run("redop_exact_add_products", words, words.data_ptr(), x.data_ptr(), y.data_ptr(), *rest)
    return words


def round_sum(words: Tensor, divisor: int) -> Tensor:
    if (words.shape, words.dtype, words.is_contiguous()) != ((_c.EXACT_WORDS,), torch.int64, True):
        raise ValueError("the tensor is not an accumulator; pass the result of exact_sum")
    result = words.new_empty((), dtype=torch.float64)
    _run("redop_exact_round", words, result.data_ptr(), words.data_ptr(), 1, divisor)
    return result
