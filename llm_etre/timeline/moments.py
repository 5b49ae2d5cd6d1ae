"""A document's dates as fixed moments, and the edges that tie its events to them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from llm_etre.algebra.order import Edge, PointOrder, end, start
from llm_etre.dates.arithmetic import DAY, HOUR
from llm_etre.dates.periods import CALENDAR, CLOCK, YEARLESS, Period
from llm_etre.timeline.reading import Reading

Moment = tuple[str, int]  # a scale, and a time on it
HALF_YEAR = 183 * DAY


class Moments:
    """Each scale's moments form a chain. One more, `now`, is when the text was written."""

    def __init__(self, reading: Reading) -> None:
        self._times, self._written = reading.times, reading.written
        periods = [p for time in self._times for p in (time.start, time.end, time.before, time.after) if p]
        # Times without a zone, and days, are taken to be in the first zone that the text names.
        self._zone = next((period.zone for period in periods if period.zone is not None), 0)
        clocks = [period.start for period in periods if period.scale == CLOCK]
        passes_midnight = any(a >= 18 * HOUR and b < 6 * HOUR for a, b in pairwise(clocks))
        days = [period.start for period in periods if period.scale == YEARLESS]
        may_pass_new_year = days and max(days) - min(days) > HALF_YEAR
        self._unusable = {CLOCK: passes_midnight, YEARLESS: may_pass_new_year}
        self.sorted = sorted({moment for p in (*periods, self._written) for moment in self._limits(p)})
        self._points = {moment: 2 * len(self._times) + n for n, moment in enumerate(self.sorted)}
        self.now = 2 * len(self._times) + len(self.sorted)

    def order(self) -> PointOrder:
        order = PointOrder(len(self._times), len(self.sorted) + 1)
        order.add((self._points[a], self._points[b], 1) for a, b in pairwise(self.sorted) if a[0] == b[0])
        order.add(self._within(self.now, self._written))
        return order

    def edges(self, event: int) -> list[Edge]:
        time = self._times[event]
        edges = [*self._within(start(event), time.start), *self._within(end(event), time.end)]
        # "By" and "after" a day may both mean on that day.
        return (
            edges + self._within(start(event), time.before)[1:] + self._within(start(event), time.after)[:1]
        )

    def precedes(self, events: Sequence[int]) -> np.ndarray:
        """(events, events): whether the dates put the first one's start before the second's."""
        limits = [self._limits(self._times[event].start) or (("", 0), ("", 0)) for event in events]
        scales = np.array([opens[0] for opens, _ in limits])
        opens, closes = np.array([(a[1], b[1]) for a, b in limits]).T
        return np.asarray((closes[:, None] <= opens) & (scales[:, None] == scales) & (scales != ""))

    def bounds(self, order: PointOrder) -> Iterator[tuple[int | None, int | None]]:
        """For each event, the calendar's seconds between which the order puts its start."""
        seconds = [None, *(time for _, time in self.sorted), None]
        places = [n * (scale == CALENDAR) for n, (scale, _) in enumerate(self.sorted, 1)]
        blank, last = [0] * (2 * order.events), len(seconds) - 1
        lower = order.earliest([*blank, *places], 0)
        upper = order.remaining([*blank, *(place and last - place for place in places)], 0)
        for event in range(order.events):
            yield seconds[lower[start(event)]], seconds[last - upper[start(event)]]

    def _within(self, point: int, period: Period | None) -> list[Edge]:
        limits = [self._points[moment] for moment in self._limits(period)]
        return [(limits[0], point, 0), (point, limits[1], 1)] if limits else []

    def _limits(self, period: Period | None) -> tuple[Moment, ...]:
        if period is None or self._unusable.get(period.scale):
            return ()
        shift = 0 if period.zone is None else self._zone - period.zone
        return (period.scale, period.start + shift), (period.scale, period.end + shift)
