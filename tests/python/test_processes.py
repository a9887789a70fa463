"""What takes a process of its own: how a program ends, and a dry run."""

import subprocess
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import redop

ABANDONED = """
import os, sys, torch, torch.distributed as dist, redop
rank = int(os.fork() == 0)
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[1], 2), rank=rank, world_size=2)
redop.all_reduce(torch.ones(1))
if rank:
    os._exit(0)
os.wait()
redop.all_reduce(torch.ones(1), async_op=True)
dist.destroy_process_group()
print("the end")
"""


def test_a_failure_that_nobody_saw_fails_the_program(tmp_path):
    command = [sys.executable, "-c", ABANDONED, tmp_path / "store"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)
    assert (ended.returncode, ended.stdout) == (1, "the end\n")
    assert "redop: a collective failed" in ended.stderr


def test_a_dry_run_on_a_fake_group():
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=8)
    try:
        fsdp = fully_shard(torch.nn.Linear(8, 8), mesh=dist.init_device_mesh("cpu", (8,)))
        redop.enable_ddp(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8)))
        redop.enable_fsdp(fsdp)
        fsdp(torch.ones(8)).sum().backward()
        assert fsdp.weight.grad.to_local().shape == (1, 8)
    finally:
        dist.destroy_process_group()
