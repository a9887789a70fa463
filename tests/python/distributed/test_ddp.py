"""Every mode of DDP gives the correctly rounded mean, which stock bf16 averaging does not."""

import copy
import gc
import io
import weakref

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._composable import replicate
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import (
    fp16_compress_wrapper as in_f16,
)
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel.distributed import _MixedPrecision
from torch.utils.checkpoint import checkpoint

import redop
from ranks import (
    BF16,
    DEVICE,
    F32,
    RANK,
    SIZE,
    Given,
    Layers,
    delay_stream,
    everyones,
    expect,
    expect_equal,
    mean_of,
    needs_gpu,
    needs_pytorch,
    recorded_calls,
)
from wire_oracle import reduced

COUNT = 1000
SMALL_BUCKETS = {"bucket_cap_mb": 0.001}
pytestmark = pytest.mark.filterwarnings("ignore:.*(find_unused|create_graph|[Dd]eprecated)")


def layers(*dtypes):
    return Layers(Given(COUNT, dtype=dtype) for dtype in dtypes or [BF16] * 3)


def wrap(module, redop_options=None, **options):
    model = DistributedDataParallel(module, **SMALL_BUCKETS | options)
    redop.enable_ddp(model, **redop_options or {})
    return model


def data(module, step=0):
    """Every rank's gradient, for each layer."""
    return [
        everyones(each.numel(), each.dtype, 10 * step + index)
        for index, each in enumerate(module.parameters())
    ]


def backward(model, rows, **options):
    loss = model(*[None if each is None else each[RANK] for each in rows])
    if RANK == 1:  # The other ranks' calls then last, and whoever does not wait reads too early.
        delay_stream()
    loss.backward(**options)
    return [
        None if each.grad is None else each.grad.detach().clone() for each in model.parameters()
    ]


def expect_means(model, steps=3):
    """DDP has one bucket in the first step, and rebuilds its buckets in the second or third."""
    for step in range(steps):
        model.zero_grad()
        rows = data(model, step)
        expect_equal(backward(model, rows), list(map(mean_of, rows)))


def test_stock_averaging_is_not_exact():
    model = DistributedDataParallel(layers())
    rows = data(model)
    expect(not torch.equal(backward(model, rows)[0], mean_of(rows[0])))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gradient_as_bucket_view": True},
        {"static_graph": True},
        {"static_graph": True, "gradient_as_bucket_view": True},
        {"static_graph": True, "bucket_cap_mb_list": [0.001, 0.002]},
        {"find_unused_parameters": True},
        {"init_sync": False},
        pytest.param({"batched_grad_copy": True}, marks=needs_pytorch("2.16")),
        pytest.param({"lazy_bucket_allocation": True}, marks=needs_pytorch("2.16")),
    ],
    ids=str,
)
def test_options(options):
    expect_means(wrap(layers(BF16, F32, torch.float16, BF16, torch.float64), **options))


@pytest.mark.parametrize("bucket_view", [False, True])
def test_an_empty_last_bucket(bucket_view):
    count = 8 << 20 if DEVICE == "cuda" else 1 << 19
    module = Layers([Given(0, dtype=F32), Given(count, dtype=F32)])
    model = wrap(module, bucket_cap_mb=1, gradient_as_bucket_view=bucket_view)
    own = torch.tensor([[1.0], [3.0]] * 2, device=DEVICE)
    for _ in range(4):
        model.zero_grad()
        expect(backward(model, [own, own])[1].eq(2).all())
    assert model.reducer._get_zeros_like_grad_buckets()[-1].buffer().numel() == 0


@pytest.mark.parametrize("unused", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"find_unused_parameters": True},
        {"find_unused_parameters": True, "skip_all_reduce_unused_params": True},
        {"static_graph": True},
    ],
    ids=str,
)
def test_a_parameter_that_no_rank_uses(options, unused):
    model = wrap(layers(), **options)
    for step in range(3):
        model.zero_grad()
        rows = data(model, step)
        rows[unused] = None
        expect_equal(backward(model, rows), [None if r is None else mean_of(r) for r in rows])


def test_a_parameter_that_some_ranks_use():
    model = wrap(layers(), find_unused_parameters=True)
    rows = data(model)
    rows[1][0] = 0
    got = backward(model, [rows[0], rows[1] if RANK else None, rows[2]])
    expect_equal(got, list(map(mean_of, rows)))


