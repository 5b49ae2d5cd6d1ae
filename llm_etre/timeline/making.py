"""Texts to timelines: read them, ask the model about nearby pairs, and order the answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.model_card import ModelCard
from llm_etre.pipeline.jobs import ModelJob
from llm_etre.predictions import Prediction
from llm_etre.predictors.factory import ModelSpec
from llm_etre.timeline.dates import DateOrder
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


@dataclass
class Made:
    timelines: list[Timeline | None] = field(default_factory=list)  # one a text
    predictions: list[Prediction] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # of the texts that have no timeline
    stopped: str = ""


class TimelineMaker(ModelJob):
    """Ranks are about starts, so the scheme is MATRES's, unless an encoder was not trained on that."""

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__(replace(spec, preferred="matres"))
        self.options = options

    @cached_property
    def model_card(self) -> ModelCard:
        return self.predictor.model_card()

    def make(self, texts: Sequence[Text]) -> Made:
        """All the texts' pairs go to the model together."""
        self.predictor.load()
        made, readings = Made([None] * len(texts)), {}
        for number, text in enumerate(texts):
            try:
                readings[number] = self.read(text)
            except InputError as error:
                made.problems.append(f"{text.place}: {error}" if text.place else str(error))
        made.predictions, made.stopped = self.predict(
            [pair for reading, _ in readings.values() for pair in reading.pairs]
        )
        remaining: Iterator[Prediction] = iter(made.predictions)
        for number, (reading, pins) in readings.items():
            own = list(islice(remaining, len(reading.pairs)))
            made.timelines[number] = order_events(reading, own, pins, self.predictor.scheme, self.model_card)
        return made

    def read(self, text: Text) -> tuple[Reading, list[Pinned]]:
        options, predictor, finder = self.options, self.predictor, self.predictor.detector
        reading = read(text, options.terms, options.also_detect, finder, options.date_order)
        numbers = {event.span: number for number, event in enumerate(reading.document.events)}
        pins = (pin for pin in options.pins if pin.document in ("", text.id))
        return reading, place_pins(pins, reading.document, numbers, predictor.scheme)

    def pairs(self, texts: Iterable[Text]) -> Iterable[Pair]:
        """All that would be asked, for an estimate."""
        return _Pairs(self, texts)


@dataclass(frozen=True)
class _Pairs:
    """Unlike a generator, it can be read more than once."""

    maker: TimelineMaker
    texts: Iterable[Text]

    def __iter__(self) -> Iterator[Pair]:
        for text in self.texts:
            with suppress(InputError):
                yield from self.maker.read(text)[0].pairs
