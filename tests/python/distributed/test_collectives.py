import functools
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import redop
from ranks import DEVICE, RANK, SIZE, everyones, expect, expect_equal, mean_of, meet, needs_gpu
from wire_oracle import reduced

both_ways = pytest.mark.parametrize("async_op", [False, True])
outputs = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)


def finish(work, async_op):
    assert work.wait() if async_op else work is None


@both_ways
@outputs
@pytest.mark.parametrize("count", [0, 1, 700_001])
def test_all_reduce_out_of_place(count, dtype, async_op):
    rows = everyones(count)
    out = rows.new_empty(count, dtype=dtype)
    finish(redop.all_reduce(rows[RANK], ReduceOp.AVG, async_op=async_op, out=out), async_op)
    expect_equal(out, mean_of(rows, dtype))
    expect_equal(rows, everyones(count))


@both_ways
def test_reduce(async_op):
    rows = everyones(1003)
    tensor = rows[RANK].clone()
    finish(redop.reduce(tensor, 2, "avg", async_op=async_op), async_op)
    expect_equal(tensor, mean_of(rows) if RANK == 2 else rows[RANK])
    out = torch.empty(1003 * (RANK == 1), device=DEVICE)
    finish(redop.reduce(rows[RANK], op="avg", async_op=async_op, group_dst=1, out=out), async_op)
    expect_equal(out, mean_of(rows, torch.float32)[: len(out)])


@both_ways
@outputs
@pytest.mark.parametrize("sizes", [None, [251] * 4, [1, 0, 1000, 3]], ids=str)
def test_reduce_scatter(sizes, dtype, async_op):
    rows = everyones(1004)
    expected = mean_of(rows, dtype).split(sizes or 251)[RANK]
    out = torch.empty_like(expected)
    shares = rows[RANK].split(sizes) if sizes else rows[RANK]
    finish(redop.reduce_scatter(out, shares, "avg", async_op=async_op), async_op)
    expect_equal(out, expected)


def test_reduce_scatter_in_place():
    rows = everyones(1004)
    tensor = rows[RANK].clone().view(SIZE, -1)
    redop.reduce_scatter(tensor[RANK], tensor, "avg")
    expect_equal(tensor[RANK], mean_of(rows).view(SIZE, -1)[RANK])


@pytest.mark.parametrize(
    ("op", "combine"),
    [
        (ReduceOp.BAND, torch.bitwise_and),
        (ReduceOp.BOR, torch.bitwise_or),
        (ReduceOp.BXOR, torch.bitwise_xor),
    ],
)
def test_bitwise_ops_on_int16(op, combine):
    rows = everyones(999, torch.float16).view(torch.int16)
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, op)
    expect_equal(tensor, functools.reduce(combine, rows))


@both_ways
@pytest.mark.parametrize("on_device", [False, True])
def test_bf16_premul_sum_with_a_factor_for_each_rank(on_device, async_op):
    rows = everyones(999)
    factors = rows.new_tensor([[0.5], [1], [-2], [0.25]])
    op = dist._make_nccl_premul_sum(factors[RANK] if on_device else float(factors[RANK]))
    tensor = rows[RANK].clone()
    finish(redop.all_reduce(tensor, op, async_op=async_op), async_op)
    expect_equal(tensor, (rows.double() * factors).sum(0).bfloat16())


def test_a_struct_op_from_source_sees_ranks_in_order():
    op = redop.Op.from_source("""
        typedef struct { T first, last; } in_t;
        REDOP_FN in_t combine(in_t a, in_t b) { a.last = b.last; return a; }""")
    rows = everyones(200, torch.float32).view(SIZE, 100, 2)
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, op)
    expect_equal(tensor, torch.stack([rows[0, :, 0], rows[-1, :, 1]], 1))


LAYOUTS = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
    "with gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "negated": lambda x: torch._neg_view(-x),
    "by rank": lambda x: x.mT.contiguous().mT if RANK % 2 else x.clone(),
}


