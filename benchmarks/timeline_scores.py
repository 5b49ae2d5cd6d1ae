"""How good a model's timelines are, on our own corpus and on people's labels.

    python benchmarks/timeline_scores.py [--model encoder:general] [--split dev] [--only own ...] [-o FILE]

E3C and TDG are read from the folder `evaluation` beside the corpora, and are skipped where it is missing.
docs/model-card.md defines each figure.
"""

import argparse
import csv
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lxml import etree

from llm_etre import Document, Event, Pair, evaluate, load_corpus, tune_process
from llm_etre.annotations import DOCUMENT_DATE, LinkKind
from llm_etre.corpora.benchmarks import data_folder
from llm_etre.corpora.markup import read_markup
from llm_etre.corpora.timeml import read_timeml
from llm_etre.metrics import percent
from llm_etre.predictors.factory import open_predictor
from llm_etre.timeline.making import Options, TimelineMaker
from llm_etre.timeline.reading import Text
from llm_etre.timeline.scoring import score_events

ROOT = Path(__file__).parents[1]
EVALUATION = data_folder().parent / "evaluation"


def timelines(model, texts):
    return TimelineMaker(open_predictor(model, "matres"), Options()).make(texts).timelines


def f1_of(found, gold):
    both = len(found & gold)
    f1 = percent(2 * both, len(found) + len(gold))
    return {"precision": percent(both, len(found)), "recall": percent(both, len(gold)), "f1": f1}


def own(model, split):
    golds = read_markup(ROOT / "corpus" / split)
    made = timelines(model, [Text(g.document.id, g.document.text, g.date and g.date.value) for g in golds])
    both = [(timeline.event_rows(), gold) for timeline, gold in zip(made, golds, strict=True)]
    yield f"corpus/{split}", score_events(both)
    long = [(rows, gold) for rows, gold in both if len(gold.document.text.split()) > 1000]
    yield f"corpus/{split}, over 1,000 words", score_events(long)


def pairs(model, split):
    for name in ("matres", "tbdense"):
        corpus = load_corpus(f"{name}:{split}")
        yield corpus.name, {"f1": evaluate(open_predictor(model, name).predict(corpus.pairs), corpus).f1}


