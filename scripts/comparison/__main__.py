"""Measures, prints and draws the comparison. Start it with scripts/compare."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from . import plan, plots, tables
from .measure import Row, Runner


def read_layout(text: str) -> plan.Layout:
    found = re.fullmatch(r"([1-9][0-9]*)x([1-9][0-9]*)", text)
    if not found or found[1] == "1":
        raise argparse.ArgumentTypeError(f"{text!r} is not 2 or more nodes by their ranks, as 2x4")
    return plan.Layout(int(found[1]), int(found[2]))


def read_host(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a host's name; put spaces between names")
    return text


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/compare", description="Compares redop with NCCL.")
    parser.add_argument("--bench", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--gpus", type=int, required=True, help=argparse.SUPPRESS)
    works = [*plan.COLLECTIVES, *plan.WIRES, plan.FOLDS, plan.OPS]
    parser.add_argument("--work", nargs="+", choices=works, default=works)
    parser.add_argument("--modes", nargs="+", choices=plan.MODES, default=list(plan.MODES))
    parser.add_argument("--ranks", nargs="+", type=int, default=plan.RANKS)
    parser.add_argument(
        "--nodes",
        nargs="+",
        type=read_layout,
        metavar="NODESxRANKS",
        help="the layouts of the work `nodes`: 2x4 and 4x2, or with --hosts a rank for each GPU",
    )
    parser.add_argument(
        "--hosts",
        nargs="+",
        type=read_host,
        default=[],
        help="real nodes, this one first, which have this build at the same path; "
        "without them, nodes are make-believe",
    )
    parser.add_argument("--max-mib", type=int, help="the largest size: 1024, or 16 with no GPU")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("comparison"),
        help="the folder for results, tables and plots; what it holds is not measured again",
    )
    options = parser.parse_args()
    if min(options.ranks) < 2 or (options.max_mib is not None and options.max_mib < 1):
        parser.error("it takes at least 2 ranks and 1 MiB")
    if len(options.hosts) == 1:
        parser.error("--hosts takes at least 2")
    whole = [plan.Layout(len(options.hosts), options.gpus or 2)]
    options.nodes = options.nodes or (whole if options.hosts else plan.LAYOUTS)
    if options.hosts and (most := max(each.nodes for each in options.nodes)) > len(options.hosts):
        parser.error(f"--nodes asks for {most} nodes, and --hosts names {len(options.hosts)}")
    return options


def wire_sections(
    runner: Runner, name: str, options: argparse.Namespace
) -> Iterator[tuple[str, str]]:
    work, rival = plan.WIRES[name], "NCCL" if runner.gpus else "MPI"
    layouts = options.nodes if work.spans_nodes else [plan.Layout(1, n) for n in options.ranks]
    rows = [row for layout in layouts for row in runner.wires(name, layout)]
    if not rows:
        return
    title = f"bf16 avg on {work.title}"
    if work.spans_nodes:
        title += ", which are real" if runner.hosts else ", which are make-believe"
    caption = f"{title}\n{runner.machine.partition(', NCCL_MAX')[0]}"
    plots.wires(runner.folder / f"{name}.png", caption, rival, rows)
    yield f"{title} ({rival}'s time over redop's)", tables.wire_ratios(work, rows, runner.gpus > 0)
    yield f"the same in microseconds (redop's / {rival}'s)", tables.wire_times(rows)
    yield "its bytes, over the input's, and relative L2 errors", tables.wire_costs(rows, rival)


def sections(runner: Runner, options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    on_gpu, rival = runner.gpus > 0, "NCCL" if runner.gpus else "MPI"
    found: dict[tuple[str, str], list[Row]] = {}
    for name in (name for name in plan.COLLECTIVES if name in options.work):
        for mode in options.modes:
            rows = [row for n in options.ranks for row in runner.collective(name, mode, n)]
            if not rows:
                continue
            found[name, mode], work = rows, plan.COLLECTIVES[name]
            title = work.title + (f": {plan.MODES[mode].title}" if on_gpu else "")
            caption = f"{title}\n{runner.machine.partition(', NCCL_MAX')[0]}"
            plots.by_size(runner.folder / f"{name}-{mode}.png", caption, rival, rows)
            yield f"{title} ({rival}'s time over redop's)", tables.ratios(work, rows, on_gpu)
    if rows := found.get(("all_reduce", "eager"), []):
        plots.errors(runner.folder / "errors.png", rival, rows)
    for name in (name for name in plan.WIRES if name in options.work):
        yield from wire_sections(runner, name, options)
    if plan.FOLDS in options.work and (folds := runner.folds()):
        yield "8-way folds (% of the memory's bandwidth)", tables.folds(folds, on_gpu)
        if runner.gpus == 1 and (rows := found.get(("registered", "eager"), [])):
            yield "all-reduce on registered buffers", tables.share_of_copy(rows, folds)
    if plan.OPS in options.work and (rows := [r for n in options.ranks for r in runner.ops(n)]):
        yield "all-reduce (the speed of each op over sum's)", tables.against_sum(rows, on_gpu)


def main() -> int:
    options = read_options()
    options.out.mkdir(parents=True, exist_ok=True)
    max_bytes = (options.max_mib or (1024 if options.gpus else 16)) << 20
    runner = Runner(options.bench, options.gpus, options.out, max_bytes, options.hosts)
    body = "".join(f"\n## {title}\n\n{table}" for title, table in sections(runner, options))
    report = (
        f"# redop on {runner.machine.partition(', NCCL_MAX')[0]}\n\nBold misses a target.\n{body}"
    )
    (options.out / "tables.md").write_text(report)
    print(f"{report}\nThe results, these tables and the plots are in {options.out}.")
    return 1 if runner.failures else 0


sys.exit(main())
