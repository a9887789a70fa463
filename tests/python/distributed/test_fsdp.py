"""Every mode of FSDP2 gives the correctly rounded mean, and sends bf16 where that is exact."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp._fully_shard._fsdp_collectives import DefaultReduceScatter
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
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

F16 = torch.float16
SHAPE = (27, 8)  # Its rows need padding.
MESHES = [(4,), (2, 2), (4, 1), (1, 4)]
any_mesh = pytest.mark.parametrize("shape", MESHES, ids=str)
# The parameters' type, which is also that of the gradients, and the type of the computation.
PRECISIONS = [(BF16, BF16), (F32, BF16), (F32, F16), (F32, F32)]
any_precision = pytest.mark.parametrize(("stored", "computed"), PRECISIONS, ids=str)


@functools.cache
def mesh_of(shape):
    names = ("replicate", "shard")[-len(shape) :]
    return init_device_mesh(DEVICE, shape, mesh_dim_names=names)


def layers(dtype=BF16):
    return Layers(Given(*SHAPE, dtype=dtype) for _ in range(3))


def shard(model, shape=(4,), computed=None, reduce_dtype=None, f32_output=True, **options):
    """Layer 0 is a parameter group, and the root's has the other two."""
    policy = MixedPrecisionPolicy(param_dtype=computed, reduce_dtype=reduce_dtype)
    for module in (model[0], model):
        fully_shard(module, mesh=mesh_of(shape), mp_policy=policy, **options)
    redop.enable_fsdp(model, f32_output=f32_output)
    return model


def data(dtype=BF16, step=0):
    """Every rank's gradient, for each layer."""
    return [everyones(216, dtype, 10 * step + layer).view(SIZE, *SHAPE) for layer in range(3)]


def backward(model, rows):
    loss = model(*[None if each is None else each[RANK] for each in rows])
    if RANK == 1:
        delay_stream()
    loss.backward()


def gradients(model):
    own = [each.grad for each in model.parameters()]
    return [None if each is None else each.to(DEVICE).full_tensor() for each in own]


def means(*microbatches, dtype=BF16, divisor=SIZE):
    totals = [
        sum(rows.double().sum(0) for rows in layer if rows is not None)
        for layer in zip(*microbatches, strict=True)
    ]
    return [(total / divisor).to(dtype) for total in totals]


def expect_means(model, computed=BF16, stored=BF16, steps=2):
    for step in range(steps):
        model.zero_grad()
        backward(model, data(computed, step))
        expect_equal(gradients(model), means(data(computed, step), dtype=stored))


