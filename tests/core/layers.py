"""Holds plugin/ to docs/architecture.md. Each argument is a library's objects, with commas."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLUGIN = ROOT / "plugin"


def documented_layers():
    lines = (ROOT / "docs/architecture.md").read_text().splitlines()
    rows = [line.split("|")[1] for line in lines if line.startswith("|")]
    return re.findall(r"`plugin/([a-z/]+)/`", "".join(rows))


def layer_of(path, layers):
    holding = [layer for layer in layers if path.startswith(layer + "/")]
    assert holding, f"docs/architecture.md does not list the folder of plugin/{path}"
    return max(holding, key=len)


def check_includes(layers):
    for layer in layers:
        assert (PLUGIN / layer).is_dir(), f"there is no plugin/{layer}"
    for file in PLUGIN.rglob("*.[ch]"):
        name = str(file.relative_to(PLUGIN))
        own = layers.index(layer_of(name, layers))
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            if (PLUGIN / header).exists():
                used = layers.index(layer_of(header, layers))
                assert used <= own, f"{name} includes {header}, of a later layer"


def check_calls(objects):
    defined_in, uses = {}, {file: set() for file in objects}
    for line in subprocess.check_output(["nm", "-APg", *objects], text=True).splitlines():
        file, symbol, kind = re.fullmatch(r"(.+): (\S+) (\S).*", line).groups()
        if kind == "U":
            uses[file].add(symbol)
        else:
            defined_in[symbol] = file
    assert defined_in
    calls = {
        file: {defined_in[symbol] for symbol in used if symbol in defined_in}
        for file, used in uses.items()
    }
    graphlib.TopologicalSorter(calls).prepare()  # Its error lists the files of a cycle.


check_includes(documented_layers())
for library in sys.argv[1:]:
    check_calls(library.split(","))
