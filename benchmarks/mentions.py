"""Precision and recall of merged mentions, over the pairs of mentions that share a row.

    python benchmarks/mentions.py [dev|test] [--errors]

Each file in corpus/cases is one case, in which an #id holds across documents. The bundled model is given the
labelled events, so that every pair can be judged, and reads all else itself. As in a real folder, only a mail
comes with its date. Tune on dev alone.
"""

import sys
from collections import Counter
from itertools import combinations
from pathlib import Path

import common  # noqa: F401
import pandas
from scipy.stats import binomtest

from llm_etre import make_chronology, make_timelines, open_predictor
from llm_etre.corpora.markup import read_markup


def marked(document):
    text = document.text
    for event in reversed(document.events):
        text = f"{text[: event.start]}<{event.id}>{event.text}</{event.id}>{text[event.end :]}"
    return text


def timelines_of(texts, predictor):
    rows = [(t.document.id, marked(t.document), t.date.value if t.genre == "e-mail" else None) for t in texts]
    return list(make_timelines(pandas.DataFrame(rows, columns=["id", "text", "date"]), predictor))


def judged(texts, chronology):
    """The kind of each pair that is merged or should be, whether it is, whether it should, and the pair."""
    labels = {
        (t.document.id, e.id): own for t in texts for e, own in zip(t.document.events, t.labels, strict=True)
    }
    mentions = [(mention, entry) for entry in chronology.entries for mention in entry.mentions]
    for (one, entry), (other, other_entry) in combinations(mentions, 2):
        a, b = (labels[mention.row["doc_id"], mention.row["event_id"]] for mention in (one, other))
        is_merged, is_same = entry is other_entry, bool(a.id) and a.id == b.id
        if is_merged or is_same:
            differ = a.dates.start and b.dates.start and not a.dates.start.overlaps(b.dates.start)
            kind = "in one document" if one.document == other.document else "across documents"
            yield "with different dates" if differ else kind, is_merged, is_same, (one, other)


def share(right, count):
    if not count:
        return "-"
    low, high = binomtest(right, count).proportion_ci(method="wilson")
    return f"{right / count:.1%} ({right}/{count}; 95% interval {low:.0%} to {high:.0%})"


def report(cases, shows_errors):
    counts = Counter()
    for texts, timelines in cases:
        for kind, is_merged, is_same, pair in judged(texts, make_chronology(timelines)):
            counts.update((own, is_merged, is_same) for own in ("all", kind))
            if shows_errors and is_merged != is_same:
                said = (f"{m.row['event']} ({m.row['date']}, {m.factuality}): {m.quote}" for m in pair)
                print("wrong" if is_merged else "missed", *said, sep="\n    ")
    for kind in ("all", "across documents", "in one document", "with different dates"):
        right, wrong, missed = (counts[kind, *key] for key in ((True, True), (True, False), (False, True)))
        print(f"{kind}: precision {share(right, right + wrong)}, recall {share(right, right + missed)}")


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "corpus" / "cases" / ("test" if "test" in sys.argv else "dev")
    model = open_predictor("encoder:general", "matres", progress=False)
    every = map(read_markup, sorted(folder.glob("*.txt")))
    report([(texts, timelines_of(texts, model)) for texts in every], "--errors" in sys.argv)