@pytest.mark.parametrize("bucket_view", [False, True])
def test_no_sync(bucket_view):
    model = wrap(layers(), gradient_as_bucket_view=bucket_view)
    for _ in range(2):
        model.zero_grad()
        first, second = data(model, 0), data(model, 1)
        with model.no_sync():
            expect_equal(backward(model, first), [rows[RANK] for rows in first])
        sums = map(torch.add, first, second)
        expect_equal(backward(model, second), list(map(mean_of, sums)))


@pytest.mark.parametrize("by_all", [True, False])
def test_join(by_all):
    """Rank r has r batches. The context is used twice, as in a loop over epochs."""
    model = wrap(layers())
    join = model.join(divide_by_initial_world_size=by_all)
    for _ in range(2):
        got, means = [], []
        with join:
            for step in range(RANK):
                model.zero_grad()
                rows = data(model, step)
                got += backward(model, rows)
                divisor = SIZE if by_all else SIZE - 1 - step
                means += [(each[step + 1 :].float().sum(0) / divisor).to(BF16) for each in rows]
        expect_equal(got, means)


@pytest.mark.parametrize(("f32_output", "dtype"), [(True, F32), (False, BF16)])
def test_compression(f32_output, dtype):
    model = wrap(layers(F32), {"compress": BF16, "f32_output": f32_output})
    (rows,) = data(model)
    with recorded_calls() as calls:
        expect_equal(backward(model, [rows]), [mean_of(rows.to(BF16), dtype).float()])
    assert calls == [(BF16, dtype)]


def test_complex_gradients():
    model = wrap(layers(torch.complex64))
    rows = torch.view_as_complex(everyones(2 * COUNT, F32).view(SIZE, COUNT, 2))
    expect_equal(backward(model, [rows.conj()]), [rows.mean(0)])


@pytest.mark.parametrize("wire", ["exact", "int8"])
def test_sparse_gradients_are_exact(wire):
    class Table(nn.Embedding):
        def forward(self, index, gradient):
            return (super().forward(index) * gradient).sum()

    model = wrap(Table(50, 8, sparse=True, device=DEVICE, dtype=BF16), {"wire": wire})
    rows = everyones(160).view(SIZE, 20, 8)
    dense = rows.new_zeros(SIZE, 50, 8)
    for rank in range(SIZE):
        dense[rank, 3 * rank : 3 * rank + 20] = rows[rank]
    for _ in range(2):
        model.zero_grad()
        model(torch.arange(20, device=DEVICE) + 3 * RANK, rows[RANK]).backward()
        assert model.module.weight.grad.is_sparse
        expect_equal(model.module.weight.grad.to_dense(), mean_of(dense))


def test_channels_last_parameters():
    model = wrap(Layers([Given(4, 6, 4, 5)]).to(memory_format=torch.channels_last))
    rows = everyones(480).view(SIZE, 4, 6, 4, 5)
    expect_equal(backward(model, [rows]), [mean_of(rows)])


def test_create_graph():
    model = wrap(layers(BF16))  # DDP itself fails if two such gradients share a bucket.
    rows = [each.requires_grad_() for each in data(model)]
    expect_equal(backward(model, rows, create_graph=True), [mean_of(r.detach()) for r in rows])


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    class Checkpointed(Layers):
        def forward(self, *gradients):
            return sum(
                checkpoint(layer, gradient.requires_grad_(), use_reentrant=reentrant)
                for layer, gradient in zip(self, gradients, strict=True)
            )

    expect_means(wrap(Checkpointed(layers())))


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [saved_and_loaded, copy.deepcopy])
def test_a_copy_is_still_exact(duplicate):
    model = wrap(layers())
    expect_means(model, steps=1)
    if RANK == 0:  # Copying is not collective.
        duplicate(model)
    twin = duplicate(duplicate(model))
    expect_means(model, steps=1)
    del model
    expect_means(twin)
    assert type(twin) is DistributedDataParallel


def test_a_copy_keeps_its_options_and_takes_new_ones():
    twin = copy.deepcopy(wrap(layers(F32), {"compress": BF16}))
    (rows,) = data(twin)
    expect_equal(backward(twin, [rows]), [mean_of(rows.to(BF16), F32)])
    redop.enable_ddp(twin)
    expect_means(twin, steps=1)


