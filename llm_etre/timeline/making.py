"""Texts to timelines. This is the only step of a timeline that meets the model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from llm_etre.annotations import Annotation
from llm_etre.dates.normaliser import DateOrder
from llm_etre.documents import Pair
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.errors import InputError
from llm_etre.pipeline.jobs import predict_all
from llm_etre.predictions import UNANSWERED, Prediction
from llm_etre.predictors.protocol import Detector, FullPredictor
from llm_etre.timeline.answers import ongoing, predictions_of, same_events
from llm_etre.timeline.detectors import open_detector
from llm_etre.timeline.ordering import order_events
from llm_etre.timeline.pins import Pin, Pinned, place_pins
from llm_etre.timeline.reading import Reading, Text, read, with_given_events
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


@dataclass(frozen=True)
class _Read:
    reading: Reading
    annotation: Annotation
    pins: list[Pinned]
    pairs: list[Pair]  # that the predictor has yet to answer


class TimelineMaker:
    """A predictor that cannot read whole documents orders the events that the bundled model finds."""

    def __init__(self, predictor: FullPredictor, options: Options) -> None:
        self._predictor, self._options = predictor, options
        self._detector = open_detector(options.detector) if options.detector else predictor.detector

    def make(self, texts: Sequence[Text]) -> TimelineBatch:
        """All the texts go to the model together."""
        predictor, card = self._predictor, self._predictor.model_card()
        predictor.load()
        every = self._read(texts)
        pairs = [pair for each in every if isinstance(each, _Read) for pair in each.pairs]
        answers, stopped = predict_all(predictor, pairs) if pairs else ([], "")
        batch, remaining = TimelineBatch(stopped=stopped), iter(answers)
        for text, each in zip(texts, every, strict=True):
            if isinstance(each, InputError):
                batch.timelines.append(each)
                continue
            own, lasting = list(islice(remaining, len(each.pairs))), None
            if predictor.annotator:
                own = predictions_of(each.annotation, each.reading, predictor.scheme)
                lasting = ongoing(each.annotation)
            timeline = order_events(each.reading, own, each.pins, predictor.scheme, card, lasting)
            unanswered, same = (
                sum(p.status in UNANSWERED for p in own),
                same_events(each.annotation, each.reading),
            )
            batch.timelines.append(replace(timeline, unanswered=unanswered, same_events=same, file=text.file))
            batch.predictions += own
        return batch

    def pairs(self, texts: Iterable[Text]) -> Iterator[Pair]:
        """All that would be asked, for an estimate."""
        for text in () if self._predictor.annotator else texts:
            yield from (pair for each in self._read([text]) if isinstance(each, _Read) for pair in each.pairs)

    def _read(self, texts: Sequence[Text]) -> list[_Read | InputError]:
        options, predictor, given = self._options, self._predictor, {}
        results: dict[int, _Read | InputError] = {}
        for number, text in enumerate(texts):
            try:
                document, written = text.checked(options.date_order)
                given[number] = (
                    *with_given_events(document, options.terms, options.also_detect, self._detector),
                    written,
                )
            except InputError as error:
                results[number] = error
        annotate = predictor.annotator or _bundled().annotate
        annotations = annotate([each[0] for each in given.values()], [each[1] for each in given.values()])
        for (number, (document, _, written)), annotation in zip(given.items(), annotations, strict=True):
            try:
                reading = read(document, annotation, written, options.date_order, texts[number].extra)
                numbers = {event.span: place for place, event in enumerate(reading.document.events)}
                pins = (pin for pin in options.pins if pin.document in ("", document.id))
                placed = place_pins(pins, reading.document, numbers, predictor.scheme)
                results[number] = _Read(
                    reading, annotation, placed, [] if predictor.annotator else reading.pairs()
                )
            except InputError as error:
                results[number] = error
        return [results[number] for number in range(len(texts))]


@cache
def _bundled() -> EncoderPredictor:
    try:
        return EncoderPredictor(progress=False)
    except InputError as error:
        raise InputError(
            f"this predictor needs the bundled model to find events and dates, and {error}"
        ) from None
