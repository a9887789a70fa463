"""The oracle for training: each rank's gradients from a plain model, averaged in f64."""

import torch
import torch.distributed as dist

from ranks import SIZE
from train import round_to_bf16
from train_model import Size, new_batch, new_model, whole

SMALL = Size(width=128, layers=2, batch=2, length=32)


def flat_gradients(model):
    return torch.cat([whole(each.grad).flatten() for each in model.parameters()])


def own_gradients(steps=(0,), dtype=torch.bfloat16):
    model = new_model(SMALL, dtype)
    for step in steps:
        model(new_batch(SMALL, step)).backward()
    return flat_gradients(model)


def exact_mean(gradients, divisor=SIZE):
    total = gradients.double()
    dist.all_reduce(total)
    return total / divisor


def share_rounded_correctly(gradients, mean):
    return float((gradients.double() == round_to_bf16(mean)).double().mean())


def share_equal_in_f32(gradients, mean):
    return float((gradients == mean.float()).double().mean())


def scaled_step(model, overflows):
    """One step under a GradScaler: whether it changed the weights, and the scale after it."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler(init_scale=1024)
    before = [whole(each.detach()).clone() for each in model.parameters()]
    model.zero_grad()
    with torch.autocast("cuda", torch.float16):
        loss = model(new_batch(SMALL, 0))
    scaler.scale(loss * (1e30 if overflows else 1)).backward()
    scaler.step(optimizer)
    scaler.update()
    after = [whole(each.detach()) for each in model.parameters()]
    return not all(map(torch.equal, before, after)), scaler.get_scale()