@both_ways
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout, async_op):
    rows, lay_out = everyones(480).view(SIZE, 4, 6, 4, 5), LAYOUTS[layout]
    tensor, shard = lay_out(rows[RANK]), lay_out(torch.zeros_like(rows[RANK, :1]))
    strides = tensor.stride()
    finish(redop.reduce_scatter(shard, tensor, "avg", async_op=async_op), async_op)
    finish(redop.all_reduce(tensor, "avg", async_op=async_op), async_op)
    expect_equal([tensor, shard[0]], [mean_of(rows), mean_of(rows)[RANK]])
    assert tensor.stride() == strides


def test_channels_last_gives_stocks_sum():
    rows = everyones(120, torch.float32).view(SIZE, 2, 3, 4, 5)
    ours, stock = (rows[RANK].contiguous(memory_format=torch.channels_last) for _ in range(2))
    redop.all_reduce(ours)
    dist.all_reduce(stock)
    expect_equal(ours, stock)


def test_a_conjugate_view():
    rows = torch.view_as_complex(everyones(20, torch.float32).view(SIZE, 10, 2))
    tensor = rows[RANK].clone().conj()
    redop.all_reduce(tensor)
    expect_equal(tensor.resolve_conj(), rows.sum(0).conj().resolve_conj())


@pytest.mark.parametrize("sizes", [None, [5, 1, 0, 14]], ids=str)
def test_an_output_at_the_start_of_its_input(sizes):
    rows = everyones(20)
    expected = mean_of(rows).split(sizes or 5)[RANK]
    tensor = rows[RANK].clone()
    redop.reduce_scatter(tensor[: len(expected)], tensor.split(sizes) if sizes else tensor, "avg")
    expect_equal(tensor[: len(expected)], expected)


@pytest.mark.parametrize("sparse_dims", [1, 2])
def test_a_sparse_tensor(sparse_dims):
    rows = everyones(60).view(SIZE, 20, 3)
    rows[everyones(20, seed=1) < 0.5] = 0
    rows[0] = 0
    tensor = rows[RANK].to_sparse(sparse_dims)
    redop.all_reduce(tensor, "avg")
    expect_equal(tensor.to_dense(), mean_of(rows))


@both_ways
def test_tensors_of_inference_mode_and_parameters(async_op):
    rows = everyones(12).view(SIZE, 3, 4)
    parameter = torch.nn.Parameter(rows[RANK].clone().t())
    finish(redop.all_reduce(parameter, "avg", async_op=async_op), async_op)
    with torch.inference_mode():
        tensor = rows[RANK].clone().t()
        finish(redop.all_reduce(tensor, "avg", async_op=async_op), async_op)
    expect_equal([tensor, parameter.detach()], [mean_of(rows).t()] * 2)


def test_an_asynchronous_call_does_not_wait_for_the_others():
    rows = everyones(8)
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor.clone(), "avg")
    if RANK == 0:
        meet()
    work = redop.all_reduce(tensor, "avg", async_op=True)
    was_running = RANK == 0 or not work.is_completed()
    if RANK != 0:
        meet()
    expect_equal(work.get_future().wait(), [mean_of(rows)])
    expect(was_running)


def test_a_callback_over_gloo_may_wait_for_a_call_of_its_own():
    def reduce_again(first):
        (tensor,) = first.value()
        redop.all_reduce(tensor, async_op=True).wait(timedelta(seconds=20))
        return tensor

    tensor = torch.ones(8, device="cpu")
    redop.all_reduce(tensor.clone())
    if RANK == 0:  # The others' callbacks are then in place before their call ends.
        meet()
    done = redop.all_reduce(tensor, async_op=True).get_future().then(reduce_again)
    if RANK != 0:
        meet()
    expect_equal(done.wait(), torch.full_like(tensor, SIZE * SIZE))


def test_a_default_device_changes_nothing():
    rows = everyones(8)
    tensor = rows[RANK].clone()
    with torch.device("meta"):
        redop.all_reduce(tensor[::2], "avg")
    expect_equal(tensor[::2], mean_of(rows)[::2])


