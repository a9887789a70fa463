"""Exact totals, clipping and microbatches have the same bits however the ranks share the work."""

import copy
import math
from fractions import Fraction

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.fx.experimental.proxy_tensor import make_fx

import redop
from ranks import BF16, DEVICE, F32, RANK, SIZE, Given, Layers, expect, expect_equal

F64 = torch.float64


def wide(*shape, dtype=F32, seed=0):
    """The same values on every rank, of many exponents, so that the order of a sum shows."""
    generator = torch.Generator().manual_seed(seed)
    scales = torch.randint(-12, 6, shape, generator=generator)
    return torch.randn(shape, generator=generator, dtype=F64).ldexp(scales).to(DEVICE, dtype)


def fractions(tensors):
    return [Fraction(value) for tensor in tensors for value in tensor.flatten().tolist()]


def with_gradients(gradients):
    parameters = [nn.Parameter(torch.zeros_like(gradient)) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return parameters


@pytest.fixture(scope="module")
def mesh():
    return init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("replicate", "shard"))


def test_sum_all_of_uneven_shares_is_exact():
    dtypes = (torch.float16, BF16, F32, F64)
    xs = [wide(40, 3, dtype=dtype, seed=1) for dtype in dtypes]
    ys = [wide(3, 40, dtype=dtype, seed=2).T for dtype in dtypes]
    own = slice(*(0, 7, 7, 29, 40)[RANK : RANK + 2])
    own_xs, own_ys = [x[own] for x in xs], [y[own] for y in ys]
    pairs = list(zip(fractions(xs), fractions(ys), strict=True))
    got = [
        redop.sum_all(own_xs),
        redop.sum_all(iter(own_xs), times=own_ys, divisor=7),
        redop.sum_all(own_ys, times=own_ys),
        redop.sum_all(own_xs[3], local=True),
    ]
    exact = [
        sum(x for x, _ in pairs),
        sum(x * y for x, y in pairs) / 7,
        sum(y * y for _, y in pairs),
        sum(fractions(own_xs[3:])),
    ]
    expect_equal(got, [torch.tensor(float(each), dtype=F64, device=DEVICE) for each in exact])


def test_tracers_see_sum_all():
    def mean_square(x):
        return redop.sum_all(x, times=x, divisor=SIZE * 9)

    x = wide(9, seed=RANK)
    traced = make_fx(mean_square)(torch.zeros_like(x))
    compiled = torch.compile(mean_square, fullgraph=True, backend="aot_eager")
    expect_equal([traced(x), compiled(x)], [mean_square(x)] * 2)


def test_bad_arguments_are_refused_before_any_call(mesh):
    x = wide(4)
    partial = DTensor.from_local(x, mesh, [Partial(), Shard(0)])
    unsummed = nn.Parameter(DTensor.from_local(x, mesh, [Replicate(), Shard(0)]))
    unsummed.grad = partial
    for error, words, call in [
        (TypeError, "torch.int32", lambda: redop.sum_all(x.int())),
        (TypeError, "not float", lambda: redop.sum_all([1.0])),
        (TypeError, "to_local", lambda: redop.sum_all(partial)),
        (ValueError, "no tensors", lambda: redop.sum_all([])),
        (ValueError, "times has 0", lambda: redop.sum_all(x, times=[])),
        (ValueError, "make them alike", lambda: redop.sum_all(x, times=x[1:])),
        (ValueError, "divisor is 0", lambda: redop.sum_all(x, divisor=0)),
        (ValueError, "takes no group", lambda: redop.sum_all(x, dist.group.WORLD, local=True)),
        (ValueError, "norm_type is 3", lambda: redop.clip_grad_norm_(x, 1, 3)),
        (ValueError, "still to be summed", lambda: redop.clip_grad_norm_(unsummed, 1)),
        (TypeError, "torch.float64", lambda: redop.GradientTree(with_gradients([x.double()]))),
        (ValueError, "tree is empty", lambda: redop.GradientTree(with_gradients([x])).take()),
    ]:
        with pytest.raises(error, match=words):
            call()
    expect(redop.sum_all(torch.ones(RANK, device=DEVICE)).item() == 6)


@pytest.mark.parametrize("norm_type", [1, 2, "inf"])
def test_clipping_plain_gradients_is_pytorchs_with_an_exact_norm(norm_type):
    gradients = [wide(50, 3, dtype=F64), wide(7, dtype=F64, seed=1), wide(1, dtype=F64, seed=2)]
    magnitudes = list(map(abs, fractions(gradients)))
    squares = sum(each * each for each in magnitudes)
    exact = {1: sum(magnitudes), 2: math.sqrt(squares), "inf": max(magnitudes)}[norm_type]
    for max_norm, foreach in [(0.5, None), (0.5, False), (1e9, None)]:
        ours, stock = with_gradients(gradients), with_gradients(gradients)
        unused = nn.Parameter(wide(2))
        norm = redop.clip_grad_norm_([*ours, unused], max_norm, norm_type, foreach=foreach)
        nn.utils.clip_grad_norm_(stock, max_norm, norm_type)
        assert norm.item() == float(exact)
        torch.testing.assert_close(
            [p.grad for p in ours], [p.grad for p in stock], rtol=1e-14, atol=0
        )


