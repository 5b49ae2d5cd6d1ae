"""Signs of how a run goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations, product

import numpy as np

from llm_etre.algebra import VAGUE, Scheme
from llm_etre.evaluation.markup import Row
from llm_etre.evaluation.runs import Run
from llm_etre.metrics import percent, score
from llm_etre.predictions import Status

BINS = 10
FAR = 3  # sentences; all from here on share a row


def diagnostics(runs: Sequence[Run]) -> Iterator[Row]:
    triangles = _triangles(runs[0])
    for run in runs:
        statuses, size = Counter(run.column("status")), len(run.keys)
        closed, impossible = _transitivity(run, triangles)
        bins = list(calibration([run]))
        gaps = sum(row["pairs"] * abs(row["confidence"] - row["accuracy"]) for row in bins)
        yield {
            "run": run.name,
            "follows_text": _follows_text(run, run.labels),
            "gold_follows_text": _follows_text(run, run.gold),
            **{
                str(s): percent(statuses[s], size)
                for s in (Status.CONTRADICTORY, Status.UNPARSED, Status.TIE, Status.TRUNCATED)
            },
            "triangles": closed,
            "intransitive": percent(impossible, closed) if closed else None,
            "calibration_error": gaps / sum(row["pairs"] for row in bins) if bins else None,
        }


def by_distance(runs: Sequence[Run]) -> Iterator[Row]:
    for run in runs:
        rows = defaultdict(list)
        for index, cell in enumerate(run.column("distance")):
            if cell.isdecimal():
                rows[min(int(cell), FAR)].append(index)
        for distance, indices in sorted(rows.items()):
            scores = score((run.gold[i] for i in indices), (run.labels[i] for i in indices))
            apart = f"{distance}{'+' * (distance == FAR)}"
            yield {
                "run": run.name,
                "sentences_apart": apart,
                "pairs": len(indices),
                "accuracy": scores.accuracy,
                "f1": scores.f1,
            }


def calibration(runs: Sequence[Run]) -> Iterator[Row]:
    for run in runs:
        bins = defaultdict(list)
        for cell, gold, label in zip(run.column("confidence"), run.gold, run.labels, strict=True):
            with suppress(ValueError):  # no confidence
                if label and 0 <= (confidence := float(cell)) <= 1:
                    bins[min(int(confidence * BINS), BINS - 1)].append((confidence, gold == label))
        for _, members in sorted(bins.items()):
            confidence, accuracy = (100 * np.mean(members, 0)).tolist()
            yield {"run": run.name, "confidence": confidence, "accuracy": accuracy, "pairs": len(members)}


def _follows_text(run: Run, labels: Sequence[str | None]) -> float | None:
    """Position bias: of the Before and After answers, the share that puts the first-named event first."""
    answers = Counter(zip(labels, run.column("first_in_text"), strict=True))
    along, against = (
        answers["BEFORE", "1"] + answers["AFTER", "2"],
        answers["AFTER", "1"] + answers["BEFORE", "2"],
    )
    return percent(along, along + against) if along + against else None


Edge = tuple[int, bool]  # a pair, and whether it is written the other way round


def _triangles(run: Run) -> list[tuple[Edge, Edge, Edge]]:
    """The edges ab, bc and ac of every three events that are all paired. Repeated ids are other texts."""
    edges: dict[tuple[str, int, str], dict[str, Edge]] = defaultdict(dict)
    for index, (document, first, second, repeat) in enumerate(run.keys):
        edges[document, repeat, min(first, second)][max(first, second)] = (index, first > second)
    return [
        (near[b], further[c], near[c])
        for (document, repeat, _), near in edges.items()
        for b in near
        for further in [edges.get((document, repeat, b), {})]
        for c in further.keys() & near.keys()
    ]


def _transitivity(run: Run, triangles: Sequence[tuple[Edge, Edge, Edge]]) -> tuple[int, int]:
    """The triangles with three definite labels, and those of them that no three intervals could have."""
    if not run.scheme.rules.conditions:  # plain labels say nothing about points
        return 0, 0
    sides = (run.labels, [run.scheme.mirrors.get(label or "") for label in run.labels])
    found = Counter((sides[x][a], sides[y][b], sides[z][c]) for (a, x), (b, y), (c, z) in triangles)
    definite = {labels: count for labels, count in found.items() if not {None, VAGUE} & set(labels)}
    possible = _possible_triangles(run.scheme)
    return sum(definite.values()), sum(count for labels, count in definite.items() if labels not in possible)


@cache
def _possible_triangles(scheme: Scheme) -> set[tuple[str | None, ...]]:
    intervals = list(combinations(range(6), 2))  # six points are enough for any three intervals
    pairs = list(product(intervals, repeat=2))
    answers = [[(a < b, b < a) for a, b in ((s, t), (e, f), (s, f), (e, t))] for (s, e), (t, f) in pairs]
    label = {
        pair: scheme.labels[i] for pair, i in zip(pairs, scheme.rules.hard(np.array(answers)), strict=True)
    }
    return {(label[a, b], label[b, c], label[a, c]) for a, b, c in product(intervals, repeat=3)}