@needs_gpu
def test_gloo_gives_the_bits_of_nccl():
    tensor = torch.randn(1001, generator=torch.Generator().manual_seed(RANK)).bfloat16()
    gloo = dist.new_group(backend="gloo")
    by_nccl, by_gloo = tensor.cuda(), tensor.cuda()
    redop.all_reduce(by_nccl, "avg")
    redop.all_reduce(by_gloo, "avg", gloo, async_op=True).wait()
    redop.all_reduce(tensor, "avg")
    expect_equal([by_gloo, tensor.cuda()], [by_nccl, by_nccl])
    assert redop.communicator(gloo, "cuda").last_path == "gloo"


def test_refusals_leave_everything_usable():
    from torch.distributed.tensor import DTensor, init_device_mesh

    tensor = torch.ones(6, device=DEVICE)
    wrapped = DTensor.from_local(tensor, init_device_mesh(DEVICE, (SIZE,)))
    refusals = [
        (lambda: redop.all_reduce(wrapped), TypeError, "to_local"),
        (lambda: redop.all_reduce(tensor, group="world"), TypeError, "must be a ProcessGroup"),
        (lambda: redop.all_reduce(tensor, out=tensor.to("meta")), ValueError, "move it to"),
        (lambda: redop.all_reduce(tensor[:1].expand(5)), ValueError, "share memory"),
        (lambda: redop.all_reduce(tensor, out=tensor[1:]), ValueError, "has 5 values; give it 6"),
        (lambda: redop.all_reduce(tensor.to("meta")), ValueError, "this rank's GPU"),
        (lambda: redop.reduce(tensor), ValueError, "one of dst and group_dst"),
        (lambda: redop.reduce(tensor, group_dst=2**32), ValueError, "ranks are 0 to 3"),
        (lambda: redop.reduce_scatter(tensor[:1], tensor), ValueError, "pad it"),
        (lambda: redop.reduce_scatter(tensor[:2], tensor[2:]), ValueError, "give it 1"),
        (lambda: redop.reduce_scatter(tensor, [tensor]), ValueError, "a list of 4"),
    ]
    for call, error, message in refusals:
        with pytest.raises(error, match=message):
            call()
    redop.all_reduce(tensor)
    expect_equal(tensor, torch.full_like(tensor, SIZE))


def heavy_tailed(count, dtype=torch.bfloat16):
    """Neighbouring blocks have other steps, so that a block in the wrong place shows."""
    return (everyones(count, torch.float32) ** 5 / 64).to(dtype)


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "count", "async_op"),
    [
        (torch.bfloat16, torch.bfloat16, 0, False),
        (torch.bfloat16, torch.bfloat16, 33, True),
        (torch.bfloat16, torch.bfloat16, 200_003, False),
        (torch.bfloat16, torch.float32, 1003, True),
        (torch.float16, torch.float16, 1003, False),
        (torch.float32, torch.float32, 1003, False),
    ],
    ids=str,
)
def test_int8_all_reduce_reduce_and_fold(dtype, out_dtype, count, async_op):
    rows = heavy_tailed(count, dtype)
    expected = reduced(rows, dtype=out_dtype)
    out, at_root = torch.empty_like(expected), torch.zeros_like(expected)
    options = {"op": ReduceOp.AVG, "async_op": async_op, "wire": "int8"}
    finish(redop.all_reduce(rows[RANK], out=out, **options), async_op)
    finish(redop.reduce(rows[RANK], 2, out=at_root, **options), async_op)
    folded = redop.fold(rows, "avg", dtype=out_dtype, wire="int8")
    expect_equal([out, at_root, folded], [expected, expected * (RANK == 2), expected])
    expect(not count or not torch.equal(out, mean_of(rows, out_dtype)))


@both_ways
@pytest.mark.parametrize("sizes", [None, [251] * 4, [1, 0, 1000, 3]], ids=str)
def test_int8_reduce_scatter(sizes, async_op):
    rows = heavy_tailed(1004)
    expected = reduced(rows.split(sizes or 251, 1)[RANK], scatters=True)
    out = torch.empty_like(expected)
    shares = rows[RANK].split(sizes) if sizes else rows[RANK]
    finish(redop.reduce_scatter(out, shares, "avg", async_op=async_op, wire="int8"), async_op)
    expect_equal(out, expected)


