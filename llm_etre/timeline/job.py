"""The driver's job of turning texts into timelines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import printable
from llm_etre.backends.money import Estimate
from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.jobs import ChunkResult, Items, Job, in_chunks
from llm_etre.pipeline.tally import Tally
from llm_etre.predictors.factory import ModelSpec
from llm_etre.prompting.explaining import explain, explain_passage
from llm_etre.timeline import formats
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.detectors import detector_fingerprint
from llm_etre.timeline.making import Options, TimelineMaker
from llm_etre.timeline.outputs import Outputs
from llm_etre.timeline.reading import Text

CHARACTERS_A_PAIR = 10  # about, in prose
PASSAGE_CHUNKS = 5  # times as much text, since a server gets one request for hundreds of pairs


@dataclass(frozen=True)
class Shown:
    """What goes to standard output."""

    asks: Sequence[tuple[str, str]] = ()
    explains: bool = False


class TimelineJob(Job[Text]):
    """Without `outputs`, the timelines are a chunk's values. If `is_lone`, a bad document is an error."""

    unit = "documents"

    def __init__(
        self,
        spec: ModelSpec,
        options: Options,
        is_lone: bool,
        outputs: Outputs | None = None,
        shown: Shown | None = None,
    ) -> None:
        # Ranks are about starts, which is all that MATRES's labels compare.
        super().__init__(replace(spec, preferred="matres"))
        self._options, self._is_lone, self._outputs = options, is_lone, outputs
        self._shown = shown or Shown()
        self._maker: TimelineMaker | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_maker": None}

    @property
    def maker(self) -> TimelineMaker:
        self._maker = self._maker or TimelineMaker(self.predictor, self._options)
        return self._maker

    @property
    def chunk_size(self) -> int:
        is_markup = self.predictor.annotator and self.predictor.server_annotator
        return super().chunk_size * (PASSAGE_CHUNKS if is_markup else 1)

    def __call__(self, chunk: list[tuple[int, Text]]) -> ChunkResult:
        batch, outputs = self.maker.make([text for _, text in chunk]), self._outputs
        result = ChunkResult(Tally(items=len(chunk), problem=batch.stopped, stopped=batch.stopped))
        result.pieces = [[] for _ in outputs.files] if outputs else []
        shown = []
        for id, annotation in batch.annotations:
            result.tally.count_annotation(annotation)
            shown += [explain_passage(id, passage) for passage in annotation.passages if self._shown.explains]
        for prediction in batch.predictions:
            result.tally.count(prediction, None)
        shown += [explain(prediction) for prediction in batch.predictions if self._shown.explains]
        refused: list[Located] = []  # those that do not match their text were listed before the run
        for (number, text), timeline in zip(chunk, batch.timelines, strict=True):
            try:
                if isinstance(timeline, InputError):
                    raise timeline
                asked = [timeline.relation(*names) for names in self._shown.asks]
                if outputs:
                    outputs.add(result, timeline, number, asked)
                    shown += [formats.terminal_view(timeline)] if outputs.output is None else []
                else:
                    result.values.append(timeline)
                shown += map(formats.answer_line, asked)
                refused += [a for a, b in zip(timeline.corrections, text.corrections, strict=True) if a != b]
            except InputError as error:
                result.problems.append(f"{text.place}: {error}" if text.place else str(error))
        if result.problems and self._is_lone:
            if result.tally.unread:  # a pin may name an event that was never found
                raise RunStopped(batch.stopped or f"{result.problems[0]}; {result.tally.warning}")
            raise InputError(result.problems[0])
        result.tally.left_out = len(result.problems)
        result.problems += [f"the correction {each}" for each in refused]
        result.shown = "".join(printable(text) + "\n" for text in shown)
        return result

    def chunks(self, items: Iterable[Text]) -> Iterator[list[tuple[int, Text]]]:
        """Each text has its number, and weighs about as much as it has pairs."""
        weighed = ((n, len(text.text) // CHARACTERS_A_PAIR + 1, (n, text)) for n, text in enumerate(items))
        return in_chunks(weighed, self.chunk_size, None)

    def pairs(self, items: Iterable[Text]) -> Iterator[Pair]:
        return self.maker.pairs(items)

    def estimate(self, items: Items[Text], counted: set[str]) -> Estimate:
        if not self.predictor.server_annotator:
            return super().estimate(items, counted)
        return sum((self.maker.estimate(texts, counted) for texts in self._texts(items)), Estimate())

    def submit(self, items: Items[Text]) -> None:
        if not self.predictor.server_annotator:
            super().submit(items)
        elif self.pricing and self.pricing.is_batch:
            for texts in self._texts(items):
                self.maker.submit(texts)

    def _texts(self, items: Iterable[Text]) -> Iterator[list[Text]]:
        return ([text for _, text in chunk] for chunk in self.chunks(items))

    def identity(self, stamp: str) -> str:
        options = replace(self._options, detector=detector_fingerprint(self._options.detector))
        settings = repr((options, self._outputs, self._shown))
        if server := self.predictor.server_annotator:
            settings += server.fingerprint
        return fingerprint(stamp, self.predictor.describe(), self.predictor.scheme.describe(), settings)

    def shows_progress(self, items: int) -> bool:
        return items > 1