def e3c(model, split):
    """BEFORE links between events. The first half of the files is dev."""
    paths, texts, links = sorted((EVALUATION / "e3c").glob("*.xml")), [], []
    for path in paths[: len(paths) // 2] if split == "dev" else paths[len(paths) // 2 :]:
        by_id = {e.get("{http://www.omg.org/XMI}id"): e for e in etree.parse(path).getroot()}
        text = next(e.get("sofaString") for e in by_id.values() if e.get("sofaString"))
        spans = {
            id: (int(e.get("begin")), int(e.get("end")))
            for id, e in by_id.items()
            if e.tag.endswith("}EVENT")
        }
        events = {span: Event.at(f"e{n}", text, *span) for n, span in enumerate(sorted(set(spans.values())))}
        texts.append(Text(path.stem, text, None, tuple(events.values())))
        links.append(
            [
                (events[span], events[spans[link.get("target")]])
                for id, span in spans.items()
                for link in map(by_id.get, by_id[id].get("TLINK", "").split())
                if link.get("role") == "BEFORE" and link.get("target") in spans
            ]
        )
    counts, predictor = Counter(), open_predictor(model, "matres")
    for timeline, text, own_links in zip(timelines(model, texts), texts, links, strict=True):
        ranks, document = {each.event: each.rank for each in timeline.events}, Document(text.id, text.text)
        for p in predictor.predict([Pair(document, *link) for link in own_links]):
            counts["links"] += 1
            counts["by pair"] += p.probabilities["BEFORE"] > p.probabilities["AFTER"]
            counts["by rank"] += ranks[p.pair.first] < ranks[p.pair.second]
            counts["text order"] += p.pair.first.start < p.pair.second.start
    total = counts.pop("links")
    yield f"e3c:{split}", {name: percent(count, total) for name, count in counts.items()} | {"links": total}


def linked(model, texts):
    """For each text, its events' ids with the span of every time that they start in; None is its date."""
    documents = [Document(text.id, text.text, text.events) for text in texts]
    for document, read in zip(
        documents, open_predictor(model).annotator(documents, [False] * len(texts)), strict=True
    ):
        ids = {event.span: event.id for event in document.events}
        yield [
            (
                ids[read.events[link.event]],
                None if link.time == DOCUMENT_DATE else read.timexes[link.time].span,
            )
            for link in read.links
            if link.kind is LinkKind.STARTS_IN and link.probability > 0.5
        ]


def time_spans(path):
    spans, offset = {}, 0
    for action, element in etree.iterwalk(etree.parse(path).find(".//TEXT"), ("start", "end")):
        if action == "start" and element.tag == "TIMEX3":
            spans[element.get("tid")] = offset, offset + len("".join(element.itertext()))
        offset += len((element.text if action == "start" else element.tail) or "")
    return spans


def timebank_links(path):
    """The events that TimeBank's own annotators put within a time."""
    root, links = etree.parse(path), set()
    events = {each.get("eiid"): each.get("eventID") for each in root.iter("MAKEINSTANCE")}
    for link in (each.attrib for each in root.iter("TLINK")):
        if link["relType"] in ("SIMULTANEOUS", "INCLUDES" if "timeID" in link else "IS_INCLUDED"):
            event = link.get("eventInstanceID") or link.get("relatedToEventInstance")
            links.add((events.get(event), link.get("timeID") or link.get("relatedToTime")))
    return links


def meets(one, other):
    return bool(one and other) and one[0] < other[1] and other[0] < one[1]


def event_times(model, split):
    """TB-Dense's rows of an event and a time expression. A link claims "is included" or "simultaneous"."""
    names = sorted({pair.document.id for pair in load_corpus(f"tbdense:{split}").pairs})
    paths = [data_folder() / f"timeml/TimeBank/{name}.tml" for name in names]
    documents = [read_timeml(path).document for path in paths]
    rows = [
        line.split() for line in (data_folder() / "tbdense/TimebankDense.T3.txt").read_text().splitlines()
    ]
    found, gold, vague, by_people = set(), set(), set(), set()
    texts = [Text(name, each.text, None, each.events) for name, each in zip(names, documents, strict=True)]
    for name, path, links in zip(names, paths, linked(model, texts), strict=True):
        times, within = time_spans(path), timebank_links(path)
        for _, first, second, label in (row for row in rows if row[0] == name):
            event, time, inside = (second, first, "i") if first[0] == "t" else (first, second, "ii")
            if event[0] == "e" and time in times:
                gold |= {(name, event, time)} if label in (inside, "s") else set()
                vague |= {(name, event, time)} if label == "v" else set()
                by_people |= {(name, event, time)} if (event, time) in within else set()
                found |= {
                    (name, event, time) for id, span in links if id == event and meets(span, times[time])
                }
    definite = {"precision without vague rows": f1_of(found - vague, gold)["precision"]}
    yield f"tbdense:{split}, event within a time", f1_of(found, gold) | definite
    yield f"tbdense:{split}, the same by TimeBank's annotators", f1_of(by_people, gold)


def tdg(model, split):
    """TDG gives an event one reference time. Ours is right if that is a time that it is "included" in."""
    texts, golds = [], []
    for entry in (EVALUATION / "tdg" / f"{split}.txt").read_text().split("filename:")[1:]:
        sentences, _, edges = entry.partition("SNT_LIST\n")[2].partition("EDGE_LIST")
        text, lines = sentences, list(re.finditer(r".*\n", sentences))
        words = [[word.span() for word in re.compile(r"\S+").finditer(text, *line.span())] for line in lines]

        def span(node, words=words):
            sentence, first, last = map(int, node.split("_"))
            return words[sentence][first][0], words[sentence][last][1]

        rows = [line.split("\t") for line in edges.strip().splitlines()]
        times = {row[0] for row in rows if row[1] == "Timex"}
        events = sorted({row[0] for row in rows if row[1] == "Event"}, key=span)
        texts.append(Text("", text, None, tuple(Event.at(node, text, *span(node)) for node in events)))
        included = (row for row in rows if row[1] == "Event" and row[2] in times and row[3] == "included")
        golds.append({row[0]: span(row[2]) for row in included if not row[2].startswith("0_")})
    counts = Counter()
    for text, gold, links in zip(texts, golds, linked(model, texts), strict=True):
        in_body = [(id, span) for id, span in links if span and span[0] > text.text.index("\n")]
        counts.update(gold=len(gold), found=len(dict(in_body)))
        counts["right"] += len({id for id, span in in_body if meets(span, gold.get(id))})
    precision, recall = (percent(counts["right"], counts[key]) for key in ("found", "gold"))
    yield f"tdg:{split}, event within a time", {"precision": precision, "recall": recall}


def events(model, split):
    folder = "te3-platinum" if split == "test" else "AQUAINT"
    documents = [
        read_timeml(path).document for path in sorted(data_folder().glob(f"timeml/{folder}/*.tml"))[:20]
    ]
    read = open_predictor(model).annotator(
        [replace(d, events=()) for d in documents], [True] * len(documents)
    )
    found = {(d.id, span) for d, each in zip(documents, read, strict=True) for span in each.events}
    yield f"{folder}, events", f1_of(found, {(d.id, event.span) for d in documents for event in d.events})


PARTS = {part.__name__: part for part in (own, pairs, e3c, event_times, tdg, events)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="encoder:general")
    parser.add_argument("--split", default="dev", choices=["dev", "test"])
    parser.add_argument("--only", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("-o", "--output", type=Path)
    args, results = parser.parse_args(), []
    tune_process()
    for part in args.only:
        if part in ("e3c", "tdg") and not (EVALUATION / part).is_dir():
            print(f"{part}: not run, since {EVALUATION / part} is missing", file=sys.stderr)
            continue
        for source, figures in PARTS[part](args.model, args.split):
            print(source, {name: round(value, 1) for name, value in figures.items()}, flush=True)
            results += [(source, name, round(value, 1)) for name, value in figures.items()]
    if args.output:
        with args.output.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("input", "figure", "value"), *results])
