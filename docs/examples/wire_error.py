"""The error of each way to average 8 ranks' bf16 gradients of a pretrained language model.

REDOP_WIRE_GROUP=4 python3 docs/examples/wire_error.py --model distilbert/distilgpt2

It needs the package transformers, and takes about a minute on a CPU. A group size of 4 is that of
two nodes of 4, and the default of 1 that of one node.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from wire_study import MEANS, RANKS, read_text, relative_error

SEQUENCES, LENGTH = 4, 128  # in each rank's batch


def gradients_of(name: str, text: str, seed: int) -> Tensor:
    """A row for each rank. They are computed in f32, and rounded to bf16."""
    tokens = torch.tensor(AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids)
    sequences, needed = len(tokens) // LENGTH, RANKS * SEQUENCES
    if sequences < needed:
        raise ValueError(f"the text has {len(tokens)} tokens; give at least {needed * LENGTH}")
    chosen = torch.randperm(sequences, generator=torch.Generator().manual_seed(seed))[:needed]
    model = AutoModelForCausalLM.from_pretrained(name).float()
    rows = []
    for batch in tokens.unfold(0, LENGTH, LENGTH)[chosen].split(SEQUENCES):
        parts = torch.autograd.grad(model(batch, labels=batch).loss, list(model.parameters()))
        rows.append(torch.cat([part.flatten().bfloat16() for part in parts]))
    return torch.stack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--text", type=Path, help="by default, extracts of Python's manual")
    parser.add_argument("--seed", type=int, default=0, help="it picks the batches")
    options = parser.parse_args()
    try:
        gradients = gradients_of(options.model, read_text(options.text), options.seed)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    group = os.environ.get("REDOP_WIRE_GROUP", "1")
    print(f"Relative L2 error of the mean of {gradients.shape[1]:,} values, group size {group}")
    for way, mean in MEANS.items():
        print(f"{way}: {relative_error(mean(gradients), gradients):.5f}")


if __name__ == "__main__":
    main()
