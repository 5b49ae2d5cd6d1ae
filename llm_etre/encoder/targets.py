"""What a labelled text teaches about each of its passages."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from llm_etre.annotations import EventDates, LinkKind
from llm_etre.corpora.corrected_texts import CorrectedText
from llm_etre.corpora.markup import LabelledText
from llm_etre.dates.normaliser import DateOrder, Direction, normalise, order_in
from llm_etre.dates.periods import REFS, Period
from llm_etre.encoder.inputs import Example, Inputs
from llm_etre.encoder.passages import Tokenised
from llm_etre.encoder.reading_heads import BEGINS, EVENT_TAGS, FIRST_REF, INSIDE, OUTSIDE, Contents

UNKNOWN = -100  # torch's cross-entropy skips it
FAR_WEIGHT = 0.3  # of a pair that is more than a sentence apart: there are many, and most are easy


@dataclass(frozen=True)
class Targets:
    contents: Contents
    states: np.ndarray  # (pairs,) indices into STATES
    weights: np.ndarray  # (pairs,)
    coreference: np.ndarray  # (pairs,): 0, 1 or UNKNOWN
    event_tags: np.ndarray  # (tokens,)
    timex_tags: np.ndarray
    links: np.ndarray  # (events, times, kinds): 0, 1 or UNKNOWN
    references: np.ndarray  # shaped as their logits: whether each gives the expression's value


def passage_targets(
    text: LabelledText | CorrectedText, tokenised: Tokenised, inputs: Inputs
) -> Iterator[tuple[Example, Targets]]:
    if isinstance(text, CorrectedText):
        yield from _corrected_targets(text, tokenised, inputs)
        return
    document = text.document
    events = np.array([tokenised.token_at(event.start) for event in document.events], int)
    refs = {timex: timex.value.value for timex in text.timexes if timex.value and timex.value.value in REFS}
    marked = [timex for timex in text.timexes if timex not in refs]
    timexes = np.array([tokenised.tokens_of(timex.span) for timex in marked], int).reshape(-1, 2)
    sentences = np.array([document.sentence_at(event.start) for event in document.events], int)
    event_tags = np.zeros(len(tokenised.ids), int)
    event_tags[events] = [EVENT_TAGS.index(label.factuality) for label in text.labels]
    timex_tags = np.full(len(tokenised.ids), OUTSIDE if text.has_timexes else UNKNOWN)
    for first, last in timexes:
        timex_tags[first], timex_tags[first + 1 : last + 1] = BEGINS, INSIDE
    for timex, ref in refs.items():
        first, last = tokenised.tokens_of(timex.span)
        timex_tags[first : last + 1] = FIRST_REF + REFS.index(ref)
    values = [*(timex.value for timex in marked), text.date]  # so that DOCUMENT_DATE finds its own
    words = [document.text[slice(*timex.span)] for timex in marked]
    order = order_in(words)

    for passage in tokenised.passages:
        example, shift = inputs.passage(tokenised, passage)
        contents = Contents.of(tokenised, passage, shift, events, timexes)
        example.positions = list(map(tuple, contents.positions[contents.pairs].tolist()))
        pairs, times = contents.events[contents.pairs], [values[number] for number in contents.times]
        tags = np.full((2, len(example.tokens)), UNKNOWN)
        new = slice(passage.new, passage.end)
        tags[:, new.start + shift : new.stop + shift] = event_tags[new], timex_tags[new]
        links = np.array(
            [[_links(text.labels[e].dates, time) for time in times] for e in contents.events], int
        )
        links = links.reshape(len(contents.events), len(times), len(LinkKind))
        links[~contents.is_new_link] = UNKNOWN
        if text.date is None:
            links[:, 0] = UNKNOWN
        references = [
            _references(words[contents.times[place]], times, place, order)
            for place in np.flatnonzero(contents.is_new_time).tolist()
        ]
        yield (
            example,
            Targets(
                contents,
                text.relations(pairs) @ 4 ** np.arange(3, -1, -1),
                np.where(np.diff(sentences[pairs])[:, 0] <= 1, 1, FAR_WEIGHT),
                np.where(_may_lack_id(text, pairs), UNKNOWN, text.is_one_event(pairs)),
                tags[0],
                tags[1],
                links,
                np.array(references, bool).reshape(-1, len(times) * len(Direction) + 1),
            ),
        )


def _corrected_targets(
    text: CorrectedText, tokenised: Tokenised, inputs: Inputs
) -> Iterator[tuple[Example, Targets]]:
    """All is unknown but what the user said of one word."""
    token, spans = tokenised.token_at(text.document.events[0].start), sorted(text.links)
    timexes = np.array([tokenised.tokens_of(span) for span in spans], int).reshape(-1, 2)
    for passage in (each for each in tokenised.passages if each.new <= token < each.end):
        example, shift = inputs.passage(tokenised, passage)
        contents = Contents.of(tokenised, passage, shift, np.array([token]), timexes)
        tags = np.full((2, len(example.tokens)), UNKNOWN)
        for tag in text.tags:
            tags[0, token + shift] = EVENT_TAGS.index(tag)
        links = np.full((1, len(contents.times), len(LinkKind)), UNKNOWN)
        for place, time in enumerate(contents.times[2:], 2):
            links[0, place, list(LinkKind).index(LinkKind.STARTS_IN)] = text.links[spans[time]]
        references = np.zeros((contents.is_new_time.sum(), len(contents.times) * len(Direction) + 1), bool)
        no_pairs = np.zeros(0, int)
        yield example, Targets(contents, no_pairs, no_pairs, no_pairs, tags[0], tags[1], links, references)


def _may_lack_id(text: LabelledText, pairs: np.ndarray) -> np.ndarray:
    """Without ids, two mentions at the same place may or may not be one event."""
    places = np.array([(*label.start, *label.end) for label in text.labels]).reshape(-1, 4)
    has_ids = any(label.id for label in text.labels)
    return np.asarray((places[pairs[:, 0]] == places[pairs[:, 1]]).all(-1) & (not has_ids))


def _links(dates: EventDates, time: Period | None) -> list[int]:
    """In the order of LinkKind. An event lies in every time that holds its date, wherever that is written."""
    if time is None:
        return [UNKNOWN if dates == EventDates() else 0] * len(LinkKind)
    start, end = dates.start, dates.end
    starts_in = int(bool(start and time.holds(start)))
    if start and not starts_in and time.is_range and start.overlaps(time):  # "spring 2020", dated 2020
        starts_in = UNKNOWN
    return [
        starts_in,
        int(bool(end and time.holds(end))),
        int(dates.before == time),
        int(dates.after == time),
    ]


def _references(words: str, times: list[Period | None], place: int, order: DateOrder | None) -> list[bool]:
    """The markup names no reference, so any will do from which the normaliser gets `times[place]`.

    A later one counts only if no other does: two expressions that refer to each other would get no value.
    """
    ways = [*((time, direction) for time in times for direction in Direction), (None, Direction.SAME)]
    orders: list[DateOrder] = [order] if order else ["DMY", "MDY"]
    gives = [any(_is_same(normalise(words, *way, own), times[place]) for own in orders) for way in ways]
    earlier = place * len(Direction)
    if any(gives[:earlier]):
        gives[earlier:-1] = [False] * (len(gives) - earlier - 1)
    return gives


def _is_same(found: Period | None, value: Period | None) -> bool:
    """A season, a week or a time of day may be dated more or less exactly."""
    if found is None or value is None:
        return found is value
    if found.is_range or value.is_range or (found.has_clock and value.has_clock):
        return found.overlaps(value)
    return found.holds(value) and value.holds(found)
