"""A comparison's figures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.ticker
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from llm_etre.evaluation.analyses import ERRORS
from llm_etre.evaluation.costs import frontier
from llm_etre.evaluation.markup import Row
from llm_etre.evaluation.statistics import LEVEL

MOST_BARS, MOST_LINES = 24, 8  # the best runs; the tables have them all
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#000000", "#999999"]
_OVER_SEEDS = "F1: the mean over seeds, with a band of one SD"
STYLE: Any = {
    "text.parse_math": False,  # a $ in a run's name is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "axes.formatter.use_mathtext": False,
}


def save_figures(title: str, tables: Mapping[str, Sequence[Row]], folder: Path, suffix: str) -> list[Path]:
    """Write each figure as PDF and PNG; return the PNG files."""
    pictures = []
    with matplotlib.rc_context(STYLE):
        for name, figure in _draw(tables):
            figure.suptitle(title, fontsize=10)
            pictures.append(folder / f"{name}{suffix}.png")
            figure.savefig(pictures[-1], dpi=130, metadata={"Software": None})
            figure.set_layout_engine("none")  # the first save has laid it out
            figure.savefig(pictures[-1].with_suffix(".pdf"), metadata={"CreationDate": None})
    return pictures


def _draw(tables: Mapping[str, Sequence[Row]]) -> Iterator[tuple[str, Figure]]:
    board = tables["leaderboard"]
    models = [row for row in board if row["state"] not in ("baseline", "published")]
    best = [row["run"] for row in models]
    # A run keeps its colour from figure to figure.
    colours = dict(zip(best, COLOURS, strict=False))
    worse = set(best[MOST_BARS:])
    yield "leaderboard", _leaderboard([row for row in board if row["run"] not in worse])
    if any(row["p_holm"] is not None for row in tables["effects"]):
        yield "effects", _effects(tables["effects"])
    yield "errors", _errors(_of(tables["errors"], best[:MOST_BARS]))
    if any(row["tokens"] for row in tables["cost"]):
        yield "efficiency", _efficiency(tables["cost"])
    if rows := _of(tables["calibration"], best):
        figure = _lines(rows, "run", "confidence", "accuracy", "confidence (%)", "accuracy (%)", colours)
        figure.axes[0].plot([0, 100], [0, 100], ":", color="grey", zorder=0)
        yield "calibration", figure
    if tables["samples"]:
        rows = _mean_curves(tables["samples"])
        yield "samples", _lines(rows, "runs", "samples", "f1", "samples in the vote", _OVER_SEEDS, {})
    if tables["low_data"]:
        yield (
            "low_data",
            _lines(tables["low_data"], "runs", "percent", "f1", "training pairs (%)", _OVER_SEEDS, {}),
        )


def _mean_curves(samples: Sequence[Row]) -> list[Row]:
    """One curve for all of a system's seeds. The system that ends highest comes first."""
    points = {(row["runs"], row["samples"]): row | {"f1": row["f1_mean"]} for row in samples}
    last = {name: row["f1"] for (name, _), row in sorted(points.items())}
    return sorted(points.values(), key=lambda row: (-last[row["runs"]], row["samples"]))


