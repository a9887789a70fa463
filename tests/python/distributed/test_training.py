"""A small model learns under DDP, to the weights of one process that folds the ranks' gradients."""

import copy

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import redop
from ranks import BF16, DEVICE, RANK, SIZE, expect, expect_equal


def loss_of(model, inputs):
    target = inputs[:, :1] * inputs[:, 1:2]
    return (model(inputs) - target).float().square().mean()


def test_ddp_trains_to_the_bits_of_one_process():
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1)).to(DEVICE, BF16)
    model = DistributedDataParallel(copy.deepcopy(alone))
    redop.enable_ddp(model)
    optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in (model, alone)]
    batches = torch.randn(40, SIZE, 64, 4).to(DEVICE, BF16)
    before = loss_of(alone, batches[0, 0])
    for batch in batches:
        loss_of(model, batch[RANK]).backward()
        parameters = list(alone.parameters())
        by_rank = [torch.autograd.grad(loss_of(alone, part), parameters) for part in batch]
        for parameter, *gradients in zip(parameters, *by_rank, strict=True):
            parameter.grad = redop.fold(gradients, "avg")
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    expect(loss_of(alone, batches[0, 0]) < before / 4)
    expect_equal(list(model.parameters()), list(alone.parameters()))
