"""Each of four ranks runs every test, in the same order: on GPUs, or over Gloo on the CPU."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import redop
from ranks import DEVICE, RANK, SHIPPED_NCCL, SIZE
from redop import _c

# The op, its type, whether it writes f32, and the rank count.
KERNELS = [
    ("avg", "bf16", 0, 4),
    ("avg", "bf16", 1, 4),
    ("sum", "f32", 0, 4),
    ("avg", "f32", 0, 4),
    ("premulsum", "bf16", 0, 4),
    ("sumpostdiv", "bf16", 0, 4),
    ("sum", "bf16", 1, 4),
    ("sum", "f16", 1, 4),
    ("band", "i16", 0, 4),
    ("bor", "i16", 0, 4),
    ("bxor", "i16", 0, 4),
    ("avg", "bf16", 0, 2),
    ("avg", "bf16", 1, 2),
    ("avg", "f32", 0, 2),
]


def precompile(kernel):
    name, type_name, flags, ranks = kernel
    major, minor = torch.cuda.get_device_capability(RANK % torch.cuda.device_count())
    function = ctypes.CDLL("libredop.so.0").redop_precompile
    _c.check(function(name.encode(), _c.type_id(type_name), flags, 10 * major + minor, ranks))


def join(backend):
    limit = timedelta(seconds=float(os.environ.get("REDOP_TIMEOUT", "100")))
    store = dist.FileStore(os.environ["TEST_STORE"], SIZE)
    dist.init_process_group(backend, timeout=limit, store=store, rank=RANK, world_size=SIZE)


def join_on_gpus():
    """The ranks spread over the machine's GPUs."""
    if SHIPPED_NCCL and torch.cuda.device_count() < SIZE:
        # An older NCCL refuses ranks that share a GPU, unless they seem to be on other hosts.
        os.environ["NCCL_HOSTID"] = f"host{RANK}"
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    # Compiling side by side, while NCCL connects, only saves time.
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(precompile, [] if SHIPPED_NCCL else KERNELS[RANK::SIZE])
        join("cpu:gloo,cuda:nccl")
        dist.all_reduce(torch.zeros(1, device="cuda"))
        list(compiled)


@pytest.fixture(scope="session", autouse=True)
def world():
    if DEVICE == "cuda":
        join_on_gpus()
    else:
        join("gloo")
    yield
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def peers():
    """Skips a test on GPUs that cannot use each other's memory."""
    if torch.cuda.device_count() == 1:
        return
    redop.all_reduce(torch.zeros(1, device="cuda"))
    if not redop.communicator().last_path.startswith("peer"):
        pytest.skip("these GPUs have no peer path")


@pytest.fixture(scope="session")
def deterministic():
    from train import use_deterministic_kernels

    use_deterministic_kernels()
