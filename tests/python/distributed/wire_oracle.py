"""The int8 wire in NumPy, from docs/contract.md. It leaves out the ends of the types' range."""

import numpy as np
import torch

BLOCK = 32


def quantised(values):
    """Q. In f64 the quotients lie on the right side of every tie, and the products are exact."""
    blocks = np.pad(values.astype(np.float64), (0, -len(values) % BLOCK)).reshape(-1, BLOCK)
    largest = np.abs(blocks).max(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        fraction, exponent = np.frexp(largest / 127)
        step = np.ldexp(np.ceil(fraction * 256), exponent - 8)
        levels = np.rint(blocks / np.where(step == 0, 1, step))
        decoded = np.where(np.isfinite(largest), levels * step, np.nan)
    return decoded.ravel()[: len(values)].astype(np.float32)


def tree(leaves):
    if len(leaves) == 1:
        return leaves[0]
    left = 1 << (len(leaves) - 1).bit_length() - 1
    return tree(leaves[:left]) + tree(leaves[left:])


def reduced(rows, divisor=None, dtype=None, *, group=1, scatters=False, factors=None):
    """The sum of the rows over `divisor`, which by default is their number.

    If it `scatters`, the rows are what the ranks hold of one share.
    """
    dtype = dtype or rows.dtype
    leaves = rows.flatten(1).float().cpu().numpy()
    if factors:
        leaves = leaves * np.float32(factors)[:, None]
    subtotals = [quantised(tree(leaves[r : r + group])) for r in range(0, len(leaves), group)]
    result = torch.from_numpy(tree(subtotals) / np.float32(divisor or len(rows))).to(dtype)
    if not scatters:
        result = torch.from_numpy(quantised(result.float().numpy())).to(dtype)
    return result.view(rows.shape[1:]).to(rows.device)
