import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import redop
from gradients import (
    SMALL,
    exact_mean,
    flat_gradients,
    own_gradients,
    scaled_step,
    share_rounded_correctly,
)
from ranks import RANK, expect, say
from train_model import Size, Trainer, new_batch, new_model, with_ddp

pytestmark = pytest.mark.usefixtures("deterministic")


def gradients_of(model, step=0):
    model.zero_grad()
    model(new_batch(SMALL, step)).backward()
    return flat_gradients(model)


@pytest.mark.parametrize("bucket_view", [False, True])
def test_gradients_are_the_correctly_rounded_mean(bucket_view):
    mean = exact_mean(own_gradients())
    redop.communicator().close()  # It forgets its last path.
    shares = {}
    for way in ("stock bf16", "redop"):
        options = {"bucket_cap_mb": 0.1, "gradient_as_bucket_view": bucket_view}
        model = with_ddp(new_model(SMALL), way, **options)
        # DDP rebuilds its buckets after the first pass.
        shares[way] = min(share_rounded_correctly(gradients_of(model), mean) for _ in range(2))
    say(f"DDP, correctly rounded: {shares}")
    expect(shares["redop"] >= 0.999, shares)
    assert redop.communicator().last_path != "none"


def weights_after_50_steps(way, megabytes):
    size = Size(width=1024, layers=2, batch=2, length=32)  # 53 MB of gradients
    trainer = Trainer(with_ddp(new_model(size), way, bucket_cap_mb=megabytes))
    for step in range(50):
        trainer.backward(new_batch(size, step))
        trainer.update()
    buckets = len(trainer.model.reducer._get_zeros_like_grad_buckets())
    return torch.cat([master.flatten() for master in trainer.masters]).view(torch.int32), buckets


def test_weights_do_not_depend_on_the_bucket_size():
    differing = {}
    for way in ("stock bf16", "redop"):
        runs = [weights_after_50_steps(way, megabytes) for megabytes in (1, 25, 100)]
        weights, buckets = zip(*runs, strict=True)
        assert buckets[0] > buckets[1] > buckets[2]
        differing[way] = [float((other != weights[1]).double().mean()) for other in weights[::2]]
    say(f"share of weights at 1 and 100 MB that differ from 25 MB's: {differing}; {buckets=}")
    expect(differing["redop"] == [0, 0], differing)


def test_averaging_overlaps_the_backward_pass():
    model = with_ddp(new_model(SMALL), "redop", bucket_cap_mb=0.1)
    for _ in range(2):
        gradients_of(model)
    last_gradient = torch.cuda.Event()
    model.module.embedding.weight.register_hook(lambda _: last_gradient.record())
    loss = model(new_batch(SMALL, 0))
    if RANK == 0:  # holds every bucket back until the others have computed all their gradients
        dist.all_reduce(torch.zeros(1))
    loss.backward()
    last_gradient.synchronize()
    still_averaging = not torch.cuda.current_stream().query()
    if RANK != 0:
        dist.all_reduce(torch.zeros(1))
    expect(RANK == 0 or still_averaging)


def test_no_bucket_is_read_before_it_is_averaged():
    mean = exact_mean(own_gradients())
    model = with_ddp(new_model(SMALL), "redop", bucket_cap_mb=0.1)
    for _ in range(2):
        gradients_of(model)
    with torch.cuda.stream(redop.communicator()._side):
        torch.cuda._sleep(400_000_000)
    expect(share_rounded_correctly(gradients_of(model), mean) >= 0.999)


@pytest.mark.parametrize("compress", [None, torch.bfloat16])
def test_grad_scaler_skips_on_all_ranks_if_one_overflows(compress):
    model = DistributedDataParallel(new_model(SMALL, torch.float32))
    redop.enable_ddp(model, compress=compress)
    expect(scaled_step(model, overflows=RANK == 1) == (False, 512))
    expect(scaled_step(model, overflows=False) == (True, 1024))
