"""What needs PyTorch but no GPU: folds of CPU tensors, and checks of arguments."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import redop
from redop._tensors import TYPES

ONES = torch.ones(2, 4)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_each_dtype_is_the_librarys(dtype):
    values = torch.tensor([[1.0, -3.0, 96.0], [2.0, 0.0, -32.0]], dtype=torch.float64)
    sources = (values if dtype.is_signed else values.abs()).to(dtype)
    expected = sources.to(torch.complex128).mean(0).real.contiguous()
    op = "max" if dtype == torch.bool else "avg"  # a mean shows a wrong sign, kind or width
    got = redop.fold(sources, op)
    assert got.dtype == dtype
    assert torch.equal(got.view(torch.uint8), expected.to(dtype).view(torch.uint8))


def test_reduce_ops():
    sources = torch.tensor([[6], [3]])
    results = {
        "SUM": 9,
        "AVG": 4,
        "PRODUCT": 18,
        "MIN": 3,
        "MAX": 6,
        "BAND": 2,
        "BOR": 7,
        "BXOR": 5,
    }
    for name, result in results.items():
        op = getattr(ReduceOp, name)
        assert redop.fold(sources, op).item() == redop.fold(sources, ReduceOp(op)).item() == result
    for factor in (0.5, 0.25, torch.tensor([2.0], dtype=torch.bfloat16)):
        assert redop.fold(sources.bfloat16(), dist._make_nccl_premul_sum(factor)) == 9 * factor


def test_pytorch_has_what_the_gpu_path_uses():
    """No other test runs the newest PyTorch's NCCL backend, since that takes a GPU."""
    options = dist.ProcessGroupNCCL.Options()
    assert callable(dist.ProcessGroupNCCL._comm_ptr)
    assert options._timeout.total_seconds() > 0
    assert options.config.unsafe_get_ptr()
    assert callable(torch.cuda.Stream.__enter__)


def test_outputs():
    sources = torch.tensor([[256.0], [1.0], [1.0], [0.5]], dtype=torch.bfloat16)
    assert redop.fold(sources, dtype=torch.float32).item() == 258.5
    first = sources[0]
    assert redop.fold(sources, out=first) is first
    assert first.item() == 258
    lowest = torch.tensor([[-128], [3]], dtype=torch.int8)
    assert redop.fold(lowest, "absmax", dtype=torch.uint8).item() == 128


def test_any_strides():
    sources = torch.arange(24.0).view(2, 3, 4).mT
    out = torch.empty(3, 8).t()[::2]
    assert redop.fold(sources, out=out) is out
    assert torch.equal(out, sources.sum(0))
    assert torch.equal(redop.fold([ONES[:1].expand(2, 4), ONES]), ONES * 2)
    with pytest.raises(ValueError, match="share memory"):
        redop.fold([ONES, ONES], out=ONES[:1].expand(2, 4))


def test_structs_lie_along_the_last_dimension():
    parts = torch.tensor([[[1.0, 2.0, 0.0]] * 2, [[1.0, 4.0, 0.0]] * 2])
    assert redop.fold(parts, "moments").tolist() == [[2, 3, 2]] * 2
    with pytest.raises(ValueError, match="last dimension of a source has 8"):
        redop.fold(parts.transpose(1, 2).contiguous(), "moments")


def test_an_op_with_an_argument_and_an_output_of_its_own():
    op = redop.Op.from_source("""
        typedef float args_t;
        typedef int32_t acc_t;
        typedef int32_t out_t;
        REDOP_FN acc_t prepare(T x, int rank, const args_t *limit) { return x > *limit; }
        REDOP_FN acc_t combine(acc_t a, acc_t b) { return a + b; }""")
    sources = torch.tensor([[1, 5], [3, 4]], dtype=torch.bfloat16)
    above = op.with_argument(torch.tensor(2.0))
    assert redop.fold(sources, above, dtype=torch.int32).tolist() == [1, 2]
    with pytest.raises(ValueError, match="results of 4 bytes; pass a dtype"):
        redop.fold(sources, above)
    with pytest.raises(TypeError, match=r"as from struct\.pack"):
        redop.fold(sources, op.with_argument(2), dtype=torch.int32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: redop.all_reduce([1.0]), TypeError, "must be a torch.Tensor"),
        (lambda: redop.all_reduce(ONES.to_sparse_csr()), ValueError, "to_dense"),
        (lambda: redop.all_reduce(ONES.to(torch.float8_e4m3fnuz)), TypeError, "convert to one of"),
        (lambda: redop.all_reduce(ONES, out=ONES.double()), TypeError, "must be torch.float32"),
        (lambda: redop.all_reduce(ONES, max), TypeError, "a name, a ReduceOp or a redop.Op"),
        (lambda: redop.all_reduce(ONES, ReduceOp.PREMUL_SUM), ValueError, "lacks a factor"),
        (lambda: redop.all_reduce(ONES, ReduceOp.BAND), redop.Error, "band"),
        (lambda: redop.communicator(), ValueError, "init_process_group"),
        (lambda: redop.fold([ONES, ONES.view(4, 2)]), ValueError, "one shape"),
        (lambda: redop.fold([ONES, ONES.int()]), TypeError, "convert them to one"),
        (lambda: redop.fold([ONES, ONES.to("meta")]), ValueError, "move it to cpu"),
        (lambda: redop.fold(ONES.to("meta")), ValueError, "the CPU or a CUDA device"),
        (lambda: redop.fold(ONES.int(), redop.Op("premulsum", ONES[0])), TypeError, "torch.int32"),
        (lambda: redop.scatter_reduce(ONES, ONES.long(), ONES), ValueError, "move it to a GPU"),
        (lambda: redop.enable_ddp(torch.nn.Linear(1, 1)), TypeError, "wrap it in Distributed"),
        (lambda: redop.enable_fsdp(torch.nn.Linear(1, 1)), TypeError, "apply fully_shard"),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
