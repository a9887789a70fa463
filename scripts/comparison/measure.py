"""Running redop-bench. Each run leaves a JSON file, and one that is there is not run again."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import plan

Row = dict[str, Any]
RESIDENT_BLOCKS = 128  # ranks on one GPU wait for each other, so all their blocks must fit it
NCCL_MOST_BLOCKS = 64
SENT_TO_OTHER_HOSTS = ("NCCL_", "REDOP_", "LD_LIBRARY_PATH")


@dataclass
class Runner:
    bench: Path
    gpus: int
    folder: Path
    max_bytes: int
    hosts: Sequence[str] = ()  # Without any, nodes are make-believe.
    failures: int = 0
    machine: str = ""

    def collective(self, work_name: str, mode_name: str, ranks: int) -> list[Row]:
        work, mode = plan.COLLECTIVES[work_name], plan.MODES[mode_name]
        if ranks < work.min_ranks or self.max_bytes < work.min_bytes:
            return []
        if work.modes and mode_name not in work.modes:
            return []
        if not self.gpus and (work.needs_gpu or mode_name != "eager"):
            return []
        if mode.blocks is None and self._sharing(ranks) * NCCL_MOST_BLOCKS > RESIDENT_BLOCKS:
            return []  # NCCL's blocks would not all be resident, and it would hang
        last = min(self.max_bytes, work.max_bytes or self.max_bytes)
        sizes = ("-b", str(work.min_bytes), "-e", str(last), "-f", "4")
        settings = dict(work.settings) | self._block_settings(ranks, mode.blocks)
        options = (*sizes, "--batch-bytes", plan.BATCH_BYTES, *work.options, *mode.options)
        return self._run(f"{work_name}-{mode_name}-{ranks}", ranks, options, settings)

    def wires(self, work_name: str, layout: plan.Layout) -> list[Row]:
        work = plan.WIRES[work_name]
        if work.needs_gpu and not self.gpus:
            return []
        sizes = ("-b", "1K", "-e", str(min(self.max_bytes, plan.WIRE_MAX_BYTES)), "-f", "4")
        batches = ("--batch-bytes", "128M" if self.gpus else "4M")
        options = (*sizes, *batches, *plan.WIRE_OPTIONS)
        is_real = work.spans_nodes and bool(self.hosts)
        if is_real:  # Each side takes the blocks that it would in production.
            shares_gpus = self._sharing(layout.per_node) > 1
            settings = self._block_settings(layout.per_node, work.blocks if shares_gpus else None)
        else:
            settings = self._block_settings(layout.ranks, work.blocks)
        name = f"{work_name}-{layout}" + ("-real" if is_real else "")
        rows = self._run(name, layout.ranks, options, dict(work.settings) | settings, layout.nodes)
        return [row | {"layout": layout} for row in rows]

    def folds(self) -> list[Row]:
        common = ("--fold", "8", "-n", "5", "-w", "1", *self._one_size())
        every = ("-o", ",".join(plan.FOLDED_OPS), "-d", plan.FOLDED_TYPES)
        masked = ("-o", "minmax", "-d", plan.FOLDED_TYPES.partition(",f16")[0])
        return self._run("folds", 1, common + every, {}) + self._run(
            "folds-minmax", 1, common + masked, {}
        )

    def ops(self, ranks: int) -> list[Row]:
        names = ",".join(("sum", *plan.AS_FAST_AS_SUM))
        options = ("-o", names, "-d", "bf16,f32,i32", *self._one_size())
        return self._run(f"ops-{ranks}", ranks, options, self._block_settings(ranks, 32))

    def _one_size(self) -> tuple[str, ...]:
        size = str(min(plan.ONE_SIZE_BYTES, self.max_bytes))
        return ("-b", size, "-e", size)

    def _sharing(self, ranks: int) -> int:
        return -(-ranks // self.gpus) if self.gpus else 1

    def _block_settings(self, ranks: int, blocks: int | None) -> dict[str, str]:
        sharing, settings = self._sharing(ranks), {}
        if sharing > 1:
            settings = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_NVLS_ENABLE": "0"}
        if blocks:  # redop follows it too
            settings["NCCL_MAX_CTAS"] = str(min(blocks, RESIDENT_BLOCKS // sharing))
        return settings

    def _run(
        self,
        name: str,
        ranks: int,
        options: tuple[str, ...],
        settings: dict[str, str],
        nodes: int = 1,
    ) -> list[Row]:
        path = self.folder / f"{name}.json"
        if not path.exists() and not self._make(
            path, plan.Layout(nodes, ranks // nodes), options, settings
        ):
            self.failures += 1
            return []
        found = json.loads(path.read_text())
        self.machine = found["machine"] if ranks > 1 or not self.machine else self.machine
        return [row | {"ranks": ranks} for row in found["results"]]

    def _placement(self, layout: plan.Layout, node: int, environment: dict[str, str]) -> list[str]:
        """What mpirun is told of one node's ranks, up to the program."""
        words = ["-n", str(layout.per_node)]
        if layout.nodes == 1:
            return words
        if not self.hosts:
            return [*words, "env", f"NCCL_HOSTID=node{node}", f"REDOP_NODE_ID=node{node}"]
        sent = [name for name in environment if name.startswith(SENT_TO_OTHER_HOSTS)]
        words += ["--host", f"{self.hosts[node]}:{layout.per_node}"]
        return words + [word for name in sent for word in ("-x", name)]

    def _make(
        self, path: Path, layout: plan.Layout, options: tuple[str, ...], settings: dict[str, str]
    ) -> bool:
        print(f"Running {path.stem}", file=sys.stderr, flush=True)
        partial = path.with_suffix(".partial").absolute()
        bench = (str(self.bench), *(() if self.gpus else ("--cpu",)), *options, "-J", str(partial))
        inherited = {k: v for k, v in os.environ.items() if not k.endswith("_MAX_CTAS")}
        environment = inherited | settings
        command = ["mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", "900"]
        for node in range(layout.nodes):
            command += [
                *([":"] if node else []),
                *self._placement(layout, node, environment),
                *bench,
            ]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True)
        if ended.returncode:
            print(f"{path.stem} failed:\n{ended.stdout}{ended.stderr}", file=sys.stderr)
            return False
        partial.rename(path)
        return True
