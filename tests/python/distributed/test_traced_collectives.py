"""Autograd and tracers see what a collective reads and writes."""

import pytest
import torch
import torch.distributed as dist
from torch.fx.experimental.proxy_tensor import make_fx

import redop
from ranks import F32, RANK, SIZE, everyones, expect_equal, mean_of
from wire_oracle import reduced


class Collectives(torch.nn.Module):
    def forward(self, x):
        x = x * 2
        shard, at_root = x.new_empty(len(x) // SIZE, dtype=F32), x.clone()
        redop.reduce_scatter(shard, x, dist.ReduceOp.AVG)
        redop.reduce(at_root, op=redop.Op("premulsum", 0.25), group_dst=1)
        redop.all_reduce(x, "avg", async_op=True).wait()
        return x * 2, shard, at_root


TRACERS = {
    "compile": lambda module, x: torch.compile(module, fullgraph=True, backend="aot_eager"),
    "make_fx": lambda module, x: make_fx(module)(x),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
}
if hasattr(torch.jit, "trace"):  # The newest releases have no TorchScript.
    TRACERS["jit.trace"] = lambda module, x: torch.jit.trace(module, x, check_trace=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_runs_on_new_data(tracer):
    traced = TRACERS[tracer](Collectives(), everyones(16)[RANK])
    rows = everyones(16, seed=1)
    mean, wide = mean_of(rows * 2), mean_of(rows * 2, F32)
    expected = [mean * 2, wide.chunk(SIZE)[RANK], mean if RANK == 1 else rows[RANK] * 2]
    expect_equal(list(traced(rows[RANK])), expected)


class OnInt8(torch.nn.Module):
    def forward(self, x):
        total, shard, uneven = x.clone(), x.new_empty(len(x) // SIZE), x.new_empty(10 * RANK + 5)
        redop.all_reduce([total], redop.Op("avg"), wire="int8")
        redop.reduce_scatter(shard, x, dist.ReduceOp.AVG, wire="int8")
        redop.reduce_scatter(uneven, x.split([5, 15, 25, 35]), "avg", wire="int8")
        return total, shard, uneven, redop.fold([x, x * 2], redop.Op("avg", wire="int8"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_keeps_the_int8_wire(tracer):
    traced = TRACERS[tracer](OnInt8(), everyones(80)[RANK])
    rows = everyones(80, seed=1)
    shares = [reduced(rows.split(sizes, 1)[RANK], scatters=True) for sizes in (20, [5, 15, 25, 35])]
    folded = reduced(torch.stack([rows[RANK], rows[RANK] * 2]))
    expect_equal(list(traced(rows[RANK])), [reduced(rows), *shares, folded])


def test_a_compiled_call_is_kept_where_its_result_is_unused():
    def step(x):
        total = x.clone()
        redop.all_reduce(total, "avg")
        return total if RANK == 0 else x + 1

    rows = everyones(16)
    got = torch.compile(step, fullgraph=True, backend="aot_eager")(rows[RANK])
    expect_equal(got, mean_of(rows) if RANK == 0 else rows[RANK] + 1)


@pytest.mark.parametrize("async_op", [False, True])
def test_autograd_refuses_a_tensor_that_was_overwritten(async_op):
    saved = everyones(4, F32)[RANK].requires_grad_().exp()
    if work := redop.all_reduce(saved, async_op=async_op):
        work.wait()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


@pytest.mark.filterwarnings("ignore:.*autograd kernel was not registered")
@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_pass_through_a_call_as_through_pytorchs(compiled):
    def loss(x, all_reduce):
        y = x * 3
        all_reduce(y)
        return y.square().sum()

    ours, stock = (everyones(4, F32)[RANK].requires_grad_() for _ in range(2))
    run = torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss
    run(ours, redop.all_reduce).backward()
    loss(stock, dist.all_reduce).backward()
    expect_equal(ours.grad, stock.grad)
