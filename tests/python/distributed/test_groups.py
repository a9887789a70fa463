"""Several tensors in one call give what a call for each gives."""

import pytest
import torch

import redop
from ranks import BF16, F32, RANK, SIZE, everyones, expect, expect_equal, mean_of

KINDS = [(8, BF16), (0, BF16), (4000, F32), (24, BF16), (40_000, BF16)]


def rows_of(seed=0):
    return [everyones(count, dtype, seed + index) for index, (count, dtype) in enumerate(KINDS)]


def own(rows):
    return [each[RANK].clone() for each in rows]


@pytest.mark.parametrize("async_op", [False, True])
def test_all_reduce(async_op):
    rows = rows_of()
    tensors = own(rows)
    if RANK % 2:  # The ranks' layouts may differ.
        tensors[3] = tensors[3].repeat_interleave(2)[::2]
    if work := redop.all_reduce(tensors, "avg", async_op=async_op):
        work.wait()
        expect(list(map(id, work.result())) == list(map(id, tensors)))
    expect_equal(tensors, [mean_of(each) for each in rows])


def in_each_collective(tensors):
    wide = [torch.empty_like(each, dtype=F32) for each in tensors]
    shards = [each.new_empty(len(each) // SIZE) for each in tensors]
    at_root = [each.clone() for each in tensors]
    redop.all_reduce(tensors, "avg", out=wide)
    redop.reduce_scatter(shards, tensors, "avg")
    redop.reduce(at_root, op="avg", group_dst=1, async_op=True).wait()
    return wide + shards + at_root


@pytest.mark.parametrize("compiled", [False, True])
def test_each_collective(compiled):
    run = in_each_collective
    if compiled:
        run = torch.compile(run, fullgraph=True, backend="aot_eager")
    rows = rows_of(10)
    means = [mean_of(each) for each in rows]
    shards = [each.view(SIZE, len(each) // SIZE)[RANK] for each in means]
    wide = [mean_of(each, F32) for each in rows]
    expect_equal(run(own(rows)), wide + shards + (means if RANK == 1 else own(rows)))


def test_nothing_runs_if_one_tensor_is_refused():
    rows = rows_of()
    tensors = own(rows)
    with pytest.raises(TypeError, match="a tensor of the list"):
        redop.all_reduce([*tensors, 1.0])
    with pytest.raises(ValueError, match="lists of one length"):
        redop.all_reduce(tensors, out=tensors[1:])
    with pytest.raises(ValueError, match="lists of one length"):
        redop.all_reduce(tensors[0], out=tensors[:1])
    with pytest.raises(ValueError, match="empty"):
        redop.all_reduce([])
    expect_equal(tensors, own(rows))
