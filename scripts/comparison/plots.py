"""The results as pictures: time and ratio by size, and error by rank count."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .measure import Row
from .tables import by_wire, grouped, size_name


def _column(rows: list[Row], key: str) -> list[float]:
    return [row[key] for row in rows]


def _label_sizes(axes: Any, rows: list[Row]) -> None:
    sizes = _column(rows, "size")[::2]
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [size_name(size) for size in sizes], fontsize=8)
    axes.grid(alpha=0.3)


def by_size(path: Path, title: str, rival: str, rows: list[Row]) -> None:
    by_type = grouped(rows, lambda row: str(row["type"]))
    figure = Figure(figsize=(10, 0.6 + 3.2 * len(by_type)), layout="constrained")
    figure.suptitle(title, fontsize=10, wrap=True)
    grid = figure.subplots(len(by_type), 2, squeeze=False)
    for (times, ratios), (type_name, of_type) in zip(grid, by_type.items(), strict=True):
        for ranks, series in grouped(of_type, lambda row: int(row["ranks"])).items():
            sizes = _column(series, "size")
            (ours,) = times.plot(sizes, _column(series, "time_us"), label=f"redop, {ranks} ranks")
            color = ours.get_color()
            theirs = _column(series, "baseline_time_us")
            times.plot(sizes, theirs, "--", color=color, label=f"{rival}, {ranks} ranks")
            ratios.plot(sizes, _column(series, "ratio"), "o-", color=color, label=f"{ranks} ranks")
            for axes in (times, ratios):
                _label_sizes(axes, series)
        times.set(yscale="log", ylabel=f"{type_name}: microseconds")
        ratios.axhline(1, color="black", linewidth=0.8)
        ratios.set(ylabel=f"{rival}'s time over redop's", ylim=(0, None))
        times.legend(fontsize=7)
        ratios.legend(fontsize=7)
    figure.savefig(path, dpi=100)


def wires(path: Path, title: str, rival: str, rows: list[Row]) -> None:
    by_collective = grouped(rows, lambda row: str(row["collective"]))
    figure = Figure(figsize=(5 * len(by_collective), 3.8), layout="constrained")
    figure.suptitle(title, fontsize=10, wrap=True)
    (grid,) = figure.subplots(1, len(by_collective), squeeze=False, sharey=True)
    layouts = list(grouped(rows, lambda row: str(row["layout"])))
    for axes, (collective, of_collective) in zip(grid, by_collective.items(), strict=True):
        for (layout, _, wire), series in by_wire(of_collective).items():
            style = f"C{layouts.index(layout) % 10}" + ("o-" if wire == "int8" else "--")
            sizes, ratios = _column(series, "size"), _column(series, "ratio")
            axes.plot(sizes, ratios, style, label=f"{layout}, {wire}")
            _label_sizes(axes, series)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=collective, ylabel=f"{rival}'s time over redop's")
        axes.legend(fontsize=7)
    grid[0].set_ylim(bottom=0)
    figure.savefig(path, dpi=100)


def errors(path: Path, rival: str, rows: list[Row]) -> None:
    by_type = grouped(rows, lambda row: str(row["type"]))
    figure = Figure(figsize=(5 * len(by_type), 3.4), layout="constrained")
    (grid,) = figure.subplots(1, len(by_type), squeeze=False)
    for axes, (type_name, of_type) in zip(grid, by_type.items(), strict=True):
        largest = [series[-1] for series in grouped(of_type, lambda row: row["ranks"]).values()]
        ranks = _column(largest, "ranks")
        axes.plot(ranks, _column(largest, "error"), "o-", label="redop")
        axes.plot(ranks, _column(largest, "baseline_error"), "o--", label=largest[0]["baseline"])
        axes.set(title=f"{type_name} avg, against {rival}", xlabel="ranks", xticks=ranks)
        axes.set(ylabel="relative L2 error", ylim=(0, None))
        axes.legend()
    figure.savefig(path, dpi=100)
