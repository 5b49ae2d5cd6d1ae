"""The paper's analyses, and scores by label and by seed. Each takes runs on the same pairs."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from llm_etre.algebra import VAGUE
from llm_etre.evaluation.markup import Row
from llm_etre.evaluation.runs import Run
from llm_etre.evaluation.systems import alike, by_system, draws, is_seeded, shared_name
from llm_etre.metrics import percent, score
from llm_etre.predictions import ABSTAINED, majority


def confusion(runs: Sequence[Run]) -> Iterator[Row]:
    for run in runs:
        counts = Counter(zip(run.gold, run.labels, strict=True))
        for gold in run.scheme.labels:
            for label in (*run.scheme.labels, None):
                yield {"run": run.name, "gold": gold, "label": label or "none", "pairs": counts[gold, label]}


def by_label(runs: Sequence[Run]) -> Iterator[Row]:
    for run in runs:
        gold, predicted = Counter(run.gold), Counter(run.labels)
        correct = Counter(g for g, p in zip(run.gold, run.labels, strict=True) if g == p)
        for label in run.scheme.labels:
            yield {
                "run": run.name,
                "label": label,
                "gold": gold[label],
                "predicted": predicted[label],
                "precision": percent(correct[label], predicted[label]),
                "recall": percent(correct[label], gold[label]),
                "f1": percent(2 * correct[label], gold[label] + predicted[label]),
            }


ERRORS = ("wrong_direction", "other_label", "said_vague", "missed_vague", "no_label")


def errors(runs: Sequence[Run]) -> Iterator[Row]:
    """Figure 4 counts the gold-definite pairs: its Vague is `said_vague`, and its NV the first two kinds."""
    for run in runs:
        counts = dict.fromkeys(ERRORS, 0)
        for (gold, label), count in Counter(zip(run.gold, run.labels, strict=True)).items():
            if label is None:
                counts["no_label"] += count
            elif label != gold and VAGUE in (label, gold):
                counts["said_vague" if label == VAGUE else "missed_vague"] += count
            elif label != gold:
                counts["wrong_direction" if label == run.scheme.mirrors.get(gold) else "other_label"] += count
        yield {"run": run.name, **counts}


def label_order(runs: Sequence[Run]) -> Iterator[Row]:
    """Runs that differ in nothing but the order in which their prompt lists the labels."""
    for group in alike(runs, "label_order", "strategy"):
        if len({run.predictor.get("strategy_settings", {}).get("label_order") for run in group}) > 1:
            spread = max(run.scores.f1 for run in group) - min(run.scores.f1 for run in group)
            changed = sum(len(set(labels)) > 1 for labels in zip(*(run.labels for run in group), strict=True))
            for run in group:
                yield {
                    "run": run.name,
                    "order": run.predictor["strategy_settings"]["label_order"],
                    "f1": run.scores.f1,
                    "said_before": percent(run.labels.count("BEFORE"), len(run.labels)),
                    "f1_range": spread,
                    "pairs_changed": percent(changed, len(run.labels)),
                }


def by_samples(runs: Sequence[Run]) -> Iterator[Row]:
    """The vote over the first k stored samples, which is what a run with k samples would have had."""
    voting = [run for run in runs if any(run.column("votes")) and _counts_votes(run)]
    for group in by_system(voting):
        curves = list(map(_curve, group))
        for run, curve in zip(group, curves, strict=True):
            for k, f1 in enumerate(curve):
                # A run that stopped early keeps its last vote.
                seeds = [other[min(k, len(other) - 1)] for other in curves]
                yield {
                    "run": run.name,
                    "samples": k + 1,
                    "f1": f1,
                    "runs": shared_name(group),
                    "f1_mean": statistics.mean(seeds),
                    "f1_sd": statistics.stdev(seeds) if seeds[1:] else None,
                }


def _counts_votes(run: Run) -> bool:
    """The `votes` column holds no weights, and in an ensemble no samples."""
    is_weighted = run.predictor.get("strategy_settings", {}).get("vote") == "confidence"
    return not is_weighted and run.method not in ("ensemble", "cascade")


def _curve(run: Run) -> list[float]:
    votes = [[None if vote == ABSTAINED else vote for vote in cell.split()] for cell in run.column("votes")]
    return [
        score(run.gold, [majority(each[:k]) or (VAGUE if any(each[:k]) else None) for each in votes]).f1
        for k in range(1, max(map(len, votes)) + 1)
    ]


def by_seed(runs: Sequence[Run]) -> Iterator[Row]:
    for group in alike(runs, "seed"):
        if len(group) > 1:
            yield {"runs": shared_name(group), "seeds": draws(group), **_spread(group)}


def low_data(runs: Sequence[Run]) -> Iterator[Row]:
    """Table 3: encoders that differ only in their share of the training pairs, and in their seed."""
    for family in alike([run for run in runs if "recipe" in run.predictor], "seed", "fraction"):
        shares = alike(family, "seed")
        for group in (
            sorted(shares, key=lambda group: group[0].predictor["recipe"]["fraction"]) if shares[1:] else ()
        ):
            share = 100 * float(group[0].predictor["recipe"]["fraction"])
            yield {"runs": shared_name(family), "percent": share, "seeds": draws(group), **_spread(group)}


def _spread(group: Sequence[Run]) -> Row:
    """Copies of one result have no spread, and a 0 would pass for stability."""
    has_spread = len(group) > 1 and is_seeded(group[0].predictor)
    row: Row = {}
    for metric in ("f1", "macro_f1"):
        values = [getattr(run.scores, metric) for run in group]
        row |= {
            metric: statistics.mean(values),
            f"{metric}_sd": statistics.stdev(values) if has_spread else None,
        }
    return row


Analysis = Callable[[Sequence[Run]], Iterator[Row]]
