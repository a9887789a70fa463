import pytest
import torch

import redop
from ranks import delay_stream, everyones, mean_of


def test_fold_on_the_current_stream_matches_the_cpu():
    rows = everyones(100_003)
    sources = torch.zeros_like(rows)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay_stream()
        assert torch.equal(redop.fold(sources.copy_(rows), "avg"), mean_of(rows))
    wide = redop.fold(list(rows), "avg", dtype=torch.float32)
    assert torch.equal(wide, mean_of(rows, torch.float32))
    assert torch.equal(wide.cpu(), redop.fold(rows.cpu(), "avg", dtype=torch.float32))


def test_a_zero_divisor_on_the_device_is_reported_once():
    redop.fold(everyones(8), redop.Op("sumpostdiv", torch.zeros(1, device="cuda")))
    with pytest.raises(redop.Error, match="zero"):
        redop.synchronize()
    redop.synchronize()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_scatter_sums_in_f32(dtype):
    src = everyones(750).view(1000, 3)
    index = torch.arange(1000, device="cuda") * 7 % 10
    expected = src.new_ones(11, 3, dtype=torch.float64).index_add_(0, index, src.double())
    dst = src.new_ones(11, 3, dtype=dtype)
    assert redop.scatter_reduce(dst, index, src) is dst
    assert torch.equal(dst, expected.to(dtype))


@pytest.mark.parametrize(
    ("dtype", "updates", "total"),
    [(torch.bfloat16, [256, 1, 1], 258), (torch.float32, [1e-40, 1e-40], 2e-40)],
)
def test_scatter_loses_no_update(dtype, updates, total):
    src = torch.tensor(updates, dtype=dtype).cuda()
    index = torch.zeros(len(src), device="cuda", dtype=torch.int64)
    got = redop.scatter_reduce(src.new_zeros(1), index, src)
    assert got.item() == pytest.approx(total, rel=1e-4, abs=0)


def test_the_fast_scatter_flushes_subnormals():
    dst = torch.full((1,), 256.0, device="cuda", dtype=torch.bfloat16)
    index = torch.zeros(1, device="cuda", dtype=torch.int64)
    tiny = torch.tensor([1e-40]).cuda()
    assert redop.scatter_reduce(tiny.new_zeros(1), index, tiny, fast=True).item() == 0
    assert redop.scatter_reduce(dst, index, dst.new_full((1,), 2), fast=True).item() == 258


def test_scatter_takes_any_strides():
    src = everyones(15, torch.float32).view(3, 20).t()
    index = (torch.arange(40, device="cuda") % 7)[::2]
    dst = src.new_ones(3, 7).t()
    expected = dst.index_add(0, index, src)
    assert torch.equal(redop.scatter_reduce(dst, index, src), expected)


def test_scatter_skips_and_reports_a_bad_index():
    dst = torch.zeros(3, device="cuda", dtype=torch.int16)
    index = torch.tensor([2, 3, 2], device="cuda", dtype=torch.int32)
    src = dst.new_tensor([6, 1, 3])
    with pytest.raises(TypeError, match=r"convert it to torch\.int32"):
        redop.scatter_reduce(dst, index.float(), src)
    with pytest.raises(ValueError, match="give it a row of dst"):
        redop.scatter_reduce(dst, index, src[:2])
    redop.scatter_reduce(dst, index, src, "bxor")
    with pytest.raises(redop.Error, match="index"):
        redop.synchronize()
    assert dst.tolist() == [0, 0, 5]
