"""The example of training on any number of ranks."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "any_ranks.py"


def test_the_weights_are_the_same_with_redop_and_differ_without():
    output = subprocess.run(
        [sys.executable, EXAMPLE], stdout=subprocess.PIPE, text=True, check=True
    )
    rows = re.findall(
        r"(\w+) on (\d) ranks: (\d+) of \d+ weights differ, (\d+) of 50", output.stdout
    )
    differs = {(way, int(ranks)): int(differing) > 0 for way, ranks, differing, _ in rows}
    assert differs == {
        (way, ranks): way == "stock" and ranks > 1
        for way in ("stock", "redop")
        for ranks in (1, 2, 4, 8)
    }
    assert all(int(clipped) > 0 for *_, clipped in rows)
