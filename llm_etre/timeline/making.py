"""Texts to timelines: read them, ask the model about nearby pairs, and order the answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from llm_etre.documents import Pair
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.errors import InputError
from llm_etre.pipeline.jobs import ModelJob
from llm_etre.predictions import Prediction
from llm_etre.predictors.factory import known_schemes
from llm_etre.timeline.dates import DateOrder
from llm_etre.timeline.model_card import ModelCard, model_card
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

    def __init__(self, settings: dict[str, Any], options: Options) -> None:
        known = [scheme.name for scheme in known_schemes(settings.get("model"))]
        super().__init__({"scheme": "matres" if "matres" in known or not known else None} | settings)
        self.options = options

    @cached_property
    def trust(self) -> ModelCard:
        return model_card(self.predictor)

    def make(self, texts: Sequence[Text]) -> Made:
        """All the texts' pairs go to the model together."""
        if isinstance(self.predictor, EncoderPredictor):
            self.predictor.network  # noqa: B018 - so that a damaged checkpoint is not blamed on each text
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
            made.timelines[number] = order_events(reading, own, pins, self.predictor.scheme, self.trust)
        return made

    def read(self, text: Text) -> tuple[Reading, list[Pinned]]:
        options, predictor, finder = self.options, self.predictor, None
        if isinstance(predictor, EncoderPredictor) and predictor.checkpoint.finds_events:
            finder = predictor.find_events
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
