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

# Exit handlers run in reverse, so the first two follow redop's own.
LATE = """
import atexit, os, sys, threading, torch, torch.distributed as dist, redop
rank = int(os.fork() == 0)
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[1], 2), rank=rank, world_size=2)
def add(name, group=None):
    tensor = torch.tensor(rank + 1)
    redop.all_reduce(tensor, group=group)
    redop.all_reduce(tensor, group=group, async_op=True).wait()
    if rank == 0:
        print(name, int(tensor))
def outlive():
    threading.main_thread().join()
    add("thread")
    add("thread's group", dist.new_group())
atexit.register(lambda: add("handler's group", dist.new_group()))
atexit.register(add, "last handler")
add("main")
atexit.register(add, "first handler")
threading.Thread(target=outlive).start()
"""


def run(program, folder):
    command = [sys.executable, "-c", program, folder / "store"]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)


def test_calls_after_the_main_thread_has_ended(tmp_path):
    ended = run(LATE, tmp_path)
    names = ("main", "thread", "thread's group", "first handler", "last handler", "handler's group")
    assert ended.stdout.splitlines() == [f"{name} 6" for name in names], ended.stderr
    assert ended.returncode == 0


def test_a_failure_that_nobody_saw_fails_the_program(tmp_path):
    ended = run(ABANDONED, tmp_path)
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
