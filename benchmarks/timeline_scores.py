"""How good each step of a timeline is. Writes results/timeline/scores.csv.

    python benchmarks/timeline_scores.py CHECKPOINT [--splits dev test]

CHECKPOINT is the default encoder. The prompted model is the default one; its MATRES dev is the sample of
600 pairs on which it was calibrated.
"""

import argparse
import csv
from collections import Counter
from itertools import groupby
from pathlib import Path

from lxml import etree

from llm_etre import evaluate, load_corpus, make_consistent, make_timeline
from llm_etre.corpora.benchmarks import data_folder
from llm_etre.corpora.timeml import read_timeml
from llm_etre.metrics import percent
from llm_etre.predictors.factory import open_predictor
from llm_etre.timeline.reading import Text, read
from llm_etre.timeline.wording import by_wording


def f1_of(found, gold):
    both = len(found & gold)
    return {
        "precision": percent(both, len(found)),
        "recall": percent(both, len(gold)),
        "f1": percent(2 * both, len(found) + len(gold)),
    }


def events(encoder):
    documents = [
        read_timeml(path).document for path in sorted(data_folder().glob("timeml/te3-platinum/*.tml"))
    ]
    gold = {(d.id, event.span) for d in documents for event in d.events}
    for name, finder in (("rules", None), ("tagging head", encoder.find_events)):
        readings = (read(Text(d.id, d.text), (), False, finder, None) for d in documents)
        found = {(r.document.id, event.span) for r in readings for event in r.document.events}
        yield "events", "te3-platinum", name, f1_of(found, gold)


def time_expressions(path):
    """By tid: the span in the text, and the value."""
    spans, offset = {}, 0
    for action, element in etree.iterwalk(etree.parse(path).find(".//TEXT"), ("start", "end")):
        if action == "start" and element.tag == "TIMEX3":
            spans[element.get("tid")] = (
                offset,
                offset + len("".join(element.itertext())),
                element.get("value"),
            )
        offset += len((element.text if action == "start" else element.tail) or "")
    return spans


def dates(split):
    """An anchor claims that the event lies within its date, which TB-Dense calls "is included"."""
    names = {pair.document.id for pair in load_corpus(f"tbdense:{split}").pairs}
    rows = [
        line.split() for line in (data_folder() / "tbdense/TimebankDense.T3.txt").read_text().splitlines()
    ]
    found, gold, counts = set(), set(), Counter()
    for name in sorted(names):
        timeml = read_timeml(path := data_folder() / f"timeml/TimeBank/{name}.tml")
        text, times = (
            Text(name, timeml.document.text, timeml.created[:10], timeml.document.events),
            time_expressions(path),
        )
        reading = read(text, (), False, None, None)
        for _, first, second, label in (row for row in rows if row[0] == name):
            if first[0] == "t":
                first, second, label = (
                    second,
                    first,
                    {"i": "ii", "ii": "i", "a": "b", "b": "a"}.get(label, label),
                )
            if first not in timeml.events or (second not in times and second != "t0"):
                continue
            anchor = reading.anchors.get(timeml.events[first])
            if second in times:
                start, end, value = times[second]
                gold |= {(name, first, second)} if label in ("ii", "s") else set()
                if anchor and anchor.date and anchor.span[0] < end and start < anchor.span[1]:
                    found.add((name, first, second))
                    counts["value", value.startswith(anchor.date[:10])] += 1
            elif anchor and anchor.date and label != "v":  # against the document's own date
                period, day = anchor.period, reading.written
                if period.end <= day.start or period.start >= day.end:
                    counts["side", label == ("b" if period.end <= day.start else "a")] += 1
    yield "dates", f"tbdense:{split}", "event within a time", f1_of(found, gold) | {"count": len(found)}
    for kind, name in (("value", "its value is right"), ("side", "before or after the document's date")):
        total = counts[kind, True] + counts[kind, False]
        yield (
            "dates",
            f"tbdense:{split}",
            name,
            {"precision": percent(counts[kind, True], total), "count": total},
        )


def worded(predictions):
    for document, own in groupby(predictions, key=lambda prediction: prediction.pair.document):
        yield from by_wording(
            own, read(Text(document.id, document.text, None, document.events), (), False, None, None).stated
        )


def repair(models, split):
    for model, name in models.items():
        for scheme in ("tbdense", "matres"):
            corpus = load_corpus(f"{scheme}:{split}")
            corpus = corpus.sample(600) if (name, corpus.name) == ("prompt", "matres:dev") else corpus
            predictions = open_predictor(model, scheme).predict(corpus.pairs)
            steps = {"as predicted": predictions, "repaired": make_consistent(predictions)}
            if scheme == "matres":
                steps["with the wording, repaired"] = make_consistent(list(worded(predictions)))
            for step, own in steps.items():
                changed = sum(p.label != q.label for p, q in zip(own, predictions, strict=True))
                yield (
                    "repair",
                    corpus.name,
                    f"{name}, {step}",
                    {"f1": evaluate(own, corpus).f1, "count": changed},
                )


def inferred(models, split):
    """On TDDMan's pairs whose label says which event starts first."""
    corpus, starts = load_corpus(f"tddman:{split}"), {"BEFORE": "before", "AFTER": "after"}
    rows = [(pair, starts[x]) for pair, x in zip(corpus.pairs, corpus.labels, strict=True) if x in starts]
    in_text = ["before" if pair.first.start < pair.second.start else "after" for pair, _ in rows]

    def scored(answers, among):
        right = sum(answers[i] == rows[i][1] for i in among)
        return {
            "precision": percent(right, len(among)),
            "recall": percent(right, len(rows)),
            "count": len(among),
        }

    yield "inferred", corpus.name, "text order", scored(in_text, range(len(rows)))
    for model, name in models.items():
        predictor, folder = open_predictor(model, "matres"), data_folder() / "timeml/TimeBank"
        timelines = {
            id: make_timeline(folder / f"{id}.tml", predictor) for id in {p.document.id for p, _ in rows}
        }
        answers = [
            timelines[p.document.id].relation(p.first.id, p.second.id).points.get("ss") for p, _ in rows
        ]
        answered = [index for index, answer in enumerate(answers) if answer]
        yield "inferred", corpus.name, name, scored(answers, answered)
        yield (
            "inferred",
            corpus.name,
            f"text order on the pairs that the {name} answers",
            scored(in_text, answered),
        )


def steps(checkpoint, splits):
    models = {f"encoder:{checkpoint}": "encoder", "hf:flan-t5-base": "prompt"}
    for split in splits:
        yield from repair(models, split)
        yield from dates(split)
    if "test" in splits:
        yield from events(open_predictor(f"encoder:{checkpoint}"))
        yield from inferred(models, "test")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--splits", nargs="+", default=["dev", "test"])
    args, results = parser.parse_args(), []
    for step, source, name, figures in steps(args.checkpoint, args.splits):
        results.append(
            {"step": step, "input": source, "what": name} | {k: round(v, 1) for k, v in figures.items()}
        )
        print(*results[-1].values(), sep=", ", flush=True)
    with (Path(__file__).parents[1] / "results/timeline/scores.csv").open("w", newline="") as file:
        writer = csv.DictWriter(
            file, ["step", "input", "what", "precision", "recall", "f1", "count"], lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(results)
