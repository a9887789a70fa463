"""Which path a call takes. The first three tests also run on the NCCL that PyTorch ships."""

import ctypes
import gc
import re
import tempfile
import threading
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import redop
from ranks import RANK, SHIPPED_NCCL, SIZE, everyones, expect, expect_equal, mean_of, meet, say


def last_path(group=None):
    torch.cuda.synchronize()
    return redop.communicator(group).last_path


def test_the_nccl_in_use():
    version = dist.ProcessGroupNCCL.get_runtime_nccl_version()
    say(f"PyTorch {torch.__version__} on NCCL {version}, {torch.cuda.get_device_name()}")
    if SHIPPED_NCCL:
        maps = Path("/proc/self/maps").read_text().splitlines()
        assert len({line.split()[-1] for line in maps if "/libnccl.so" in line}) == 1
    else:
        assert version >= (2, 30)


@pytest.mark.parametrize(("count", "path"), [(1001, "peer-one-shot"), (1_048_583, "peer-staged")])
def test_the_peer_path(count, path, peers):
    rows = everyones(count)
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, "avg")
    expect_equal(tensor, mean_of(rows))
    assert last_path() == path


def test_the_no_copy_path(peers):
    rows = everyones(1 << 20)
    tensor = redop.empty(RANK + 2, 1 << 20, dtype=torch.bfloat16)[1]
    redop.all_reduce(tensor.copy_(rows[RANK]), "avg", async_op=True).wait()
    expect_equal(tensor, mean_of(rows))
    assert last_path() == "peer-direct"

    redop.release(tensor)
    gc.collect()
    redop.all_reduce(tensor.copy_(rows[RANK]), "avg")
    expect_equal(tensor, mean_of(rows))
    assert last_path() == "peer-staged"
    with pytest.raises(ValueError, match="release a tensor once"):
        redop.release(tensor)


def test_one_rank_out_of_memory_fails_all(peers):
    with pytest.raises(redop.Error if RANK else torch.OutOfMemoryError):
        redop.empty(1 if RANK else 1 << 50)
    redop.release(redop.empty(0))
    redop.synchronize()


def test_the_nccl_path_gives_the_same_bits(monkeypatch):
    redop.communicator().close()
    monkeypatch.setenv("REDOP_PATH", "nccl")
    rows = everyones(300_007)
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, "avg", async_op=True).wait()
    path = last_path()
    redop.communicator().close()
    expect_equal(tensor, mean_of(rows))
    assert path.startswith("nccl")


def test_the_nccl_path_is_freed_with_its_group(monkeypatch):
    monkeypatch.setenv("REDOP_PATH", "nccl")
    group = dist.new_group(backend="nccl")
    redop.all_reduce(torch.ones(8, device="cuda"), group=group)
    comm, path = redop.communicator(group), last_path(group)
    dist.destroy_process_group(group)
    del group
    for turn in range(SIZE):  # A rank that waited for the others here would never let them go on.
        if turn == RANK:
            gc.collect()
        meet()
    for thread in threading.enumerate():
        if thread.name == "redop closing":
            thread.join(60)
            assert not thread.is_alive()
    expect(path.startswith("nccl") and not comm._handle, path)


def test_a_first_call_does_not_wait_for_a_pending_receive(peers):
    group = dist.new_group(backend="nccl")
    message = torch.ones(8, device="cuda")
    post = {0: lambda: dist.irecv(message, 1), 1: lambda: dist.isend(message, 0)}.get(RANK)
    if post:  # NCCL connects the two.
        post().wait()
    tensor = torch.full((1 << 20,), RANK, device="cuda", dtype=torch.int32)
    redop.communicator(group)
    torch.cuda.synchronize()
    receive = post() if RANK == 0 else None
    redop.all_reduce(tensor, "max", group)
    torch.cuda.current_stream().synchronize()
    if post:
        (receive or post()).wait()
    expect_equal(tensor, torch.full_like(tensor, SIZE - 1))
    dist.destroy_process_group(group)


def test_a_groups_block_limit_applies(peers, monkeypatch):
    monkeypatch.delenv("NCCL_MAX_CTAS", raising=False)  # As in NCCL, it would win.
    options = dist.ProcessGroupNCCL.Options()
    options.config.max_ctas = 2
    group = dist.new_group(backend="nccl", pg_options=options)
    rows = everyones(1 << 22)
    tensor = rows[RANK].clone()
    redop.communicator(group)
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        redop.all_reduce(tensor, "avg", group)
    graph.replay()
    expect_equal(tensor, mean_of(rows))
    with tempfile.NamedTemporaryFile("r") as dump:
        driver = ctypes.CDLL("libcuda.so.1")
        raw = ctypes.c_void_p(graph.raw_cuda_graph())
        assert driver.cuGraphDebugDotPrint(raw, dump.name.encode(), 1) == 0
        blocks = re.findall(r"redop_\w+\\<\\<\\<(\d+)", dump.read())
    del graph
    dist.destroy_process_group(group)
    expect(blocks and max(map(int, blocks)) <= 2, blocks)


def test_sub_groups(peers):
    groups = [dist.new_group(ranks, backend="nccl") for ranks in ([0, 2], [1, 3])]
    group, other = groups[RANK % 2], groups[1 - RANK % 2]
    rows = everyones(100)
    tensor = rows[RANK].clone()
    with pytest.warns(UserWarning, match="outside the group"):
        redop.all_reduce(tensor, "avg", other)
    root = 2 + RANK % 2
    redop.reduce(tensor, root, "avg", group)  # PyTorch has not connected it yet
    expect_equal(tensor, mean_of(rows[RANK % 2 :: 2]) if root == RANK else rows[RANK])
    assert last_path(group) == "peer-one-shot"

    comm = redop.communicator(group)
    dist.destroy_process_group(group)
    with pytest.raises(ValueError, match="not initialized"):
        redop.empty(1, group=group)
    del group, groups
    gc.collect()
    with pytest.raises(ValueError, match="closed"):
        comm.check()


def test_a_call_that_fails_later_raises_and_the_group_can_start_anew():
    comm = redop.communicator()
    tensor = torch.ones(8, device="cuda", dtype=torch.bfloat16)
    if RANK < SIZE - 1:
        work = redop.all_reduce(tensor, "avg", async_op=True)
        with pytest.raises(redop.Error, match="still running"):
            work.wait(timedelta(milliseconds=10))
    dist.all_reduce(torch.zeros(1))
    comm.abort()
    torch.cuda.synchronize()
    for call in (comm.check, lambda: redop.all_reduce(tensor, "avg")):
        with pytest.raises(redop.Error, match="aborted") as caught:
            call()
        assert caught.value.status is redop.Status.ABORTED
    expect(RANK == SIZE - 1 or tensor.isnan().all())
    comm.close()
    redop.all_reduce(tensor.fill_(RANK), "avg")
    expect_equal(tensor, torch.full_like(tensor, 1.5))
