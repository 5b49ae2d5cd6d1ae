"""Texts to timelines. This is the only step of a timeline that meets the model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice

from llm_etre.annotations import Annotation, Annotator
from llm_etre.backends.money import Estimate
from llm_etre.dates.normaliser import DateOrder
from llm_etre.dates.periods import Period
from llm_etre.documents import Document, Pair
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.errors import InputError
from llm_etre.pipeline.jobs import predict_all
from llm_etre.predictions import UNANSWERED, Prediction
from llm_etre.predictors.protocol import Detector, FullPredictor
from llm_etre.timeline.answers import ongoing, predictions_of, same_events
from llm_etre.timeline.correcting import Located, pin_orders, with_dates_checked
from llm_etre.timeline.detectors import open_detector
from llm_etre.timeline.ordering import order_events
from llm_etre.timeline.pins import Pin, Pinned, place_pins
from llm_etre.timeline.reading import Reading, Text, numbered, read, with_given_events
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
    annotations: list[tuple[str, Annotation]] = field(default_factory=list)  # likewise, by document id
    stopped: str = ""


@dataclass(frozen=True)
class _Given:
    document: Document  # with the user's events
    detects: bool  # the model is to find more
    written: Period | None
    text: Text


@dataclass(frozen=True)
class _Read:
    reading: Reading
    annotation: Annotation
    pins: list[Pinned]
    corrections: list[Located]
    pairs: list[Pair]  # that the predictor has yet to answer


class TimelineMaker:
    """A predictor that cannot read whole documents orders the events that its server finds, or else
    those that the bundled model finds.
    """

    def __init__(self, predictor: FullPredictor, options: Options) -> None:
        self._predictor, self._options = predictor, options
        self._detector = open_detector(options.detector) if options.detector else predictor.detector

    def make(self, texts: Sequence[Text]) -> TimelineBatch:
        """All the texts go to the model together."""
        predictor, card = self._predictor, self._predictor.model_card()
        predictor.load()
        every, annotations = self._read(texts)
        pairs = [pair for each in every if isinstance(each, _Read) for pair in each.pairs]
        answers, stopped = predict_all(predictor, pairs) if pairs else ([], "")
        stopped = next((each.stopped for _, each in annotations if each.stopped), stopped)
        batch, remaining = TimelineBatch(annotations=annotations, stopped=stopped), iter(answers)
        for text, each in zip(texts, every, strict=True):
            if isinstance(each, InputError):
                batch.timelines.append(each)
                continue
            own, lasting = list(islice(remaining, len(each.pairs))), None
            if predictor.annotator:
                own = predictions_of(each.annotation, each.reading, predictor.scheme)
                lasting = ongoing(each.annotation)
            timeline = order_events(each.reading, own, each.pins, predictor.scheme, card, lasting)
            unanswered = sum(p.status in UNANSWERED for p in own)
            unanswered += sum(bool(passage.problem) for passage in each.annotation.passages)
            same = same_events(each.annotation, each.reading)
            checked = with_dates_checked(each.corrections, {e.event.span: e.time for e in timeline.events})
            timeline = replace(timeline, unanswered=unanswered, same_events=same, corrections=checked)
            batch.timelines.append(replace(timeline, file=text.file))
            batch.predictions += own
        return batch

    def pairs(self, texts: Iterable[Text]) -> Iterator[Pair]:
        """All that would be asked, for an estimate."""
        for text in () if self._predictor.annotator else texts:
            yield from (
                pair for each in self._read([text])[0] if isinstance(each, _Read) for pair in each.pairs
            )

    def estimate(self, texts: Sequence[Text], counted: set[str]) -> Estimate:
        """For a server, with no call. Until it has found a text's events, their pairs are a guess."""
        server, given = self._predictor.server_annotator, list(self._given(texts)[0].values())
        assert server
        estimate, annotations = server.estimate(*_arguments(given), counted)
        return estimate + self._predictor.estimate(self._pairs_of(given, annotations), counted)

    def submit(self, texts: Sequence[Text]) -> None:
        """Hand in what a server's Batch API can start on."""
        server, given = self._predictor.server_annotator, list(self._given(texts)[0].values())
        assert server
        self._predictor.submit(self._pairs_of(given, server.submit(*_arguments(given))))

    def _pairs_of(self, given: Sequence[_Given], annotations: Sequence[Annotation | None]) -> list[Pair]:
        pairs, order = [], self._options.date_order
        for each, annotation in zip(given, annotations, strict=True):
            if annotation and not self._predictor.annotator:
                with suppress(InputError):  # the run reports it
                    reading, _ = read(each.document, annotation, each.written, order, each.text)
                    pairs += reading.pairs()
        return pairs

    def _given(self, texts: Sequence[Text]) -> tuple[dict[int, _Given], dict[int, InputError]]:
        """By the texts' numbers."""
        options, given, errors = self._options, {}, {}
        for number, text in enumerate(texts):
            try:
                document, written = text.checked(options.date_order)
                document, detects = with_given_events(
                    document, options.terms, options.also_detect, self._detector
                )
                if not detects:  # so a wrong pin costs no request
                    self._pins(numbered(document, sorted(event.span for event in document.events)))
                given[number] = _Given(document, detects, written, text)
            except InputError as error:
                errors[number] = error
        return given, errors

    def _pins(self, document: Document) -> list[Pinned]:
        numbers = {event.span: place for place, event in enumerate(document.events)}
        pins = (pin for pin in self._options.pins if pin.document in ("", document.id))
        return place_pins(pins, document, numbers, self._predictor.scheme)

    def _read(self, texts: Sequence[Text]) -> tuple[list[_Read | InputError], list[tuple[str, Annotation]]]:
        """Also every annotation, since that of a text which then fails was paid for too."""
        predictor, order, (given, errors) = self._predictor, self._options.date_order, self._given(texts)
        results: dict[int, _Read | InputError] = dict(errors)
        server = predictor.server_annotator and partial(predictor.server_annotator, fallback=_bundled_if_any)
        annotate = predictor.annotator or server or _bundled().annotate
        annotations = annotate(*_arguments(list(given.values())))
        for (number, each), annotation in zip(given.items(), annotations, strict=True):
            try:
                reading, kept = read(each.document, annotation, each.written, order, each.text)
                pairs = [] if predictor.annotator else reading.pairs()
                pins = self._pins(reading.document)
                checked, pins = pin_orders(each.text.corrections, reading.document.events, pins)
                results[number] = _Read(reading, kept, pins, checked, pairs)
            except InputError as error:
                results[number] = error
        named = [
            (texts[number].id, annotation) for number, annotation in zip(given, annotations, strict=True)
        ]
        return [results[number] for number in range(len(texts))], named


def _arguments(given: Sequence[_Given]) -> tuple[list[Document], list[bool]]:
    return [each.document for each in given], [each.detects for each in given]


def _bundled_if_any() -> Annotator | None:
    """It needs torch, which a server's user may not have."""
    with suppress(InputError):
        (model := _bundled()).load()
        return model.annotate
    return None


@cache
def _bundled() -> EncoderPredictor:
    try:
        return EncoderPredictor(progress=False)
    except InputError as error:
        raise InputError(
            f"this predictor needs the bundled model to find events and dates, and {error}"
        ) from None
