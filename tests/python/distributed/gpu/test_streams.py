"""Streams, the caching allocator, graphs, and the time that a call takes on the host."""

import statistics
import time

import pytest
import torch
import torch.distributed as dist

import redop
from ranks import RANK, delay_stream, everyones, expect, expect_equal, mean_of, say
from redop import _c


@pytest.mark.parametrize("async_op", [False, True])
def test_a_call_follows_the_current_stream(async_op):
    rows = everyones(4096)
    tensor = torch.zeros_like(rows[RANK])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        if RANK % 2:
            delay_stream()
        work = redop.all_reduce(tensor.copy_(rows[RANK]), "avg", async_op=async_op)
        if async_op:
            work.wait()
        expect_equal(tensor.clone(), mean_of(rows))


def test_a_future_orders_another_stream():
    rows = everyones(4096)
    tensor = rows[RANK].clone()
    delay_stream()
    work = redop.all_reduce(tensor, "avg", async_op=True)
    doubled = work.get_future().then(lambda done: done.value()[0] * 2)
    expect_equal(doubled.wait(), mean_of(rows) * 2)
    assert work.is_completed()


def test_a_dropped_input_is_not_reused_while_the_call_runs():
    rows = everyones(1 << 20)
    tensor, out = rows[RANK].clone(), torch.empty_like(rows[RANK])
    address = tensor.data_ptr()
    torch.cuda.synchronize()
    if RANK == 0:  # the others' calls cannot end before this rank starts its own
        dist.all_reduce(torch.zeros(1))
    work = redop.all_reduce(tensor, "avg", async_op=True, out=out)
    del tensor
    later = [torch.empty_like(out) for _ in range(8)]
    was_held = not work.is_completed() and address not in [each.data_ptr() for each in later]
    if RANK != 0:
        dist.all_reduce(torch.zeros(1))
    work.wait()
    expect(RANK == 0 or was_held)
    expect_equal(out, mean_of(rows))


@pytest.mark.parametrize("async_op", [False, True])
def test_a_graph_replays_on_new_data_and_a_new_factor(async_op):
    source = torch.zeros(500_000, device="cuda", dtype=torch.bfloat16)
    factor = source.new_ones(1)
    redop.communicator()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor = source.clone()
        work = redop.all_reduce(tensor, redop.Op("premulsum", factor), async_op=async_op)
        if async_op:
            work.wait()
        result = tensor.clone()
    for seed in (1, 2):
        rows = everyones(len(source), seed=seed)
        source.copy_(rows[RANK])
        factor.fill_(seed / 4)
        if seed == RANK:
            delay_stream()
        graph.replay()
        expect_equal(result, mean_of(rows) * seed)


def test_set_up_during_capture_is_refused():
    tensor = torch.ones(1, device="cuda")
    redop.communicator().close()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor += 1
        with pytest.raises(RuntimeError, match=r"call redop\.communicator"):
            redop.all_reduce(tensor)


def microseconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(100):  # few enough that the launch queue never fills
        call()
    return (time.perf_counter() - start) * 1e4


def test_a_call_adds_under_ten_microseconds():
    tensor = torch.zeros(512, device="cuda", dtype=torch.bfloat16)
    op = redop.Op("avg")
    redop.all_reduce(tensor, op)
    (binding,) = op._bindings.values()
    function, address = _c.function("redop_allreduce"), tensor.data_ptr()
    rest = (binding.type_id, binding.handle, redop.communicator()._handle, None)
    calls = {
        "bare ctypes": lambda: function(address, address, 512, *rest),
        "bare ctypes, no elements": lambda: function(address, address, 0, *rest),
        "by name": lambda: redop.all_reduce(tensor, "avg"),
        "by ReduceOp": lambda: redop.all_reduce(tensor, dist.ReduceOp.AVG),
        "async": lambda: redop.all_reduce(tensor, "avg", async_op=True),
        "torch": lambda: dist.all_reduce(tensor, dist.ReduceOp.AVG),
        "torch async": lambda: dist.all_reduce(tensor, dist.ReduceOp.AVG, async_op=True),
    }
    rounds = [[microseconds(call) for call in calls.values()] for _ in range(15)]
    times = dict(zip(calls, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    # A call with no elements is all ctypes, near enough, and that counts against Python.
    in_c = times["bare ctypes"] - times["bare ctypes, no elements"]
    say(f"host us: C {in_c:.1f}; " + "; ".join(f"{way} {us:.1f}" for way, us in times.items()))
    expect(max(times["by name"], times["by ReduceOp"]) - in_c < 10, times)
