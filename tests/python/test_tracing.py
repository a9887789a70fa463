"""Autograd and tracers see what a fold or a scatter reads and writes."""

import io
import os
import struct

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import redop

DEVICE = os.environ["TEST_DEVICE"]
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="it needs a GPU")
pytestmark = pytest.mark.filterwarnings("ignore")


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"  # Inductor is slow to compile C++.
TRACERS = {
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx, before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "make_fx, symbolic": lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
    "compile": lambda function, x: torch.compile(function, fullgraph=True, backend=BACKEND),
    "export": lambda f, x: saved_and_loaded(torch.export.export(Calls(f), (x,))).module(),
}
if hasattr(torch.jit, "trace"):  # The newest releases have no TorchScript.
    TRACERS["jit.trace"] = torch.jit.trace
any_tracer = pytest.mark.parametrize("tracer", TRACERS)


def full(value, *shape, dtype=torch.float32):
    return torch.full(shape or (3,), value, dtype=dtype, device=DEVICE)


@any_tracer
def test_a_traced_fold(tracer):
    traced = TRACERS[tracer](lambda a: redop.fold([a, a]), full(1))
    assert traced(full(10)).tolist() == [20] * 3


def test_a_symbolic_trace():
    traced = torch.fx.symbolic_trace(lambda a: redop.fold([a, a]))
    assert traced(full(10)).tolist() == [20] * 3


@any_tracer
def test_traced_arguments_and_outputs(tracer):
    packed = redop.Op("premulsum", struct.pack("f", 0.5))
    each = redop.Op("premulsum", [1, -2.5])

    def function(a):
        out = a.new_empty(2, 3, dtype=torch.float32).t()
        redop.fold([a, a], each, out=out)
        by_tensor = redop.fold([a, a], redop.Op("premulsum", a[0, :1]), dtype=torch.float32)
        return out, by_tensor, redop.fold(a, packed), redop.fold(a, torch.distributed.ReduceOp.AVG)

    traced = TRACERS[tracer](function, full(1, 3, 2, dtype=torch.bfloat16))
    results = traced(full(10, 3, 2, dtype=torch.bfloat16))
    assert [each.unique().item() for each in results] == [-15, 200, 15, 10]


def test_the_operator_is_well_formed():
    from redop._tracing import encode

    sources = [full(1).requires_grad_(), full(2)]
    torch.library.opcheck(torch.ops.redop.fold, (sources, *encode("avg"), None, None))


def test_vmap():
    batch, shared = torch.arange(6.0, device=DEVICE).view(3, 2), full(1)
    got = torch.vmap(lambda column: redop.fold([column, shared]), in_dims=1)(batch)
    assert torch.equal(got, batch.t() + 1)


@pytest.mark.parametrize(("op", "slope"), [("sum", 2), ("avg", 2 / 4)])
def test_the_gradient_of_a_fold(op, slope):
    a, b = full(1, dtype=torch.bfloat16).requires_grad_(), full(2, dtype=torch.bfloat16)
    weights = torch.tensor([1.0, 2.0, 4.0], device=DEVICE)
    (redop.fold([a, b, a, b], op, dtype=torch.float32) * weights).sum().backward()
    assert torch.equal(a.grad, (weights * slope).bfloat16())


def test_a_fold_with_no_derivative_says_so():
    a = full(1).requires_grad_()
    loss = (redop.fold([a, a], "prod") + a).sum()
    with pytest.raises(NotImplementedError, match="only for sum and avg, not 'prod'"):
        loss.backward()


def write_by_fold(tensor):
    redop.fold([full(1), full(2)], out=tensor)


def write_by_scatter(tensor):
    redop.scatter_reduce(tensor, full(0, dtype=torch.int64), full(1))


@pytest.mark.parametrize("write", [write_by_fold, pytest.param(write_by_scatter, marks=needs_gpu)])
@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.no_grad])
def test_autograd_refuses_a_tensor_that_was_overwritten(write, grad_mode):
    saved = full(1).requires_grad_().exp()
    with grad_mode():
        write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


@needs_gpu
@any_tracer
def test_a_traced_scatter(tracer):
    def function(src):
        dst = torch.ones_like(src)
        redop.scatter_reduce(dst, torch.zeros_like(src, dtype=torch.int64), src)
        return dst * 2

    assert TRACERS[tracer](function, full(1))(full(10)).tolist() == [62, 2, 2]


@needs_gpu
def test_the_gradient_of_a_scatter():
    index = torch.tensor([2, 0, 2], device=DEVICE)
    gradients = []
    for scatter in (redop.scatter_reduce, lambda dst, *rest: dst.index_add_(0, *rest)):
        dst, src = full(1, 4, 2).requires_grad_(), full(3, 3, 2).requires_grad_()
        scatter(dst.clone(), index, src).square().sum().backward()
        gradients.append(torch.cat([dst.grad, src.grad]))
    assert torch.equal(*gradients)