def same_on_all(*values):
    return [torch.tensor(values, device=DEVICE).repeat(SIZE // len(values)).view(SIZE, 1, 1)] * 3


def test_stock_averaging_is_not_exact():
    model = fully_shard(layers(), mesh=mesh_of((4,)))
    backward(model, data())
    expect(not torch.equal(gradients(model)[0], means(data())[0]))


@any_mesh
@any_precision
def test_the_mean(shape, stored, computed):
    model = shard(layers(stored), shape, computed)
    expect_means(model, computed, stored)
    assert all(type(each.grad.to_local()) is torch.Tensor for each in model.parameters())


def test_a_mesh_with_one_shard():
    model = shard(layers(F32), (4, 1), BF16)
    backward(model, same_on_all(1, 1 + 2**-7))
    expect(all(each.eq(1 + 2**-8).all() for each in gradients(model)), gradients(model))


@pytest.mark.parametrize(
    ("shape", "stored", "options", "wire"),
    [
        ((4,), BF16, {}, [(BF16, BF16)]),
        ((4,), F32, {}, [(BF16, F32)]),
        ((4,), F32, {"reduce_dtype": F32}, [(BF16, F32)]),
        ((4,), F32, {"reduce_dtype": BF16}, [(BF16, F32)]),
        ((4,), F32, {"f32_output": False}, [(BF16, BF16)]),
        ((2, 2), BF16, {}, [(BF16, F32), (F32, F32)]),
        ((2, 2), F32, {"f32_output": False}, [(BF16, BF16), (BF16, BF16)]),
        ((4, 1), F32, {}, [(BF16, F32)]),
        ((1, 4), F32, {}, [(BF16, F32)]),
    ],
    ids=str,
)
def test_what_is_sent_and_received(shape, stored, options, wire):
    model = shard(layers(stored), shape, BF16, **options)
    with recorded_calls() as calls:
        backward(model, data())
    expect(calls == wire * 2, calls)


def on_int8(dtype, shape):
    """With one parameter, whose rows split evenly, FSDP's buffer is the gradient."""
    model = fully_shard(Layers([Given(20, 11, dtype=dtype)]), mesh=mesh_of(shape))
    redop.enable_fsdp(model, wire="int8")
    return model


@any_mesh
def test_int8_between_shards_and_between_replicas(shape):
    model, rows = on_int8(BF16, shape), everyones(220).view(SIZE, 20, 11)
    backward(model, [rows])
    shards = []
    for share in rows.chunk(shape[-1], 1):
        if shape[-1] > 1:
            replicas = share.split(shape[-1])
            share = torch.stack([reduced(each, dtype=F32, scatters=True) for each in replicas])
        shards.append(reduced(share, dtype=F32) if len(share) > 1 else share[0])
    expect_equal(gradients(model), [torch.cat(shards).to(BF16)])


def test_int8_leaves_f64_exact_and_is_refused_where_that_is_all():
    with pytest.raises(TypeError, match=r"are torch\.float64; the int8 wire is for"):
        on_int8(torch.float64, (4,))
    model = Layers([Given(20, 11, dtype=torch.float64), Given(20, 11)])
    for module in (model[0], model):
        fully_shard(module, mesh=mesh_of((4,)))
    redop.enable_fsdp(model, wire="int8")
    wide, narrow = (everyones(220, dtype).view(SIZE, 20, 11) for dtype in (torch.float64, BF16))
    backward(model, [wide, narrow])
    shards = [reduced(share, scatters=True) for share in narrow.chunk(SIZE, 1)]
    expect_equal(gradients(model), [mean_of(wide), torch.cat(shards)])


def test_results_in_the_type_that_was_sent():
    model = shard(layers(F32), computed=BF16, f32_output=False)
    backward(model, data())
    expect_equal(gradients(model), [each.float() for each in means(data())])


@pytest.mark.parametrize("reduce_dtype", [None, F32], ids=str)
def test_microbatches_lose_nothing(reduce_dtype):
    model = shard(layers(F32), computed=BF16, reduce_dtype=reduce_dtype)
    for step, value in enumerate([256.0, 1.0, 1.0, 1.0]):
        model.set_requires_gradient_sync(step == 3)
        backward(model, same_on_all(value))
    expect(all(each.eq(259).all() for each in gradients(model)), gradients(model))


@any_mesh
@pytest.mark.parametrize("stored", [BF16, F32], ids=str)
@pytest.mark.parametrize("switch", ["set_requires_gradient_sync", "set_requires_all_reduce"])
def test_accumulation(shape, stored, switch):
    if switch == "set_requires_all_reduce" and len(shape) == 1:
        stored = F32  # Each microbatch is then reduced, and added to the gradient in its type.
    model = shard(layers(stored), shape, BF16)
    microbatches = [data(step=step) for step in range(3)]
    for _ in range(2):
        model.zero_grad()
        for step, rows in enumerate(microbatches):
            getattr(model, switch)(step == 2)
            model.set_reshard_after_backward(step != 1)
            backward(model, rows)
        expect_equal(gradients(model), means(*microbatches, dtype=stored))


@pytest.mark.parametrize("stored", [BF16, F32], ids=str)
def test_f32_is_sent_only_after_accumulating(stored):
    model = shard(layers(stored), computed=BF16)
    with recorded_calls() as calls:
        for syncs in (True, False, True, True):
            model.set_requires_gradient_sync(syncs)
            backward(model, data())
    expect([sent for sent, _ in calls[::2]] == [BF16, F32, BF16], calls)


def test_a_policy_may_ask_for_bf16_throughout():
    model = shard(layers(F32), computed=BF16, reduce_dtype=BF16)
    with recorded_calls() as calls:
        for step in (0, 1):
            model.set_requires_gradient_sync(step == 1)
            backward(model, data(step=step))
    sums = list(map(torch.add, data(step=0), data(step=1)))
    expect_equal(gradients(model), means(sums, dtype=F32))
    expect(calls == [(BF16, F32)] * 2, calls)


@pytest.mark.parametrize("stored", [BF16, F32], ids=str)
def test_parameters_that_only_some_microbatches_use(stored):
    model = shard(layers(stored), computed=BF16)
    first, second = data(step=0), data(step=1)
    first[0] = first[2] = second[1] = None
    for step, rows in enumerate((first, second)):
        model.set_requires_gradient_sync(step == 1)
        backward(model, rows)
    expect_equal(gradients(model), means(first, second, dtype=stored))


@needs_pytorch("2.13")
@pytest.mark.parametrize("microbatches", [1, 2])
@pytest.mark.parametrize("stored", [BF16, F32], ids=str)
def test_a_parameter_that_only_some_ranks_use(stored, microbatches):
    model = shard(layers(stored), computed=BF16)
    model.set_reduce_scatter_unused_params(True)
    rows = data()
    rows[1][0] = 0
    for step in range(microbatches):
        model.set_requires_gradient_sync(step == microbatches - 1)
        backward(model, [rows[0], rows[1] if RANK else None, rows[2]])
    expect_equal(gradients(model), means(*[rows] * microbatches, dtype=stored))


@any_mesh
@pytest.mark.parametrize("computed", [BF16, F16], ids=str)
@pytest.mark.parametrize(
    ("factor", "only_sums"), [(8.0, False), (2.0, False), (8.0, True), (None, True)]
)
def test_divide_factors(shape, computed, factor, only_sums):
    model = shard(layers(computed), shape)
    for module in (model, model[0]):
        module.set_gradient_divide_factor(factor)
        module.set_force_sum_reduction_for_comms(only_sums)
    backward(model, data(computed))
    expect_equal(gradients(model), means(data(computed), dtype=computed, divisor=factor or SIZE))


def test_the_smallest_f16_gradients_survive():
    model = shard(layers(F32), computed=F16)
    backward(model, same_on_all(2.0**-24))
    expect(all(each.eq(2**-24).all() for each in gradients(model)), gradients(model))


@needs_pytorch("2.15")
@any_mesh
@pytest.mark.parametrize("reduce_dtype", [None, BF16], ids=str)
def test_bf16_parameters_with_f32_gradients(shape, reduce_dtype):
    model = layers()
    for layer in (model[0], model[1]):
        layer.weight.grad_dtype = F32
    shard(model, shape, reduce_dtype=reduce_dtype)
    with recorded_calls() as calls:
        backward(model, data())
    expect_equal(gradients(model), [*means(data(), dtype=F32)[:2], means(data())[2]])
    expect(calls[0] == (BF16, F32), calls)


@needs_pytorch("2.16")
def test_a_parameter_that_computes_in_f32_beside_others():
    model = layers(F32)
    wide = model[1].weight
    policy = MixedPrecisionPolicy(
        param_dtype=BF16,
        cast_forward_inputs=False,
        param_dtype_override_fn=lambda each: F32 if each is wide else None,
    )
    redop.enable_fsdp(fully_shard(model, mesh=mesh_of((4,)), mp_policy=policy))
    rows = [data()[0], data(F32)[1], data()[2]]
    backward(model, rows)
    expect_equal(gradients(model), means(rows, dtype=F32))


@pytest.mark.parametrize(
    "options",
    [
        {"reshard_after_forward": False},
        {"reshard_after_forward": 2},
        {"shard_placement_fn": lambda _: Shard(1)},
        {"offload_policy": CPUOffloadPolicy(pin_memory=False)},
        pytest.param({"offload_policy": CPUOffloadPolicy()}, marks=needs_gpu),
    ],
    ids=lambda options: next(iter(options)),
)
def test_options(options):
    expect_means(shard(layers(F32), computed=BF16, **options), stored=F32)


def test_frozen_and_ignored_parameters():
    model = layers()
    model[0].weight.requires_grad_(False)
    shard(model, ignored_params={model[1].weight})
    backward(model, data())
    got = [model[0].weight.grad, model[1].weight.grad, model[2].weight.grad.full_tensor()]
    expect_equal(got, [None, data()[1][RANK], means(data())[2]])


def test_modules_sharded_as_a_list():
    model = layers()
    fully_shard([model[0], model[1]], mesh=mesh_of((4,)))
    fully_shard(model[2], mesh=mesh_of((4,)))
    redop.enable_fsdp(fully_shard(model, mesh=mesh_of((4,))))
    expect_means(model)


def test_a_model_that_is_made_and_cast_afterwards():
    model = shard(layers(F32).to("meta")).to_empty(device=DEVICE).to(BF16)
    expect_means(model)


def test_enabling_twice_and_after_a_step():
    model = fully_shard(layers(), mesh=mesh_of((4,)))
    backward(model, data())
    redop.enable_fsdp(model)
    redop.enable_fsdp(model)
    expect_means(model)


def test_replicate():
    from torch.distributed._composable.replicate_with_fsdp import replicate

    model = replicate(layers(), mesh=mesh_of((4, 1))["replicate"])
    redop.enable_fsdp(model)
    expect_means(model)


@pytest.mark.parametrize("microbatches", [1, 2])
def test_with_tensor_parallelism(microbatches):
    mesh = mesh_of((2, 2))

    class Split(Given):
        def forward(self, gradient):
            columns = distribute_tensor(gradient, mesh["shard"], [Shard(1)], src_data_rank=None)
            return (self.weight * columns).sum().redistribute(placements=[Replicate()]).to_local()

    model = Split(*SHAPE)
    model.weight = torch.nn.Parameter(distribute_tensor(model.weight, mesh["shard"], [Shard(1)]))
    redop.enable_fsdp(fully_shard(model, mesh=mesh["replicate"]))
    rows = [data(step=step)[0][:2] for step in range(microbatches)]
    for step, each in enumerate(rows):
        model.set_requires_gradient_sync(step == microbatches - 1)
        model(each[RANK // 2]).backward()
    expect_equal(gradients(model), means(*[[each] for each in rows], divisor=2))


@needs_pytorch("2.16")
def test_parameters_on_meshes_of_their_own():
    from torch.distributed.fsdp._fully_shard._fsdp_common import (
        HSDPMeshInfo,
        ShardPlacementResult,
    )

    model = layers()
    apart = ShardPlacementResult(Shard(0), HSDPMeshInfo(mesh_of((2, 2)), 1, 0))
    special = model[1].weight
    expect_means(shard(model, shard_placement_fn=lambda each: apart if each is special else None))


@needs_pytorch("2.16")
def test_finalizing_by_hand():
    model = shard(layers(), (2, 2))
    model.set_manual_backward_finalization(True)
    model.set_requires_gradient_sync(False)
    for step in (0, 1):
        backward(model, data(step=step))
    model.set_requires_gradient_sync(True)
    model.finalize_backward()
    expect_equal(gradients(model), means(data(step=0), data(step=1)))


@needs_pytorch("2.16")
def test_a_group_of_its_own_for_the_reduce_scatter():
    model = shard(layers())
    model.set_separate_reduce_scatter_group()
    expect_means(model)


def test_memory_from_the_process_group():
    model = shard(layers())
    model.set_allocate_memory_from_process_group_for_comm(False)
    expect_means(model)


@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=str)
def test_an_all_reduce_hook(shape):
    model = shard(layers(), shape)
    for module in (model, model[0]):
        module.set_all_reduce_hook(lambda shard: shard.mul_(2))
    backward(model, data())
    expect_equal(gradients(model), means(data(), divisor=SIZE / 2))


def test_a_later_custom_reduce_scatter_is_used():
    class Own(DefaultReduceScatter):
        def __call__(self, output_tensor, **_):
            output_tensor.fill_(7)

    model = shard(layers())
    model[0].set_custom_reduce_scatter(Own())
    backward(model, data())
    expect_equal(gradients(model), [torch.full_like(data()[0][0], 7), *means(data())[1:]])


@needs_pytorch("2.16")
def test_a_custom_all_reduce_is_used():
    model = shard(layers(F32), (4, 1))
    for module in (model, model[0]):
        module.set_gradient_divide_factor(8.0)
        module.set_custom_all_reduce(lambda tensor, group, op: dist.all_reduce(tensor, op, group))
    backward(model, data(F32))
    expect_equal(gradients(model), means(data(F32), dtype=F32, divisor=8))


def test_activation_checkpointing():
    class Checkpointed(Layers):
        def forward(self, *rows):
            pairs = zip(self, rows, strict=True)
            return sum(checkpoint(layer, each, use_reentrant=False) for layer, each in pairs)

    expect_means(shard(Checkpointed(layers())))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("what", ["layers", "model"])
def test_compiled(what):
    torch.compiler.reset()
    model = layers(F32)
    for layer in model if what == "layers" else ():
        layer.compile(backend="aot_eager")
    shard(model, computed=BF16)
    run = torch.compile(model, backend="aot_eager") if what == "model" else model
    for step in (0, 1):
        model.set_requires_gradient_sync(step == 1)
        backward(run, data(step=step))
    expect_equal(gradients(model), means(data(step=0), data(step=1), dtype=F32))


def test_three_ranks():
    from torch.distributed.device_mesh import DeviceMesh

    three = dist.new_group([0, 1, 2])
    got = expected = None
    if RANK < 3:
        model = fully_shard(layers(), mesh=DeviceMesh.from_group(three, DEVICE))
        redop.enable_fsdp(model)
        backward(model, data())
        got, expected = gradients(model), [mean_of(rows[:3]) for rows in data()]
    expect_equal(got, expected)
