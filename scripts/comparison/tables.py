"""The results as Markdown. A figure that misses its target is in bold."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import TypeVar

from . import plan
from .measure import Row

Key = TypeVar("Key")


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def size_name(size: float) -> str:
    power = min(max(round(size).bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _table(headings: list[str], lines: Iterable[list[str]]) -> str:
    rows = [headings, ["---"] * len(headings), *lines]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _judged(value: float, target: float | None, digits: int = 2) -> str:
    text = f"{value:.{digits}f}"
    return f"**{text}**" if target is not None and value < target else text


def ratios(work: plan.Work, rows: list[Row], has_targets: bool) -> str:
    mean, least = (work.mean, work.least) if has_targets else (None, None)
    series = grouped(rows, lambda row: (row["ranks"], row["type"]))
    sizes = [size_name(row["size"]) for row in next(iter(series.values()))]
    return _table(
        ["ranks", "type", *sizes, "geometric mean"],
        (
            [
                str(ranks),
                type_name,
                *(_judged(row["ratio"], least) for row in group),
                _judged(geometric_mean(row["ratio"] for row in group), mean),
            ]
            for (ranks, type_name), group in series.items()
        ),
    )


def by_wire(rows: list[Row]) -> dict[tuple[str, str, str], list[Row]]:
    return grouped(rows, lambda row: (str(row["layout"]), row["collective"], row["wire"]))


def _wire_table(rows: list[Row], cell: Callable[[Row], str]) -> str:
    series = by_wire(rows)
    sizes = [size_name(row["size"]) for row in next(iter(series.values()))]
    return _table(
        ["nodes x ranks", "collective", "wire", *sizes],
        ([*key, *map(cell, group)] for key, group in series.items()),
    )


def wire_ratios(work: plan.WireWork, rows: list[Row], has_targets: bool) -> str:
    def cell(row: Row) -> str:
        target = work.target(row["layout"], row["collective"], row["wire"], row["size"])
        return _judged(row["ratio"], target if has_targets else None)

    return _wire_table(rows, cell)


def wire_times(rows: list[Row]) -> str:
    return _wire_table(rows, lambda row: f"{row['time_us']:.0f} / {row['baseline_time_us']:.0f}")


def wire_costs(rows: list[Row], rival: str) -> str:
    def line(row: Row) -> list[str]:
        sent = (row["sent"], row["sent_off_node"] and row["sent_off_node"] * row["layout"].per_node)
        return [
            size_name(row["size"]),
            row["path"],
            *("" if each is None else f"{each / row['size']:.3f}" for each in sent),
            *("" if row[key] is None else f"{row[key]:.2g}" for key in ("error", "baseline_error")),
        ]

    costs = ["a rank sends", "leaves a node", "error", f"{rival}'s error"]
    return _table(
        ["nodes x ranks", "collective", "wire", "size", "path", *costs],
        ([*key, *line(group[-1])] for key, group in by_wire(rows).items()),
    )


def share_of_copy(registered: list[Row], folds: list[Row]) -> str:
    """For ranks that share one GPU, whose memory then carries every read and write."""
    copy = max(row["ceiling"] for row in folds)
    largest = [rows[-1] for rows in grouped(registered, lambda r: (r["ranks"], r["type"])).values()]
    return _table(
        ["ranks", "type", "size", "% of copy bandwidth"],
        (
            [
                str(row["ranks"]),
                row["type"],
                size_name(row["size"]),
                _judged(100 * 2 * row["ranks"] * row["algbw"] / copy, 90, 0),
            ]
            for row in largest
        ),
    )


def folds(rows: list[Row], has_targets: bool) -> str:
    ops = list(grouped(rows, lambda row: str(row["redop"])))

    def line(type_name: str, group: list[Row]) -> list[str]:
        target = 75 if group[0]["size"] == group[0]["count"] else 90
        cells = {
            r["redop"]: _judged(r["percent"], target if has_targets else None, 0) for r in group
        }
        return [type_name, *(cells.get(op, "") for op in ops)]

    by_type = grouped(rows, lambda row: str(row["type"]))
    return _table(["type", *ops], (line(*item) for item in by_type.items()))


def against_sum(rows: list[Row], has_targets: bool) -> str:
    target = 1 / 1.05 if has_targets else None

    def line(key: tuple[int, str], group: list[Row]) -> list[str]:
        time = {row["redop"]: row["time_us"] for row in group}
        speeds = (_judged(time["sum"] / time[op], target) for op in plan.AS_FAST_AS_SUM)
        return [str(key[0]), key[1], *speeds]

    series = grouped(rows, lambda row: (row["ranks"], row["type"]))
    return _table(["ranks", "type", *plan.AS_FAST_AS_SUM], (line(*item) for item in series.items()))
