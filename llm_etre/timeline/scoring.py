"""Timelines against gold in the timeline markup: events, factuality, dates, times and order."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from llm_etre._util.files import read_text
from llm_etre._util.progress import say
from llm_etre._util.tables import read_table
from llm_etre.annotations import Factuality
from llm_etre.corpora.markup import AFTER, BEFORE, LabelledText, read_markup
from llm_etre.dates.periods import CALENDAR, Period, period
from llm_etre.documents import Span
from llm_etre.errors import InputError
from llm_etre.metrics import percent
from llm_etre.timeline.result import Timeline

PAIRS_AT_ONCE = 1_000_000


def score_timelines(
    timelines: str | Path | Timeline | Iterable[Timeline], gold: str | Path
) -> dict[str, float]:
    """Timelines, or their .json, .jsonl, .csv or folder, against a file or folder in the markup.

    Documents are matched by id, unless each side has only one.
    """
    golds = {text.document.id: text for text in read_markup(Path(gold))}
    if isinstance(timelines, str | Path):
        found = _stored(Path(timelines))
    else:
        every = [timelines] if isinstance(timelines, Timeline) else timelines
        found = {timeline.document.id: list(timeline.event_rows()) for timeline in every}
    if len(found) == len(golds) == 1:
        found = dict(zip(golds, found.values(), strict=True))
    # In a folder, a document's id starts with its file's name.
    found = {id if id in golds else id.partition(":")[2]: rows for id, rows in found.items()}
    if missing := [id for id in golds if id not in found]:
        if len(missing) == len(golds):
            raise InputError(
                f"no timeline has the id of a document of {gold}; run `llm-etre timeline {gold}`"
            )
        say(f"{len(missing)} gold documents have no events in the timelines, such as {missing[0]}", warn=True)
    for id, text in golds.items():
        for row in found.get(id, ()):
            if not text.document.text.startswith(str(row["event"]).split()[0], int(row["offset"])):
                raise InputError(
                    f"the timeline of {id} is of another text than {gold}; make it from that file"
                )
    return score_events((found.get(id, []), text) for id, text in golds.items())


def _stored(path: Path) -> dict[str, list[Mapping[str, Any]]]:
    path, found = path / "events.csv" if path.is_dir() else path, dict[str, list[Mapping[str, Any]]]()
    try:
        if path.suffix.lower() in (".json", ".jsonl"):
            text = read_text(path)
            data = (
                json.loads(text)
                if path.suffix.lower() == ".json"
                else list(map(json.loads, text.strip().split("\n")))
            )
            found = {each["doc_id"]: each["events"] for each in (data if isinstance(data, list) else [data])}
        else:
            for _, cells in read_table(path, "rank"):
                found.setdefault(cells["doc_id"], []).append(cells)
        for row in (row for rows in found.values() for row in rows):
            int(row["offset"]), int(row["rank"]), row["event"].split()[0], row["date"], row["factuality"]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path} is no timeline; write one with `llm-etre timeline -o`") from None
    return found


def score_events(pairs: Iterable[tuple[Sequence[Mapping[str, Any]], LabelledText]]) -> dict[str, float]:
    """Each timeline's event rows beside its gold. docs/timelines.md defines the figures."""
    counts = sum((_count(rows, gold) for rows, gold in pairs), Counter[str]())
    return {
        "documents": counts["documents"],
        "event_precision": percent(counts["matched"], counts["found"]),
        "event_recall": percent(counts["matched"], counts["gold"]),
        "event_f1": percent(2 * counts["matched"], counts["found"] + counts["gold"]),
        "factuality": percent(counts["right factuality"], counts["matched"]),
        "wrongly_happened": percent(counts["wrongly happened"], counts["did not happen"]),
        "date_precision": percent(counts["true date"], counts["dated"]),
        "date_recall": percent(counts["exact date"], counts["gold date"]),
        "dates_contradicted": percent(counts["contradicted"], counts["dated"]),
        "order": percent(counts["right order"], counts["ordered"]),
        "text_order": percent(counts["in text order"], counts["ordered"]),
        "ordered_pairs": counts["ordered"],
    }


def _count(rows: Sequence[Mapping[str, Any]], gold: LabelledText) -> Counter[str]:
    matched = _matched(rows, [event.span for event in gold.document.events])
    dates = [_on_calendar(label.dates.start) for label in gold.labels]
    counts = Counter(documents=1, found=len(rows), gold=len(dates), matched=len(matched))
    counts["gold date"] = sum(map(bool, dates))
    for number, row in matched.items():
        factuality, wanted = gold.labels[number].factuality, dates[number]
        counts["right factuality"] += row["factuality"] == factuality
        if factuality is not Factuality.HAPPENED:
            counts["did not happen"] += 1
            counts["wrongly happened"] += row["factuality"] == Factuality.HAPPENED
        if row["date"]:
            given = period(str(row["date"]))
            is_exact = bool(wanted and _is_same(given, wanted))
            counts["dated"] += 1
            counts["exact date"] += is_exact
            counts["true date"] += is_exact or bool(wanted and given.holds(wanted))
            counts["contradicted"] += bool(wanted and not given.overlaps(wanted))

    numbers = np.array(sorted(matched), int)
    ranks = np.array([int(matched[number]["rank"]) for number in numbers], int)
    for block in np.array_split(np.arange(len(numbers)), len(numbers) ** 2 // PAIRS_AT_ONCE + 1):
        first, second = np.nonzero(block[:, None] < np.arange(len(numbers)))
        starts = gold.relations(np.column_stack([numbers[block[first]], numbers[second]]))[:, 0]
        signs = (starts == BEFORE).astype(int) - (starts == AFTER)
        counts["ordered"] += int(np.count_nonzero(signs))
        counts["in text order"] += int((signs > 0).sum())
        counts["right order"] += int((signs * (ranks[second] - ranks[block[first]]) > 0).sum())
    return counts


def _matched(rows: Sequence[Mapping[str, Any]], spans: Sequence[Span]) -> dict[int, Mapping[str, Any]]:
    """By gold event, the first row whose words overlap it."""
    matched: dict[int, Mapping[str, Any]] = {}
    for row in rows:
        start = int(row["offset"])
        number = bisect_right(spans, start, key=lambda span: span[1])
        if number < len(spans) and spans[number][0] < start + len(str(row["event"])):
            matched.setdefault(number, row)
    return matched


def _on_calendar(time: Period | None) -> Period | None:
    return time if time and time.scale == CALENDAR else None


def _is_same(given: Period, wanted: Period) -> bool:
    """A time of day counts only where both have one, and a range by its opening."""
    one, other = given.first, wanted.first
    if one.has_clock != other.has_clock:
        one, other = (period(each.value.partition("T")[0]) for each in (one, other))
    return one.overlaps(other) if one.has_clock else (one.start, one.end) == (other.start, other.end)
