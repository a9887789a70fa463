"""Runs pytest on four ranks, with this script's arguments.

It stands in for torchrun, which takes seconds to start and mixes the ranks' output.
"""

import importlib
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import pytest

SIZE = 4


def run(rank, folder):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(SIZE), TEST_STORE=f"{folder}/store")
    if rank:
        log = os.open(f"{folder}/{rank}", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
    sys.exit(int(pytest.main(sys.argv[1:])))


def main():
    if os.environ["TEST_DEVICE"] == "cpu":  # The ranks then share the cost. CUDA forbids a fork.
        for module in ("torch.distributed.fsdp", "torch._dynamo", "torch._inductor.compile_fx"):
            importlib.import_module(module)
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run, args=(rank, folder)) for rank in range(SIZE)]
        for process in ranks:
            process.start()
        for rank, process in enumerate(ranks):
            process.join()
            if rank and process.exitcode and not ranks[0].exitcode:
                print(f"rank {rank}:", Path(folder, str(rank)).read_text())
    return any(process.exitcode for process in ranks)


if __name__ == "__main__":
    sys.exit(main())
