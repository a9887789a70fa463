import tempfile

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy

import redop
import train
from gradients import (
    SMALL,
    exact_mean,
    flat_gradients,
    own_gradients,
    scaled_step,
    share_equal_in_f32,
    share_rounded_correctly,
)
from ranks import RANK, expect, say
from train_model import Size, new_batch, new_model, with_fsdp

pytestmark = pytest.mark.usefixtures("deterministic")


@pytest.fixture(scope="module")
def hybrid():
    return init_device_mesh("cuda", (2, 2), mesh_dim_names=("replicate", "shard"))


@pytest.fixture(params=["FSDP", "HSDP"])
def mesh(request):
    return request.getfixturevalue("hybrid") if request.param == "HSDP" else None


def backward(model, step=0):
    model(new_batch(SMALL, step)).backward()


def groups_of(mesh):
    return [None] if mesh is None else mesh.get_all_groups()


def test_gradients_are_the_correctly_rounded_mean(mesh):
    mean = exact_mean(own_gradients())
    for group in groups_of(mesh):
        redop.communicator(group).close()  # forgets its last path
    shares = {}
    for way in ("stock bf16", "redop"):
        model = with_fsdp(new_model(SMALL), way, mesh=mesh)
        backward(model)
        shares[way] = share_rounded_correctly(flat_gradients(model), mean)
    say(f"{'FSDP' if mesh is None else 'HSDP'}, correctly rounded: {shares}")
    expect(shares["redop"] >= 0.999, shares)
    assert all(redop.communicator(group).last_path != "none" for group in groups_of(mesh))
    assert all(type(each.grad.to_local()) is torch.Tensor for each in model.parameters())


@pytest.mark.parametrize("f32_output", [True, False])
def test_f32_parameters_get_f32_gradients_of_a_bf16_wire(f32_output):
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    model = with_fsdp(new_model(SMALL, torch.float32), "stock bf16", mp_policy=policy)
    redop.enable_fsdp(model, f32_output=f32_output)
    backward(model)
    measure = share_equal_in_f32 if f32_output else share_rounded_correctly
    share = measure(flat_gradients(model), exact_mean(own_gradients()))
    expect(share > 0.99, share)


def test_grad_scaler_on_an_f16_wire():
    policy = MixedPrecisionPolicy(param_dtype=torch.float16)
    model = with_fsdp(new_model(SMALL, torch.float32), "redop", mp_policy=policy)
    expect(scaled_step(model, overflows=RANK == 1) == (False, 512))
    expect(scaled_step(model, overflows=False) == (True, 1024))


def test_the_example():
    size = Size(width=512, layers=2, batch=2, length=32)
    results = {parallel: train.compare(parallel, size, rounds=2) for parallel in train.PARALLEL}
    for records in results.values():
        ours, stock = records["redop"], records["stock bf16"]
        expect(min(ours.exact) >= 0.999 and ours.errors[0] < stock.errors[0], records)
        expect(sum(ours.losses[-5:]) < sum(ours.losses[:5]), ours.losses)
    if RANK == 0:
        with tempfile.NamedTemporaryFile(suffix=".png") as picture:
            train.plot(results, picture.name)
            assert picture.read(4) == b"\x89PNG"
