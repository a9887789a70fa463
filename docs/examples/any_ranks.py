"""Trains one model on 1, 2, 4 and 8 ranks of the CPU, with stock PyTorch and with redop.

A step takes the same 8 microbatches however many ranks share them. The script prints how many of
the final weights differ from those of one rank. Run it with plain `python`.
"""

import multiprocessing
import sys
import tempfile

import torch
import torch.distributed as dist
from torch import Tensor, nn

import redop

RANK_COUNTS = (1, 2, 4, 8)
STEPS, MICROBATCHES, MAX_NORM = 50, 8, 0.25


def backward(model: nn.Module, step: int, microbatch: int) -> None:
    """The data depends on the microbatch, and not on the rank that takes it."""
    generator = torch.Generator().manual_seed(step * MICROBATCHES + microbatch)
    inputs = torch.randn(16, 8, generator=generator)
    nn.functional.mse_loss(model(inputs), inputs.sin().sum(1, keepdim=True)).backward()


def with_redop(model: nn.Module, step: int, own: range, group: dist.ProcessGroup) -> Tensor:
    tree = redop.GradientTree(model.parameters())
    for microbatch in own:
        backward(model, step, microbatch)
        tree.add()
    tree.all_reduce(divisor=MICROBATCHES, group=group)
    return redop.clip_grad_norm_(model.parameters(), MAX_NORM)


def with_stock(model: nn.Module, step: int, own: range, group: dist.ProcessGroup) -> Tensor:
    for microbatch in own:
        backward(model, step, microbatch)
    gradients = [parameter.grad for parameter in model.parameters()]
    flat = nn.utils.parameters_to_vector(gradients)
    dist.all_reduce(flat, group=group)
    nn.utils.vector_to_parameters(flat / MICROBATCHES, gradients)
    return nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM)


def train(way: str, group: dist.ProcessGroup) -> tuple[Tensor, int]:
    """Returns the final weights, and the number of steps that were clipped."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
    share = MICROBATCHES // group.size()
    own = range(group.rank() * share, (group.rank() + 1) * share)
    clipped = 0
    for step in range(STEPS):
        model.zero_grad()
        norm = (with_redop if way == "redop" else with_stock)(model, step, own, group)
        clipped += int(norm > MAX_NORM)
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.2 * parameter.grad
    return nn.utils.parameters_to_vector(model.parameters()).detach(), clipped


def run(rank: int, folder: str) -> None:
    torch.set_num_threads(1)  # A microbatch's own gradient must not depend on the thread count.
    size = max(RANK_COUNTS)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=size)
    groups = {ranks: dist.new_group(list(range(ranks))) for ranks in RANK_COUNTS}
    for way in ("stock", "redop"):
        results = {ranks: train(way, group) for ranks, group in groups.items() if rank < ranks}
        for ranks, (weights, clipped) in results.items() if rank == 0 else ():
            differing = (weights.view(torch.int32) != results[1][0].view(torch.int32)).sum()
            print(
                f"{way} on {ranks} ranks: {differing} of {len(weights)} weights differ, "
                f"{clipped} of {STEPS} steps clipped",
                flush=True,
            )
    dist.barrier()
    dist.destroy_process_group()


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")  # The ranks then share one import of PyTorch.
        ranks = [fork.Process(target=run, args=(rank, folder)) for rank in range(max(RANK_COUNTS))]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    return any(process.exitcode for process in ranks)


if __name__ == "__main__":
    sys.exit(main())