def test_the_int8_wire_leaves_f64_exact_and_survives_a_copy():
    model = wrap(layers(BF16, F32, torch.float64), {"wire": "int8"})
    for step, each in enumerate([model, model, model, copy.deepcopy(model)]):
        each.zero_grad()
        rows = data(each, step)
        expect_equal(backward(each, rows), [reduced(rows[0]), reduced(rows[1]), mean_of(rows[2])])
    redop.enable_ddp(model)
    expect_means(model, steps=1)


@pytest.mark.parametrize(("f32_output", "dtype"), [(True, F32), (False, BF16)])
def test_int8_after_compression(f32_output, dtype):
    model = wrap(layers(F32), {"compress": BF16, "f32_output": f32_output, "wire": "int8"})
    (rows,) = data(model)
    expect_equal(backward(model, [rows]), [reduced(rows.to(BF16), dtype=dtype).float()])


def test_int8_divides_by_an_exact_count_of_the_ranks_that_have_data():
    model = wrap(layers(BF16), {"wire": "int8"})
    (rows,) = data(model)
    rows[0] = 0
    with model.join(divide_by_initial_world_size=False):
        got = backward(model, [rows]) if RANK else None
    expect_equal(got, [reduced(rows, SIZE - 1)] if RANK else None)


def test_int8_is_refused_where_it_would_do_nothing():
    with pytest.raises(TypeError, match=r"are torch\.float64; the int8 wire is for"):
        wrap(layers(torch.float64), {"wire": "int8"})
    with pytest.raises(ValueError, match="wire is 'int4'"):
        wrap(layers(), {"wire": "int4"})


def test_a_model_that_was_saved_without_a_wire_is_exact():
    saved = wrap(layers())
    make, (*options, _), state = saved.__reduce_ex__(2)
    model = make(*options)
    model.__setstate__(copy.deepcopy(state))
    expect_means(model, steps=1)


def test_the_module_is_saved_without_redop():
    file = io.BytesIO()
    torch.save(wrap(layers()).module, file)
    assert b"redop." not in file.getvalue()


def test_a_model_is_freed_at_once():
    model = wrap(layers())
    expect_means(model, steps=1)
    gc.disable()
    reference = weakref.ref(model)
    del model
    is_freed = reference() is None
    gc.enable()
    assert is_freed


@pytest.fixture
def compiler():
    from torch._dynamo import config
    from torch._inductor import config as inductor

    torch.compiler.reset()
    with (
        config.patch(optimize_ddp=config.optimize_ddp),
        inductor.patch(_fuse_ddp_communication=False, _fuse_ddp_bucket_size=25),
    ):
        yield config


@pytest.mark.parametrize("mode", ["ddp_optimizer", "no_optimization", "python_reducer"])
def test_compiled(compiler, mode):
    compiler.optimize_ddp = mode
    model = torch.compile(DistributedDataParallel(layers()), backend="aot_eager")
    redop.enable_ddp(model)
    expect_means(model)


@pytest.mark.parametrize("compress", [None, BF16])
def test_the_python_reducer(compiler, compress):
    compiler.optimize_ddp = "python_reducer"
    model = wrap(layers(F32), {"compress": compress} if compress else None)
    own = torch.tensor([[1.0], [3.0]] * 2, device=DEVICE)
    expect(backward(model, [own])[0].eq(2).all())


def test_the_python_reducer_under_compiled_autograd(compiler):
    compiler.optimize_ddp = "python_reducer"
    model = wrap(layers())
    whole_graph = torch.compile(backend="aot_eager", fullgraph=True)
    with torch._dynamo.compiled_autograd._enable(whole_graph):
        expect_means(model, steps=2)


def test_a_delayed_all_reduce():
    module = layers(F32, F32, F32)
    model = wrap(
        module,
        device_ids=[torch.cuda.current_device()] if DEVICE == "cuda" else None,
        delay_all_reduce_named_params=[(f"{n}.weight", module[n].weight) for n in (1, 2)],
        param_to_hook_all_reduce=module[0].weight,  # It gets its gradient last.
        bucket_cap_mb=1,
    )
    with recorded_calls() as calls:
        expect_means(model, steps=2)
    assert len(calls) == 4


