"""Timelines for a collection of any size, written out as they finish."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from llm_etre._util.files import replacing
from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import progress, say
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.jobs import in_chunks
from llm_etre.pipeline.partial import partial_files
from llm_etre.pipeline.tally import Tally
from llm_etre.pipeline.workers import Cluster, work_through
from llm_etre.predictors.factory import ModelSpec
from llm_etre.prompting.explaining import explain
from llm_etre.timeline import formats, sheet
from llm_etre.timeline.making import Options, TimelineMaker
from llm_etre.timeline.outputs import Outputs
from llm_etre.timeline.reading import Text
from llm_etre.timeline.texts import Texts

CHARACTERS_A_PAIR = 10  # about, in prose


@dataclass(frozen=True)
class Extras:
    asks: Sequence[tuple[str, str]] = ()
    explains: bool = False
    sheet: Path | None = None
    sheet_size: int = 50
    seed: int = 0


@dataclass
class Written:
    """One chunk's result."""

    documents: int
    pieces: list[list[str]] = field(default_factory=list)  # by document and file
    own_files: dict[Path, str] = field(default_factory=dict)
    shown: str = ""
    drawn: list[sheet.Drawn] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    stopped: str = ""


class TimelineRun(TimelineMaker):
    def __init__(self, spec: ModelSpec, options: Options, outputs: Outputs, extras: Extras) -> None:
        super().__init__(spec, options)
        self._outputs, self._extras = outputs, extras

    def __call__(self, chunk: list[tuple[int, Text]]) -> Written:
        made, outputs, extras = self.make([text for _, text in chunk]), self._outputs, self._extras
        written = Written(len(chunk), problems=made.problems, stopped=made.stopped)
        for prediction in made.predictions:
            written.tally.count(prediction, None)
        shown = [explain(prediction) for prediction in made.predictions if extras.explains]
        for (number, text), timeline in zip(chunk, made.timelines, strict=True):
            try:
                if timeline:
                    asked = [timeline.relation(*names) for names in extras.asks]
                    written.own_files |= outputs.own_files(timeline, number)
                    written.pieces.append(outputs.pieces(timeline, asked, number))
                    shown += [formats.terminal_view(timeline)] if outputs.output is None else []
                    shown += map(formats.answer_line, asked)
            except InputError as error:
                written.problems.append(f"{text.place or text.id}: {error}")
        written.shown = "\n".join(shown)
        written.drawn = (
            sheet.draw(filter(None, made.timelines), extras.sheet_size, extras.seed) if extras.sheet else []
        )
        return written

    def run(self, texts: Texts, cluster: Cluster | None, show: Callable[[str], None]) -> tuple[Tally, int]:
        """Returns the pairs' tally, and how many documents failed. Each of those is reported at once."""
        outputs, extras = self._outputs, self._extras
        self.prepare(self.pairs(texts), cluster)
        with (
            partial_files(outputs.paths, self._identity(texts)) if outputs.paths else nullcontext() as files,
            progress("documents", texts.count * outputs.is_collection) as advance,
        ):
            state = files.state if files else {}
            tally, drawn = Tally.load(state.get("tally", {})), state.get("drawn", [])
            done, failed = state.get("done", 0), state.get("failed", 0)
            if state:
                say(f"resuming after {done + failed} documents")
                advance(done + failed)
            chunks = islice(
                in_chunks(weighed(texts), self.chunk_size, None), files.done if files else 0, None
            )
            for written in work_through(self, chunks, cluster):
                if written.stopped:
                    raise RunStopped(written.stopped)
                if written.problems and not outputs.is_collection:
                    raise InputError(written.problems[0])
                for problem in written.problems:
                    say(f"left out: {problem}")
                for path, text in written.own_files.items():
                    with replacing(path) as file:
                        file.write(text)
                if written.shown:
                    show(written.shown)

                parts = [[head * (not files or not files.done)] for head in outputs.heads(self.model_card)]
                for pieces in written.pieces:
                    for part, joint, piece in zip(parts, outputs.joints(), pieces, strict=True):
                        part += [joint * bool(done), piece]
                    done += 1
                failed += len(written.problems)
                if done + failed == texts.count:
                    parts = [[*part, foot] for part, foot in zip(parts, outputs.feet(), strict=True)]
                tally.add(written.tally)
                drawn = sheet.merged([*drawn, *written.drawn], extras.sheet_size)
                if files:
                    state = {"tally": tally.dump(), "drawn": drawn, "done": done, "failed": failed}
                    files.append(["".join(part) for part in parts], state)
                advance(written.documents)
        if extras.sheet:
            sheet.write_sheet(extras.sheet, drawn)
        return tally, failed

    def _identity(self, texts: Texts) -> str:
        settings = repr((self.predictor.scheme, self.options, self._outputs, self._extras))
        return fingerprint(texts.stamp(), self.predictor.describe(), settings)


def weighed(texts: Texts) -> Iterator[tuple[int, int, tuple[int, Text]]]:
    """For `in_chunks`: each text with its number, weighed by about how many pairs it has."""
    return ((n, len(text.text) // CHARACTERS_A_PAIR + 1, (n, text)) for n, text in enumerate(texts))