@both_ways
def test_int8_lists_count_blocks_in_each_tensor(async_op):
    everything = [heavy_tailed(count) for count in (44, 1000, 4)]
    tensors = [rows[RANK].clone() for rows in everything]
    shards = [each.new_empty(len(each) // SIZE) for each in tensors]
    finish(redop.reduce_scatter(shards, tensors, "avg", async_op=async_op, wire="int8"), async_op)
    finish(redop.all_reduce(tensors, redop.Op("avg", wire="int8"), async_op=async_op), async_op)
    expect_equal(tensors, list(map(reduced, everything)))
    expect_equal(shards, [reduced(r.chunk(SIZE, 1)[RANK], scatters=True) for r in everything])


def test_int8_with_a_factor_for_each_rank():
    rows, factors = heavy_tailed(999), [0.3, 1, -2, 0.25]
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, redop.Op("premulsum", factors[RANK]), wire="int8")
    expect_equal(tensor, reduced(rows, 1, factors=factors))


def test_int8_shows_an_infinity_and_keeps_zeros():
    rows = heavy_tailed(128)
    rows[1, 40], rows[:, 64:100] = torch.inf, 0
    tensor = rows[RANK].clone()
    redop.all_reduce(tensor, "avg", wire="int8")
    expect_equal(tensor.nan_to_num(7), reduced(rows).nan_to_num(7))
    expect(tensor[32:64].isnan().all() and not tensor[64:100].any())


def test_int8_under_vmap_counts_blocks_in_each_sample():
    batch = heavy_tailed(3 * 40).view(SIZE, 3, 40)
    got = torch.vmap(lambda rows: redop.fold(rows, "avg", wire="int8"), 1)(batch)
    expect_equal(list(got), list(map(reduced, batch.unbind(1))))


@pytest.mark.parametrize(
    ("name", "values", "group"),
    [("REDOP_NODE_ID", "aabb", 2), ("REDOP_NODE_ID", "aaab", 1), ("REDOP_WIRE_GROUP", "4444", 4)],
)
def test_int8_over_gloo_has_the_group_size_of_gpus(monkeypatch, name, values, group):
    monkeypatch.setenv(name, values[RANK])
    gloo, rows = dist.new_group(backend="gloo"), heavy_tailed(1004).cpu()
    tensor, shard = rows[RANK].clone(), rows.new_empty(251)
    redop.reduce_scatter(shard, tensor, "avg", gloo, wire="int8")
    redop.all_reduce(tensor, "avg", gloo, wire="int8")
    expect_equal(tensor, reduced(rows, group=group))
    expect_equal(shard, reduced(rows.chunk(SIZE, 1)[RANK], group=group, scatters=True))


def test_int8_over_gloo_on_only_some_ranks():
    gloo = dist.new_group(backend="gloo")
    with pytest.raises(redop.Error, match="rank 0 and rank 3 differ in their wire"):
        redop.all_reduce(torch.ones(8), group=gloo, wire="int8" if RANK == 3 else "exact")
    redop.communicator(gloo).close()  # Until then, redop.synchronize would raise its failure.


def test_int8_refusals():
    tensor = torch.ones(8, device=DEVICE)
    refusals = [
        (lambda: redop.all_reduce(tensor, "max", wire="int8"), redop.Error, '"max" has no int8'),
        (lambda: redop.all_reduce([tensor, tensor.double()], wire="int8"), redop.Error, "f64 has"),
        (lambda: redop.fold([tensor.int()], wire="int8"), redop.Error, "i32 has no int8"),
        (lambda: redop.reduce(tensor, 0, wire="fp8"), ValueError, "'fp8'; use 'exact' or 'int8'"),
        (lambda: redop.reduce_scatter(tensor[:2], tensor, wire=None), ValueError, "wire is None"),
    ]
    for call, error, message in refusals:
        with pytest.raises(error, match=message):
            call()
    redop.all_reduce(tensor)
    expect_equal(tensor, torch.full_like(tensor, SIZE))
