"""Data that every rank can make for every other, the exact mean, and checks that ranks share."""

import contextlib
import os

import pytest
import torch
import torch.distributed as dist
from torch import nn

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = os.environ["TEST_DEVICE"]
SHIPPED_NCCL = bool(os.environ.get("TEST_SHIPPED_NCCL"))
BF16, F32 = torch.bfloat16, torch.float32

needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="it needs a GPU")


def needs_pytorch(version):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"it needs PyTorch {version}")


def everyones(count, dtype=BF16, seed=0):
    """A row for each rank, in multiples of 2^-12 below 8, so that their f32 sum is exact."""
    values = torch.randn(SIZE, count, generator=torch.Generator().manual_seed(seed), device="cpu")
    return ((values.clamp(-7, 7) * 4096).round() / 4096).to(DEVICE, dtype)


def mean_of(rows, dtype=None):
    return rows.double().mean(0).to(dtype or rows.dtype)


class Given(nn.Module):
    """The gradient of its weight is its input."""

    def __init__(self, *shape, dtype=BF16):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(shape, dtype=dtype, device=DEVICE))

    def forward(self, gradient):
        return (self.weight * gradient).sum().real.float()


class Layers(nn.Sequential):
    """It takes a gradient for each layer, or None for one that is to go unused."""

    def __init__(self, layers):
        super().__init__(*layers)

    def forward(self, *gradients):
        pairs = zip(self, gradients, strict=True)
        return sum(layer(gradient) for layer, gradient in pairs if gradient is not None)


def expect(condition, message=""):
    """Fails on all ranks or on none, so that they stay in step."""
    verdicts = [None] * SIZE
    dist.all_gather_object(verdicts, None if condition else str(message))
    assert verdicts == [None] * SIZE, verdicts


def is_equal(actual, expected):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_equal, actual, expected))
    if actual is None or expected is None:
        return actual is expected
    return actual.dtype == expected.dtype and torch.equal(actual, expected)


def expect_equal(actual, expected):
    same = is_equal(actual, expected)
    expect(same, "" if same else f"{actual} is not {expected}")


def meet():
    """A barrier of the hosts, which leaves the GPU alone."""
    dist.all_reduce(torch.zeros(1, device="cpu"))


@contextlib.contextmanager
def recorded_calls():
    """Lists the dtypes, sent and received, of redop's calls."""
    from redop import _gloo, _nccl

    calls = []
    kind, name = (_nccl.NcclCommunicator, "_run")
    if DEVICE == "cpu":
        kind, name = (_gloo.GlooCommunicator, "_exchange")
    original = getattr(kind, name)

    def record(comm, call, source, out):
        calls.append((source.dtype, getattr(out, "dtype", out)))
        return original(comm, call, source, out)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, name, record)
        yield calls


def delay_stream():
    """Some 20 ms of work on the current stream, which a call that ignored it would overtake."""
    if DEVICE == "cuda":
        torch.cuda._sleep(40_000_000)


def say(text):
    if RANK == 0:
        print(f"\n{text}")
