"""Which dates belong to which events."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

from llm_etre.documents import Document, Event, Span
from llm_etre.timeline.dates import DateOrder, Expression, Period, find_expressions, resolve
from llm_etre.timeline.factuality import HYPOTHETICAL, PLANNED, Factuality, is_earlier
from llm_etre.timeline.layout import Block
from llm_etre.timeline.words import Word

# By the word before the date: how the event stands to it.
_KINDS = {"since": "starts", "from": "starts", "before": "before", "after": "after"}
_KINDS |= dict.fromkeys(("until", "till", "by", "through", "to", "than", "between"), "")
SUBORDINATE = frozenset(
    "that who which whom whose where when after before because since until while if".split()
)
_REPORTING = ("said", "say", "told", "tell", "report", "state", "announc", "recall", "claim", "note", "deni")
NEAR = 12  # words between an event and its date


@dataclass(frozen=True, slots=True)
class Anchor:
    span: Span  # of the expression
    period: Period | None  # None where it is ambiguous
    kind: str = "within"  # or starts, before, after

    @property
    def date(self) -> str:
        return self.period.value if self.period and self.kind in ("within", "starts") else ""


@dataclass(frozen=True, slots=True)
class Sentence:
    span: Span
    words: Sequence[Word]
    events: Mapping[int, Event]  # by the index of their word


def anchor_events(
    document: Document,
    sentences: Sequence[Sentence],
    blocks: Sequence[Block],
    facts: Mapping[Event, Factuality],
    written: Period | None,
    order: DateOrder | None,
) -> dict[Event, Anchor]:
    """An entry's stamp holds for what happened in it, and a dated heading's up to the next heading."""
    anchors: dict[Event, Anchor] = {}
    heading: Anchor | None = None
    # `today` is what "yesterday" is read against, and `reached` the day of a bare clock time.
    today = reached = written
    is_lost = False  # the last stamp's day is ambiguous, so clock times are too
    # A lone "Date:" says when the text was written. Several say when its parts happened.
    dates_itself = sum(block.is_date_field for block in blocks) == 1
    for block in blocks:
        stamp = None if block.is_heading else heading
        if block.stamp:
            base = written if block.stamp.date else reached
            period = None if is_lost and not block.stamp.date else resolve(block.stamp, base, False, order)
            stamp = None if dates_itself and block.is_date_field else Anchor(block.stamp.span, period)
            if block.stamp.date:
                reached = resolve(replace(block.stamp, clock=""), written, False, order)
                reached = reached if reached and reached.end - reached.start == timedelta(days=1) else None
                today, is_lost = today if block.stamp.is_relative else reached, reached is None
        heading = stamp if block.is_heading else heading

        first, last = (document.sentence_at(offset) for offset in (block.span[0], block.span[1] - 1))
        day = reached  # a date in the prose holds for the clock times that follow it in its paragraph
        for sentence in sentences[first : last + 1]:
            found = [
                e
                for e in find_expressions(document.text, sentence.span)
                if not block.stamp or e.span != block.stamp.span
            ]
            own: dict[Event, Anchor] = {}
            for expression in found:
                kind, events = _governed(sentence, expression)
                is_ahead = any(facts[event] is PLANNED for event in events[:1])
                base = today if expression.date else day
                period = (
                    None if is_lost and not expression.date else resolve(expression, base, is_ahead, order)
                )
                if expression.date and kind == "within":
                    day = resolve(replace(expression, clock=""), today, is_ahead, order)
                for event in events if kind else ():
                    own[event] = _finer(own.get(event), Anchor(expression.span, period, kind))
            if stamp:
                main = (sentence.events[i] for i in main_events(sentence, 0))
                own = {event: stamp for event in main if facts[event] not in (PLANNED, HYPOTHETICAL)} | own
            anchors |= own
    return _without_rollovers(anchors)


def _finer(earlier: Anchor | None, later: Anchor) -> Anchor:
    is_finer = later.period and later.period.is_moment
    return later if earlier is None or is_finer else earlier


def _governed(sentence: Sentence, expression: Expression) -> tuple[str, list[Event]]:
    """A date that opens its clause holds for the events that follow; any other for the nearest before it."""
    words = sentence.words
    first, past = (bisect_left(words, offset, key=lambda word: word.start) for offset in expression.span)
    lead = next(
        (
            w.text
            for w in reversed(words[max(0, first - 2) : first])
            if w.text not in ("the", "late", "early")
        ),
        "",
    )
    kind = "" if lead in ("each", "every") else _KINDS.get(lead, "within")
    for i in range(first - 1, max(-1, first - NEAR), -1):
        if i in sentence.events:
            return kind, [sentence.events[i]]
        if words[i].text in (";", "but", "then") or words[i].text in SUBORDINATE - {lead}:
            break
        opens_a_clause = words[i].text in (",", "and") and i >= first - 2 and words[i].text != lead
        if opens_a_clause and any(j in sentence.events for j in range(past, past + NEAR)):
            break
    following = list(main_events(sentence, past))
    if any(i < first for i in sentence.events):
        return kind, [sentence.events[i] for i in following[:1]]
    # Past the first event, nouns and infinitives tend to name other times.
    finite = (i for i in following[1:] if words[i].tag in ("VBD", "VBN", "VBZ") or words[i - 1].text == "and")
    return kind, [sentence.events[i] for i in (*following[:1], *finite)]


def main_events(sentence: Sentence, start: int) -> Iterator[int]:
    """Their words from `start` on, outside reported speech, subordinate clauses and the past perfect."""
    words, is_main, may_resume = sentence.words, True, False
    for i in range(start, len(words)):
        text = words[i].text
        if text in SUBORDINATE or text in (",", ";") or (text == "and" and may_resume):
            is_main = text not in SUBORDINATE
        # "She reported pain and was admitted" reports no clause.
        may_resume = may_resume and not (words[i].is_verb or text in SUBORDINATE)
        if i in sentence.events and is_main:
            if not is_earlier(words, i) and words[i - 1].text not in ("previous", "earlier", "prior"):
                yield i
            if words[i].is_verb and text.startswith(_REPORTING):
                is_main, may_resume = False, True


def _without_rollovers(anchors: dict[Event, Anchor]) -> dict[Event, Anchor]:
    """Times with no day, or days with no year, cannot be ordered if they may lie on both sides of its end."""
    periods = [anchor.period for anchor in anchors.values() if anchor.period]
    times = [period.start for period in periods if period.lacks == "day"]
    days = [period.start for period in periods if period.lacks == "year"]
    unsure = {
        "day": any(a.hour >= 20 and b.hour < 5 for a, b in pairwise(times)),
        "year": bool(days) and max(days) - min(days) > timedelta(days=240),
    }
    return {
        event: replace(anchor, period=None) if anchor.period and unsure.get(anchor.period.lacks) else anchor
        for event, anchor in anchors.items()
    }
