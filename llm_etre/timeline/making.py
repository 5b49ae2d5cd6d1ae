"""Texts to timelines. This is the only step of a timeline that meets the model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.pipeline.jobs import predict_all
from llm_etre.predictions import UNANSWERED, Prediction
from llm_etre.predictors.protocol import Detector, FullPredictor
from llm_etre.timeline.dates import DateOrder
from llm_etre.timeline.detectors import open_detector
from llm_etre.timeline.ordering import order_events
from llm_etre.timeline.pins import Pin, Pinned, place_pins
from llm_etre.timeline.reading import Reading, Text, read
from llm_etre.timeline.result import Timeline


@dataclass(frozen=True)
class Options:
    terms: Sequence[str] = ()
    also_detect: bool = False
    date_order: DateOrder | None = None
    pins: Sequence[Pin] = ()
    detector: Detector | str | None = None  # the user's own, in place of the predictor's


@dataclass
class TimelineBatch:
    timelines: list[Timeline | InputError] = field(default_factory=list)  # one a text, or why it has none
    predictions: list[Prediction] = field(default_factory=list)  # for the tally and --explain
    stopped: str = ""


class TimelineMaker:
    def __init__(self, predictor: FullPredictor, options: Options) -> None:
        self._predictor, self._options = predictor, options
        self._detector = open_detector(options.detector) if options.detector else predictor.detector

    def make(self, texts: Sequence[Text]) -> TimelineBatch:
        """All the texts' pairs go to the model together."""
        predictor = self._predictor
        predictor.load()
        readings: list[tuple[Reading, list[Pinned]] | InputError] = []
        for text in texts:
            try:
                readings.append(self._read(text))
            except InputError as error:
                readings.append(error)
        pairs = [pair for each in readings if isinstance(each, tuple) for pair in each[0].pairs]
        batch, card = TimelineBatch([], *predict_all(predictor, pairs)), predictor.model_card()
        remaining = iter(batch.predictions)
        for each in readings:
            if isinstance(each, InputError):
                batch.timelines.append(each)
                continue
            reading, pins = each
            own = list(islice(remaining, len(reading.pairs)))
            timeline = order_events(reading, own, pins, predictor.scheme, card)
            batch.timelines.append(replace(timeline, unanswered=sum(p.status in UNANSWERED for p in own)))
        return batch

    def pairs(self, texts: Iterable[Text]) -> Iterator[Pair]:
        """All that would be asked, for an estimate."""
        for text in texts:
            with suppress(InputError):
                yield from self._read(text)[0].pairs

    def _read(self, text: Text) -> tuple[Reading, list[Pinned]]:
        options = self._options
        reading = read(text, options.terms, options.also_detect, self._detector, options.date_order)
        numbers = {event.span: number for number, event in enumerate(reading.document.events)}
        pins = (pin for pin in options.pins if pin.document in ("", text.id))
        return reading, place_pins(pins, reading.document, numbers, self._predictor.scheme)
