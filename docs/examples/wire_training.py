"""Trains a small transformer on text, with 8 ranks' bf16 gradients averaged in each of three ways.

python3 docs/examples/wire_training.py --out wire-training

It takes one GPU; a CPU will do for a few steps. Runs with one seed have the same first weights and
the same batches, so only the averaging differs. It writes the curves as JSON, and a plot.
"""

import argparse
import dataclasses
import functools
import json
import math
import multiprocessing
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from wire_model import Model
from wire_study import MEANS, RANKS, read_text, relative_error

SEQUENCES = 4  # in each rank's batch
PEAK_RATE = 2e-3
CHECKS = 20
STRETCH, HELD_OUT_EVERY, MOST_HELD_OUT = 2048, 10, 512  # bytes, stretches and sequences


@dataclasses.dataclass
class Run:
    way: str
    seed: int
    losses: list[float] = dataclasses.field(default_factory=list)
    # One of each for a check.
    steps: list[int] = dataclasses.field(default_factory=list)
    held_out: list[float] = dataclasses.field(default_factory=list)
    errors: list[float] = dataclasses.field(default_factory=list)


def split(text: bytes, length: int) -> tuple[Tensor, Tensor]:
    """The bytes to train on, and sequences from every tenth stretch, which is held out."""
    stretches = torch.frombuffer(bytearray(text), dtype=torch.uint8).split(STRETCH)
    kept = [each for i, each in enumerate(stretches) if i % HELD_OUT_EVERY]
    held = torch.cat(stretches[::HELD_OUT_EVERY]).unfold(0, length + 1, length)
    return torch.cat(kept), held[:: math.ceil(len(held) / MOST_HELD_OUT)].long()


def learning_rate(step: int, steps: int) -> float:
    """It rises over the first twentieth, and falls along a cosine to a tenth."""
    return PEAK_RATE * min(20 * step / steps, 0.55 + 0.45 * math.cos(math.pi * step / steps))


def train(run: Run, text: bytes, model: Model, steps: int, device: str) -> Run:
    """AdamW on an f32 copy of the bf16 weights."""
    kept, held = (each.to(device) for each in split(text, model.length))
    generator = torch.Generator().manual_seed(run.seed)
    master = model.new_weights(generator).to(device)
    windows = kept.unfold(0, model.length + 1, 1)
    starts = torch.randint(len(windows), (steps, RANKS, SEQUENCES), generator=generator).to(device)
    optimizer = torch.optim.AdamW([master], betas=(0.9, 0.95), weight_decay=0.1)
    losses = []
    for step in range(1, steps + 1):
        weights = master.bfloat16().repeat(RANKS, 1).requires_grad_()
        of_ranks = model.losses(weights, windows[starts[step - 1]].long())
        (gradients,) = torch.autograd.grad(of_ranks.sum(), weights)
        mean = MEANS[run.way](gradients)
        master.grad = mean.float()
        torch.nn.utils.clip_grad_norm_(master, 1)
        optimizer.param_groups[0]["lr"] = learning_rate(step, steps)
        optimizer.step()
        losses.append(of_ranks.detach().mean())
        if (steps - step) % math.ceil(steps / CHECKS) == 0:
            run.steps.append(step)
            run.held_out.append(float(model.losses(master[None], held[None])))
            run.errors.append(relative_error(mean, gradients))
    run.losses = torch.stack(losses).tolist()
    return run


def gaps(run: Run, runs: Sequence[Run]) -> list[float]:
    """Its held-out losses, less those of the exact run with the same seed."""
    (exact,) = (each for each in runs if each.way == "exact" and each.seed == run.seed)
    return [own - other for own, other in zip(run.held_out, exact.held_out, strict=True)]


def table(runs: Sequence[Run]) -> str:
    lines = [
        "| averaging | last held-out loss, by seed | mean | spread between seeds "
        "| gap to exact, by seed | mean gap | gradient error |",
        "|---|---|---|---|---|---|---|",
    ]
    for way in MEANS:
        own = [run for run in runs if run.way == way]
        last, gap = [run.held_out[-1] for run in own], [gaps(run, runs)[-1] for run in own]
        cells = [
            way,
            ", ".join(f"{each:.4f}" for each in last),
            f"{statistics.mean(last):.4f}",
            f"{max(last) - min(last):.4f}",
            ", ".join(f"{each:+.4f}" for each in gap) if way != "exact" else "",
            f"{statistics.mean(gap):+.4f}" if way != "exact" else "",
            f"{statistics.mean(each for run in own for each in run.errors):.4f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def plot(runs: Sequence[Run], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    training, held_out, gap = figure.subplots(1, 3)
    exact = [run.held_out for run in runs if run.way == "exact"]
    spread = [max(each) - min(each) for each in zip(*exact, strict=True)]
    band = {"color": "0.88", "label": "spread between exact's seeds"}
    gap.fill_between(runs[0].steps, [-each for each in spread], spread, **band)
    for run in runs:
        label = run.way if run.seed == runs[0].seed else None
        style = {"color": f"C{list(MEANS).index(run.way)}", "linewidth": 0.9, "label": label}
        stretches = zip([0, *run.steps], run.steps, strict=False)
        training.plot(run.steps, [statistics.mean(run.losses[a:b]) for a, b in stretches], **style)
        held_out.plot(run.steps, run.held_out, **style)
        if run.way != "exact":
            gap.plot(run.steps, gaps(run, runs), **style)
    training.set(title="training loss", ylabel="nats a byte")
    held_out.set(title="held-out loss")
    gap.set(title="gap to exact with the same seed")
    for axes in (training, held_out, gap):
        axes.set(xlabel="step")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--text", type=Path, help="by default, extracts of Python's manual")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; on a GPU, start MPS")
    parser.add_argument("--out", type=Path, default=Path("wire-training"), help="a folder")
    options = parser.parse_args()
    if min(options.steps, options.seeds, options.jobs) < 1:
        parser.error("--steps, --seeds and --jobs must be at least 1")
    try:
        text = read_text(options.text).encode()
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(str(error))
    if len(text) < STRETCH * HELD_OUT_EVERY:
        parser.error(f"the text has {len(text)} bytes; give at least {STRETCH * HELD_OUT_EVERY}")

    model, device = Model(), "cuda" if torch.cuda.device_count() else "cpu"
    task = functools.partial(train, text=text, model=model, steps=options.steps, device=device)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = list(pool.map(task, [Run(way, s) for s in range(options.seeds) for way in MEANS]))
    (options.out / "curves.json").write_text(json.dumps(list(map(dataclasses.asdict, runs))))
    count = sum(map(math.prod, model.shapes()))
    print(f"{count:,} weights, {len(text):,} bytes of text, {options.steps:,} steps on {device}")
    print(table(runs), flush=True)
    plot(runs, options.out / "loss.png")


if __name__ == "__main__":
    main()