@needs_gpu
def test_mixed_precision():
    precision = _MixedPrecision(param_dtype=BF16, reduce_dtype=BF16, buffer_dtype=BF16)
    model = wrap(layers(F32, F32), mixed_precision=precision)
    for step in range(3):
        model.zero_grad()
        rows = [each.to(BF16) for each in data(model, step)]
        got = backward(model, rows)
        if step:  # In its first step DDP fills one buffer and reduces another, with any hook.
            expect_equal(got, [mean_of(each).float() for each in rows])


@needs_gpu
def test_an_optimizer_in_the_backward_pass():
    from torch.distributed.optim import _apply_optimizer_in_backward

    module = layers()
    _apply_optimizer_in_backward(torch.optim.SGD, module.parameters(), {"lr": 1})
    model = wrap(module)
    for step in range(3):
        for each in module.parameters():
            each.detach().zero_()
        rows = data(model, step)
        backward(model, rows)
        expect_equal([-each.detach() for each in module.parameters()], list(map(mean_of, rows)))


@pytest.mark.parametrize("is_fused_first", [False, True])
def test_a_fused_optimizer(is_fused_first):
    model = DistributedDataParallel(layers(), **SMALL_BUCKETS)
    if is_fused_first:
        model._register_fused_optim(torch.optim.SGD, 1)
    redop.enable_ddp(model)
    if not is_fused_first:
        model._register_fused_optim(torch.optim.SGD, 1)
    for step in range(3):
        model.zero_grad()
        for each in model.parameters():
            each.detach().zero_()
        rows = data(model, step)
        backward(model, rows)
        expect_equal([-each.detach() for each in model.parameters()], list(map(mean_of, rows)))
    with pytest.raises(RuntimeError, match="one comm hook"):
        model._register_fused_optim(torch.optim.SGD, 1)


@pytest.mark.parametrize("has_run", [False, True])
def test_replicate(has_run):
    model = replicate(layers(), **SMALL_BUCKETS)
    if has_run:
        backward(model, data(model))
    redop.enable_ddp(model)
    expect_means(model)


def test_parts_that_are_replicated_before_they_are_made():
    model = layers(F32, F32).to("meta")
    for layer in model:
        replicate(layer)
    redop.enable_ddp(model, compress=BF16)
    model.to_empty(device=DEVICE)
    rows = data(model)
    expect_equal(backward(model, rows), [mean_of(each.to(BF16), F32) for each in rows])


@needs_gpu
def test_a_step_in_a_cuda_graph():
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        model = wrap(layers())
        expect_means(model, steps=11)  # DDP times its first ten steps, which a capture forbids.
        inputs = [rows[RANK].clone() for rows in data(model)]
    model.zero_grad()
    with torch.cuda.graph(graph, stream=side):
        model(*inputs).backward()
    for step in (1, 2):
        torch._foreach_copy_(inputs, [rows[RANK] for rows in data(model, step)])
        graph.replay()
        got = [each.grad for each in model.parameters()]
        expect_equal(got, list(map(mean_of, data(model, step))))


@needs_pytorch("2.16")
@pytest.mark.parametrize("static_graph", [False, True])
def test_manual_finalization(static_graph):
    model = wrap(layers(), static_graph=static_graph)
    model.require_manual_backward_finalization = True
    for step in range(3):
        model.zero_grad()
        rows = data(model, step)
        backward(model, rows)
        model.finalize_backward()
        expect_equal([each.grad for each in model.parameters()], list(map(mean_of, rows)))


def test_a_new_process_group():
    model = wrap(layers())
    expect_means(model, steps=2)
    pair, _ = dist.new_subgroups(2)
    model._update_process_group(pair)
    model.zero_grad()
    rows = data(model)
    first = RANK - RANK % 2
    expect_equal(backward(model, rows), [mean_of(each[first : first + 2]) for each in rows])


def test_the_hook_inside_another():
    model = DistributedDataParallel(layers(F32))
    model.register_comm_hook(None, in_f16(redop.ddp_hook))
    (rows,) = data(model)
    expect_equal(backward(model, [rows]), [mean_of(rows.half()).float()])
    with pytest.raises(RuntimeError, match=r"use redop\.ddp_hook"):
        wrap(layers()).register_comm_hook(None, fp16_compress_hook)


def test_under_a_dispatch_mode():
    from torch.utils.flop_counter import FlopCounterMode

    model = wrap(layers())
    with FlopCounterMode(display=False):
        expect_means(model, steps=2)