def _of(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    rank = {name: number for number, name in enumerate(names)}
    return sorted((row for row in rows if row["run"] in rank), key=lambda row: rank[row["run"]])


def _short(name: str) -> str:
    name = re.sub(r"\.input-[^.]+", "", name)  # the title says it
    return name if len(name) <= 60 else f"{name[:22]}…{name[-37:]}"


def _bars(rows: Sequence[Row]) -> tuple[Figure, Any]:
    figure = Figure((8, 1.4 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(rows)), [_short(row["run"]) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return figure, axes


def _legend(figure: Figure, columns: int) -> None:
    handles = [line for line in figure.axes[0].lines if line.get_gid()]
    # Given outright, because matplotlib hides a label that starts with an underscore.
    figure.legend(
        handles, [str(line.get_gid()) for line in handles], loc="outside lower center", ncols=columns
    )


def _leaderboard(rows: Sequence[Row]) -> Figure:
    figure, axes = _bars(rows)
    colours = [
        {"baseline": "#999999", "incomplete": COLOURS[3], "published": COLOURS[1]}.get(
            row["state"], COLOURS[0]
        )
        for row in rows
    ]
    lows, highs = (
        [row["f1"] if row[key] is None else row[key] for row in rows] for key in ("f1_low", "f1_high")
    )
    axes.hlines(range(len(rows)), lows, highs, colors=colours)
    axes.scatter([row["f1"] for row in rows], range(len(rows)), c=colours, zorder=3)
    if published := [(row["published_f1"], y) for y, row in enumerate(rows) if row["published_f1"]]:
        axes.plot(
            *zip(*published, strict=True), "x", color=COLOURS[1], gid="published (the paper's own model)"
        )
        _legend(figure, 1)
    axes.set_xlabel("F1, with its 95% interval over documents")
    axes.grid(axis="x", color="#EEEEEE")
    return figure


def _effects(rows: Sequence[Row]) -> Figure:
    """The largest differences, in the table's order."""
    tested = [row for row in rows if row["p_holm"] is not None]
    largest = sorted(tested, key=lambda row: -abs(row["difference"]))[:MOST_BARS]
    rows = [row for row in tested if row in largest]
    names = (f"{row['factor']}: {row['level'][:20]} (against {row['reference'][:20]})" for row in rows)
    figure, axes = _bars([{"run": " ".join(name.split())} for name in names])
    axes.axvline(0, color="#999999", linewidth=0.8)
    for y, row in enumerate(rows):
        if row["low"] is not None:
            axes.hlines(y, row["low"], row["high"], color=COLOURS[0])
        fill = COLOURS[0] if row["p_holm"] <= LEVEL else "white"
        axes.plot(row["difference"], y, "o", color=COLOURS[0], markerfacecolor=fill)
    axes.set_xlabel("difference in F1, with its 95% interval\n(filled: significant after Holm's correction)")
    return figure


def _errors(rows: Sequence[Row]) -> Figure:
    figure, axes = _bars(rows)
    left = [0] * len(rows)
    for kind in ERRORS:
        axes.barh(range(len(rows)), [row[kind] for row in rows], left=left, label=kind.replace("_", " "))
        left = [before + row[kind] for before, row in zip(left, rows, strict=True)]
    axes.set_xlabel("wrong pairs")
    figure.legend(loc="outside lower center", ncols=len(ERRORS))
    return figure


def _efficiency(rows: Sequence[Row]) -> Figure:
    costs = {"tokens": "tokens", "seconds": "seconds", "cost": "dollars"}
    keys = [key for key in costs if any(row[key] for row in rows)]
    figure = Figure((8, 3.8), layout="constrained")
    # Named are the best of those that no cheaper one beats, and then the best of the rest.
    named = sorted(rows, key=lambda row: not row["efficient"])[: MOST_LINES - 1]
    for axes, key in zip(figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], keys, strict=True):
        known, best = [row for row in rows if row[key] is not None], frontier(rows, key)
        axes.scatter([row[key] for row in known], [row["f1"] for row in known], 8, "#BBBBBB", clip_on=False)
        axes.step([row[key] for row in best], [row["f1"] for row in best], ":", where="post", color="grey")
        for row, colour in zip(named, COLOURS, strict=False):
            amount = float("nan") if row[key] is None else row[key]
            axes.plot(amount, row["f1"], "o", color=colour, gid=_short(row["runs"]), clip_on=False)
        axes.set(xlabel=costs[key], xlim=(0, None))
        axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep="") if key == "tokens" else "{x:g}")
    figure.axes[0].set_ylabel("F1")
    _legend(figure, 2)
    return figure


def _lines(
    rows: Sequence[Row], by: str, x: str, y: str, x_label: str, y_label: str, colours: Mapping[str, str]
) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    names = list(dict.fromkeys(row[by] for row in rows))[:MOST_LINES]
    spare = [colour for colour in COLOURS if colour not in map(colours.get, names)]
    for name in names:
        # A calibration bin of a few pairs is noise.
        own = [row for row in rows if row[by] == name and row.get("pairs", 10) >= 10]
        xs, ys, spreads = ([row.get(key) or 0 for row in own] for key in (x, y, f"{y}_sd"))
        [line] = axes.plot(
            xs, ys, "o-", markersize=4, color=colours.get(name) or spare.pop(0), gid=_short(name)
        )
        if any(spreads):
            band = np.subtract(ys, spreads), np.add(ys, spreads)
            axes.fill_between(xs, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    _legend(figure, 2)
    return figure
