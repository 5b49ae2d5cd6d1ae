"""Orders that a text states outright, by "then", "after", "and" or the past perfect."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from llm_etre.algebra import VAGUE, PointRelation
from llm_etre.documents import Event
from llm_etre.predictions import Prediction, Status
from llm_etre.timeline.anchoring import SUBORDINATE, Sentence, main_events
from llm_etre.timeline.factuality import is_earlier
from llm_etre.timeline.words import BE, Word

Stated = tuple[Event, Event, str]  # the event that starts earlier, the other, and the cue

SURE = 0.83  # how often they were right on MATRES's training set: 158 of 191 pairs
_LATER = frozenset("then later afterwards afterward subsequently finally eventually".split())


def stated_orders(sentences: Sequence[Sentence]) -> Iterator[Stated]:
    previous: Event | None = None  # the last main event of the sentence before
    for sentence in sentences:
        words, events = sentence.words, sentence.events
        pasts = [i for i in sorted(events) if words[i].tag in ("VBD", "VBN") or _follows_a_link(words, i)]
        main = [i for i in main_events(sentence, 0) if i in pasts]
        if previous and main and _LATER.intersection(word.text for word in words[: main[0]]):
            yield previous, events[main[0]], "later"
        previous = events[main[-1]] if main else None

        for i, j in pairwise(pasts):
            between = [word.text for word in words[i + 1 : j]]
            links = [text for text in between if text in SUBORDINATE]
            if is_earlier(words, j) and not is_earlier(words, i) and links != ["after"]:
                yield events[j], events[i], "past perfect"
            elif links == ["after"]:
                yield events[j], events[i], "after"
            elif links == ["before"]:
                yield events[i], events[j], "before"
            elif not links and _LATER.intersection(between[-3:]) and {"and", ","}.intersection(between):
                yield events[i], events[j], "later"
            elif not links and between[-1:] == ["and"] and not BE.intersection(between):
                yield events[i], events[j], "and"


def by_wording(predictions: Iterable[Prediction], stated: Iterable[Stated]) -> Iterator[Prediction]:
    """A stated order replaces a less sure answer. It is about starts, so only in a scheme of starts."""
    orders = {(first, second): (PointRelation.BEFORE, cue) for first, second, cue in stated}
    orders |= {(second, first): (PointRelation.AFTER, cue) for (first, second), (_, cue) in orders.items()}
    for prediction in predictions:
        relation, cue = orders.get((prediction.pair.first, prediction.pair.second), (None, ""))
        rules = prediction.scheme.rules
        # A model that gives no confidence keeps its definite answers.
        is_sure = prediction.label not in (None, VAGUE) and (prediction.confidence or 1) >= SURE
        if relation is None or rules.points != ("ss",) or is_sure:
            yield prediction
            continue
        label = rules.decode({"ss": relation})
        yield replace(
            prediction,
            label=label,
            status=Status.OK,
            method="wording",
            probabilities={label: SURE},
            relations={"ss": relation},
            points=prediction.points if label == prediction.label else {},
            reason=f"by the wording: {cue}",
        )


def _follows_a_link(words: Sequence[Word], i: int) -> bool:
    """As in "after leaving"."""
    return words[i].tag == "VBG" and words[i - 1].text in ("after", "before")
