"""The values of a document's time expressions, from the references that the model finds likely.

Each expression gets a distribution over values, in text order, so that one doubt does not break the chain.
The model sees no values, so two priors add what it cannot know: a story seldom jumps far from its
reference, or from the full dates around it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from llm_etre.annotations import DOCUMENT_DATE, Reference, Timex
from llm_etre.dates.arithmetic import DAY
from llm_etre.dates.normaliser import DateOrder, Direction, normalise, order_in
from llm_etre.dates.periods import CALENDAR, YEARLESS, Period, period
from llm_etre.documents import Span
from llm_etre.layout import stands_alone

Distribution = Mapping[Period | None, float]  # None: it has no value

KEPT = 4  # values of an expression
LIKELY = 0.3  # what a value needs at all
SURE = 0.6  # what it needs to win over a longer time that holds it
NO_VALUE = 0.5  # the weight of a reference from which no value follows
BORROWED = 0.5  # the weight of an earlier month, in the place of a reference that has no value
STEP_DECAY, ANCHOR_DECAY = 0.2, 1.5  # powers of the distance from the reference, and from a full date
ANCHORS, ANCHOR_REACH = 2, 120 * DAY  # full dates on each side, and the distance at which they start to fade


def resolve(
    text: str, timexes: Sequence[Timex], written: Period | None, order: DateOrder | None
) -> list[Timex]:
    """The second round is for expressions that need a later one, as in "on 3 and 5 March 2024"."""
    if not any(timex.references for timex in timexes):
        return list(timexes)
    words = [text[slice(*timex.span)] for timex in timexes]
    order = order or order_in(words) or _order_of(words, written)
    # In "from 3 to 7 June", the number alone says nothing, and it opens the range that both make.
    ranges = {
        number: text[one.span[0] : other.span[1]]
        for number, (one, other) in enumerate(pairwise(timexes))
        if words[number].isdigit() and len(words[number]) <= 2
    }
    ranges = {number: both for number, both in ranges.items() if _is_range(both, order)}
    chain = _Chain([words[n + (n in ranges)] for n in range(len(words))], timexes, written, order)
    datelines = [None if written else _dateline(text, timex.span, order) for timex in timexes]
    for _ in range(2):
        chain.values[DOCUMENT_DATE] = {written: 1}
        for number, timex in enumerate(timexes):
            if day := datelines[number]:
                chain.values[DOCUMENT_DATE] = {day: 1}
            chain.update(number, timex.references)
    resolved = []
    for number, timex in enumerate(timexes):
        value, probability = _chosen(chain.values[number + (number in ranges)])
        if value and number in ranges:
            both = normalise(ranges[number], value, Direction.SAME, order)
            value = both and both.first
        resolved.append(
            Timex(timex.span, value, (), probability) if value else _yearless(timex, words[number], order)
        )
    return resolved


class _Chain:
    def __init__(
        self, words: Sequence[str], timexes: Sequence[Timex], written: Period | None, order: DateOrder | None
    ) -> None:
        self._words, self._written, self._order = words, written, order
        self.values: dict[int | None, Distribution] = {None: {None: 1}}
        self._months: dict[int | None, Distribution] = {}  # of the latest expression that is on the calendar
        alone = (normalise(each, None, Direction.SAME, order) for each in words)
        self._anchors = [(n, value) for n, value in enumerate(alone) if value and value.scale == CALENDAR]
        timed = (normalise(each, period("2000-01-01T12:00"), Direction.FORWARD, order) for each in words)
        self._clocks = {n for n, value in enumerate(timed) if value and value.has_clock}
        # News counts from its own date all the time, and a history almost never.
        full = dict(self._anchors)
        shares = [
            sum(way.probability for way in timex.references if way.time == DOCUMENT_DATE)
            for number, timex in enumerate(timexes)
            if number not in full
        ]
        self._topicality = ((sum(shares) + 1) / (len(shares) + 1)) ** 2

    def update(self, number: int, references: Sequence[Reference]) -> None:
        directions: dict[int | None, dict[Direction, float]] = defaultdict(dict)
        for way in (way for way in references if way.time in self.values):
            directions[way.time][way.direction] = way.probability
        votes: dict[Period | None, float] = defaultdict(float)
        for time, own in directions.items():
            trust = self._topicality if time == DOCUMENT_DATE else 1
            for reference, p in self.values[time].items():
                for value, q in self._values(number, time, reference, own).items():
                    votes[value] += trust * p * q
        dated = {value: p for value, p in votes.items() if p and value and value.scale == CALENDAR}
        if len(dated) > 1:
            votes |= _reweighted({v: (p, self._nearness(number, v)) for v, p in dated.items()})
        self.values[number] = _likeliest(votes) or {None: 1}
        months: dict[Period | None, float] = defaultdict(float)
        for value in dated:
            months[period(value.last.value[: 7 + value.value.startswith("-")])] += votes[value]
        self._months[number] = _likeliest(months) or self._months.get(number - 1, {})

    def _values(
        self, number: int, time: int | None, reference: Period | None, directions: Mapping[Direction, float]
    ) -> Distribution:
        """From one value of one reference. After "some days later", "10 June" still has its year."""
        if reference and not reference.has_clock and {number, time} <= self._clocks:
            # The model counts from a time of day, such as "an hour later", of which only the day is known.
            directions = {Direction.SAME: sum(directions.values())}
        votes = self._from(number, reference, directions)
        if reference is None and time != DOCUMENT_DATE and None in votes:
            for month, p in self._months.get(time, {}).items():
                for value, q in self._from(number, month, directions).items():
                    votes[value] += BORROWED * p * q * bool(value)
        if None in votes:
            votes[None] *= NO_VALUE
        return votes

    def _from(
        self, number: int, reference: Period | None, directions: Mapping[Direction, float]
    ) -> dict[Period | None, float]:
        votes: dict[Period | None, float] = defaultdict(float)
        for direction, p in directions.items():
            votes[normalise(self._words[number], reference, direction, self._order)] += p
        steps = {
            value: (p, (_gap(value, reference) + value.end - value.start) ** -STEP_DECAY)
            for value, p in votes.items()
            if value and reference and value.scale == reference.scale
        }
        votes |= _reweighted(steps)
        return votes

    def _nearness(self, number: int, value: Period) -> float:
        place = bisect_left(self._anchors, number, key=lambda anchor: anchor[0])
        around = [
            (self._anchors[n][1], 1 / (1 + abs(n + 0.5 - place)))
            for n in range(max(0, place - ANCHORS), min(len(self._anchors), place + ANCHORS))
        ] + ([(self._written, self._topicality)] if self._written else [])
        return sum(w * (1 + _gap(value, anchor) / ANCHOR_REACH) ** -ANCHOR_DECAY for anchor, w in around) or 1


def _gap(one: Period, other: Period) -> int:
    return max(0, one.start - other.end, other.start - one.end)


def _reweighted(weighted: Mapping[Period, tuple[float, float]]) -> dict[Period | None, float]:
    """Each probability times its prior, with their sum kept."""
    total, scaled = sum(p for p, _ in weighted.values()), sum(p * prior for p, prior in weighted.values())
    return {value: p * prior * total / (scaled or 1) for value, (p, prior) in weighted.items()}


def _likeliest(votes: Distribution) -> dict[Period | None, float]:
    total = sum(votes.values())
    ranked = sorted(votes, key=lambda value: -votes[value])[:KEPT]
    return {value: votes[value] / total for value in ranked if votes[value] > total / 100}


def _chosen(values: Distribution) -> tuple[Period | None, float]:
    """A time also has the votes of those within it: "the end of 1944" is in 1944 however it is read."""
    support = {v: sum(p for own, p in values.items() if own and v.holds(own)) for v in values if v}
    likeliest = max(support, key=support.__getitem__, default=None)
    best = min((v for v in support if support[v] >= SURE), key=lambda v: v.end - v.start, default=likeliest)
    return (best, support[best]) if best and support[best] >= LIKELY else (None, 0)


def _dateline(text: str, span: Span, order: DateOrder | None) -> Period | None:
    """A day on a line of its own, as above a letter or a diary's entry, is when what follows was written."""
    if not stands_alone(text, span):
        return None
    day = normalise(text[slice(*span)], None, Direction.SAME, order)
    return day if day and day.scale == CALENDAR and day.end - day.start <= DAY else None


def _is_range(words: str, order: DateOrder | None) -> bool:
    value = normalise(words, period("2000-01-01"), Direction.SAME, order)
    return bool(value and value.is_range)


def _yearless(timex: Timex, words: str, order: DateOrder | None) -> Timex:
    """Days of a year that the text never names can still be ordered among themselves."""
    one, other = (normalise(words, period(year), Direction.SAME, order) for year in ("2000", "2004"))
    if one and other and one.value.startswith("2000-") and other.value == f"2004{one.value[4:]}":
        return Timex(timex.span, replace(one, value=f"-{one.value[4:]}", scale=YEARLESS))
    return Timex(timex.span)


def _order_of(words: Sequence[str], written: Period | None) -> DateOrder | None:
    """A date such as 12/03/23 that is the document's own in one order settles that order."""
    orders: tuple[DateOrder, ...] = ("DMY", "MDY")
    for each in words if written else ():
        found = [normalise(each, written, Direction.SAME, order) for order in orders]
        fits = [
            order for order, own in zip(orders, found, strict=True) if written and own and written.holds(own)
        ]
        if len(fits) == 1:
            return fits[0]
    return None
