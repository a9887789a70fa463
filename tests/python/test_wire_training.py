"""The parts of docs/examples/wire_training.py, in little."""

import pytest
import torch

from wire_model import Model
from wire_study import MEANS, RANKS, read_text, ring_mean
from wire_training import Run, gaps, plot, split, table, train

TINY = Model(width=32, layers=1, length=8)


def test_a_ring_rounds_at_every_hop():
    """Only the chunk whose ring reaches rank 0 last has added up the small values by then."""
    gradients = torch.tensor([[1024.0], [3], [3], [3]], dtype=torch.bfloat16).repeat(1, 4)
    assert ring_mean(gradients).tolist() == [258, 258, 256, 256]


def test_each_rank_gets_the_gradient_of_its_own_batch():
    generator = torch.Generator().manual_seed(0)
    weights = TINY.new_weights(generator).repeat(RANKS, 1).requires_grad_()
    tokens = torch.randint(256, (RANKS, 2, TINY.length + 1), generator=generator)
    (together,) = torch.autograd.grad(TINY.losses(weights, tokens).sum(), weights)
    (alone,) = torch.autograd.grad(TINY.losses(weights[3:4], tokens[3:4]).sum(), weights)
    torch.testing.assert_close(together[3], alone[3])


def test_held_out_text_is_not_trained_on():
    kept, held = split(b"".join(bytes([i]) * 2048 for i in range(25)), TINY.length)
    assert held.unique().tolist() == [0, 10, 20]
    assert len(kept.unique()) == 22 and not torch.isin(kept, held).any()


def test_runs_differ_only_in_their_averaging(tmp_path):
    text = read_text(None).encode()[:20_000]
    runs = exact, int8, ring = [train(Run(way, 0), text, TINY, 3, "cpu") for way in MEANS]
    assert exact.losses[0] == int8.losses[0] == ring.losses[0]
    assert exact.held_out[-1] < exact.held_out[0]
    assert exact.errors[0] < ring.errors[0] < int8.errors[0] < 0.02
    assert 0 < abs(gaps(int8, runs)[-1]) < 0.01
    assert f"| int8 | {int8.held_out[-1]:.4f} |" in table(runs)
    pytest.importorskip("matplotlib")
    plot(runs, tmp_path / "loss.png")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
