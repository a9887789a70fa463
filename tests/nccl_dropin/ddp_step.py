"""Times a plain DDP step with a preload and without: ddp_step.py DROPIN [LIBRARY...]

The model has GPT-2's shape and 124 M bf16 parameters. Three jobs of four ranks take turns, so that
drift hits all alike: NCCL's, and the drop-in's on each wire. Each preloads the other libraries,
such as another NCCL.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

RANKS, TOKENS, WIDTH, VOCABULARY = 4, 1024, 768, 50304
ROUNDS, STEPS = 7, 4
WIRES = ("exact", "int8")


def new_model(torch):
    nn = torch.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = nn.Embedding(VOCABULARY, WIDTH)
            self.places = nn.Parameter(torch.zeros(TOKENS, WIDTH))
            options = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
            self.layers = nn.Sequential(
                *(nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, **options) for _ in range(12))
            )
            nn.init.normal_(self.words.weight, std=0.02)

        def forward(self, tokens):
            logits = self.layers(self.words(tokens) + self.places) @ self.words.weight.T
            return nn.functional.cross_entropy(logits[0], tokens[0].roll(-1))

    return Model().bfloat16()


def run_rank(rank, store):
    """Each line of input starts a round, whose milliseconds a step are the answer."""
    import torch
    import torch.distributed as dist

    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl", f"file://{store}", rank=rank, world_size=RANKS, device_id=device
    )
    with device:
        model = torch.nn.parallel.DistributedDataParallel(new_model(torch))
        tokens = torch.randint(VOCABULARY, (1, TOKENS))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(STEPS):
            model(tokens).backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        print(1e3 * (time.perf_counter() - start) / STEPS, flush=True)
    dist.destroy_process_group()


def start_job(store, libraries, wire="exact"):
    settings = os.environ | {
        "LD_PRELOAD": ":".join(libraries),
        "REDOP_STATS": "1",
        "REDOP_WIRE": wire,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, __file__, "--rank"]
    return [
        subprocess.Popen([*command, str(r), store], env=settings, **pipes) for r in range(RANKS)
    ]


def time_round(job):
    for rank in job:
        rank.stdin.write(b"\n")
    return max(float(rank.stdout.readline()) for rank in job)


def main(libraries):
    with tempfile.TemporaryDirectory() as folder:
        jobs = [start_job(f"{folder}/stock", libraries[1:])]
        jobs += [start_job(f"{folder}/{wire}", libraries, wire) for wire in WIRES]
        rounds = [[time_round(job) for job in jobs] for _ in range(ROUNDS)]
        ranks = [rank for job in jobs for rank in job]
        for rank in ranks:
            rank.stdin.close()
        failed = [rank.wait() for rank in ranks]
    stock, *ours = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    print(f"ms a step: {stock:.1f} on NCCL")
    for wire, own in zip(WIRES, ours, strict=True):
        print(f"ms a step: {own:.1f} under the preload, {wire}; ratio {stock / own:.2f}")
    return any(failed)


if __name__ == "__main__":
    if sys.argv[1] == "--rank":
        run_rank(int(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main(sys.argv[1:]))