def test_clipping_takes_odd_gradients():
    sparse = torch.sparse_coo_tensor(
        [[1, 1]], [1.0, 11.0], (3,), device=DEVICE, check_invariants=True
    )
    parameters = with_gradients([torch.tensor([3 + 4j], device=DEVICE), sparse.to_dense()])
    parameters[1].grad = sparse
    assert redop.clip_grad_norm_(parameters, 1.3).item() == 13
    torch.testing.assert_close(parameters[0].grad.item(), 0.3 + 0.4j, rtol=1e-6, atol=0)
    torch.testing.assert_close(sparse.to_dense()[1].item(), 1.2, rtol=1e-6, atol=0)
    assert redop.clip_grad_norm_([], 1).item() == 0
    (broken,) = with_gradients([torch.tensor([1, math.inf], device=DEVICE)])
    with pytest.raises(RuntimeError, match="non-finite"):
        redop.clip_grad_norm_(broken, 1, error_if_nonfinite=True)
    assert broken.grad[0] == 1
    with pytest.warns(UserWarning, match="empty generator"):
        redop.clip_grad_norm_(nn.Tanh().parameters(), 1)


@pytest.mark.parametrize("foreach", [None, False])
def test_clipping_f16_takes_a_norm_and_a_scale_beyond_its_range(foreach):
    large = torch.full((4,), 2.0**15, dtype=torch.float16, device=DEVICE)
    parameters = with_gradients([large[:2], large[2], large[3:]])
    parameters[2].grad = parameters[2].grad.to_sparse()
    assert redop.clip_grad_norm_(parameters, 2**-10, foreach=foreach).item() == 2**16
    assert fractions(p.grad.to_dense() for p in parameters) == [2**-11] * 4


@pytest.mark.parametrize("dtype", [BF16, F64])
def test_clipping_has_the_same_bits_however_the_gradients_are_sharded(mesh, dtype):
    gradients = [wide(*shape, dtype=dtype, seed=len(shape)) for shape in [(37, 5), (3,), (2, 3, 4)]]
    model = Layers([Given(*gradient.shape, dtype=dtype) for gradient in gradients])
    for norm_type in (2, math.inf):
        plain = with_gradients(gradients)
        expected = [redop.clip_grad_norm_(plain, 0.3, norm_type), *(p.grad for p in plain)]
        for layout in (None, mesh, mesh["shard"]):  # Four shards; HSDP; two shards, twice over.
            sharded = copy.deepcopy(model)
            fully_shard(sharded[0], mesh=layout or init_device_mesh(DEVICE, (SIZE,)))
            fully_shard(sharded[1], mesh=mesh["replicate"])  # The last layer stays whole.
            redop.enable_fsdp(sharded)
            for layer, gradient in zip(sharded, gradients, strict=True):
                layer(gradient).backward()
            norm = redop.clip_grad_norm_(sharded.parameters(), 0.3, norm_type)
            got = [getattr(p.grad, "full_tensor", p.grad.clone)() for p in sharded.parameters()]
            expect_equal([norm, *got], expected)

        stage = with_gradients(gradients[RANK : RANK + 1])
        norm = redop.clip_grad_norm_(stage, 0.3, norm_type, group=dist.group.WORLD)
        got = [norm.to(DEVICE), *(p.grad for p in stage)]  # The last stage has no gradients.
        expect_equal(got, [expected[0], *expected[RANK + 1 :][:1]])


def test_a_shard_without_a_gradient_counts_as_zeros(mesh):
    shards = [
        DTensor.from_local(torch.full((2,), value, device=DEVICE), mesh[name], [Shard(0)])
        for name, value in [("shard", 3.0), ("replicate", 2.0)]
    ]
    parameters = with_gradients(shards)
    if mesh.get_local_rank("shard") == 0:
        parameters[0].grad = None
    expect(redop.clip_grad_norm_(parameters, 1, 1).item() == 2 * 3 + 4 * 2)


def test_clipping_refuses_a_gradient_of_other_ranks():
    pair = DeviceMesh(DEVICE, [0, 1])
    (parameter,) = with_gradients([distribute_tensor(torch.ones(4, device=DEVICE), pair)])
    if RANK >= 2:
        with pytest.raises(ValueError, match="not in its mesh"):
            redop.clip_grad_norm_(parameter, 1)
        parameter.grad = None
    expect(redop.clip_grad_norm_(parameter, 1).item() == (2 if RANK < 2 else 0))


@pytest.mark.parametrize("count", [8, 7, 5])
def test_a_gradient_tree_gives_the_fold_of_all_microbatches(mesh, count):
    microbatches = [[wide(5, 7, seed=i), wide(9, dtype=BF16, seed=i)] for i in range(count)]
    microbatches[3][1].zero_()
    mean = redop.Op("sumpostdiv", count)
    expected = [redop.fold(each, mean) for each in zip(*microbatches, strict=True)]
    parameters = with_gradients(microbatches[0])
    tree = redop.GradientTree(parameters)
    for group in (mesh.get_group("shard"), dist.group.WORLD):
        share = 8 // group.size()
        for parameter in parameters:
            parameter.grad = None
        for gradients in microbatches[group.rank() * share :][:share]:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient.clone() if gradient.any() else None
            tree.add()
        tree.all_reduce(count, group)
        expect_equal([parameter.grad for parameter in parameters], expected)


def test_a_gradient_tree_loses_no_gradient():
    (tied,) = with_gradients([wide(3)])
    tree = redop.GradientTree([tied, tied])
    tree.add()
    tied.grad = wide(3)
    with pytest.raises(ValueError, match="has not taken"):
        tree.all_reduce()
    tree.add()
    tree.all_reduce(2 * SIZE)
    expect_equal(tied.grad, wide(3))
