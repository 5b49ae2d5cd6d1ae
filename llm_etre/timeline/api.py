"""Timelines from Python."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date as Date
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

from llm_etre._util.ownership import writing_file
from llm_etre._util.progress import say
from llm_etre.algebra import Scheme
from llm_etre.corpora import Input
from llm_etre.dates.normaliser import DateOrder
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.driver import Driver
from llm_etre.pipeline.jobs import ChunkResult, Items
from llm_etre.pipeline.tally import Tally
from llm_etre.pipeline.workers import Cluster, cluster_of
from llm_etre.pipeline.writing import Destination, write_at_once
from llm_etre.predictions import Status
from llm_etre.predictors.factory import Model, ModelSpec
from llm_etre.predictors.options import ModelOptions, spelled_out
from llm_etre.predictors.protocol import Detector
from llm_etre.timeline import sheet
from llm_etre.timeline.chronology.building import build_chronology, summary_record
from llm_etre.timeline.chronology.result import Chronology
from llm_etre.timeline.corrected_input import CorrectedInput
from llm_etre.timeline.job import TimelineJob
from llm_etre.timeline.making import Options
from llm_etre.timeline.outputs import Outputs
from llm_etre.timeline.pins import Pin
from llm_etre.timeline.reading import Text
from llm_etre.timeline.result import Timeline
from llm_etre.timeline.texts import Texts


class TimelineOptions(ModelOptions, total=False):
    scheme: str | Path | Scheme
    terms: Sequence[str]
    also_detect: bool
    detector: Detector | str
    date_order: DateOrder
    pins: Sequence[str | Pin]
    corrections: str | Path | Sequence[str | Path]


class _Given(list[Text]):
    """Texts that are in no file."""

    def stamp(self) -> str:
        return repr(self)


@spelled_out
def make_timeline(
    text: str | Path,
    model: Model | None = None,
    *,
    date: str | Date | None = None,
    id: str = "text",
    **options: Unpack[TimelineOptions],
) -> Timeline:
    """The timeline of a text, or of the file that it names."""
    is_file = isinstance(text, Path) or re.fullmatch(r"\S+\.\w{2,5}", text)
    files = Texts(text, date, options.get("date_order")) if is_file else None
    texts = _Given(files or [Text(id, str(text), date)])
    if len(texts) > 1:
        raise InputError(f"{text} holds several documents; use make_timelines")
    corrected = _corrected(texts, files.corrections if files else [], options)
    [timeline] = _timelines(_job(model, dict(options), is_lone=True), corrected, None)
    return timeline


@spelled_out
def make_timelines(
    source: Input,
    model: Model | None = None,
    *,
    date: str | Date | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **options: Unpack[TimelineOptions],
) -> Iterator[Timeline]:
    """One for each file of a folder, or row of a table or DataFrame. A bad one is reported and left out."""
    texts = Texts(source, date, options.get("date_order"))
    if texts.problems.count:
        say(f"left out:\n{texts.problems}", warn=True)
    corrected = _corrected(texts, texts.corrections, options)
    return _timelines(_job(model, dict(options), is_lone=False), corrected, cluster_of(workers, ray_address))


def make_chronology(timelines: Timeline | Iterable[Timeline]) -> Chronology:
    """The events of all the timelines in one order, with the mentions of one event as one entry."""
    if isinstance(timelines, str | Path):
        raise TypeError("make_chronology takes timelines, as in make_chronology(make_timelines(folder))")
    every = iter([timelines] if isinstance(timelines, Timeline) else timelines)
    if (first := next(every, None)) is None:
        raise InputError("there are no timelines to make a chronology of")
    return build_chronology(map(summary_record, chain([first], every)), first.model_card)


def save_timelines(
    timelines: Timeline | Iterable[Timeline], output: str | Path, *, overwrite: bool = False
) -> None:
    """As `llm-etre timeline -o` does: .html, .json, .jsonl, .csv, .tml, or a folder."""
    every = [timelines] if isinstance(timelines, Timeline) else list(timelines)
    if not every:
        raise InputError("there are no timelines to save")
    columns = list(dict.fromkeys(column for timeline in every for column in timeline.extra))
    outputs = Outputs(Path(output), None, Path(output).name, not isinstance(timelines, Timeline), columns)
    result = ChunkResult(Tally(items=len(every)), [[] for _ in outputs.files])
    for number, timeline in enumerate(every):
        outputs.add(result, timeline, number)
        result.tally.statuses[Status.ERROR] += timeline.unanswered
    ids = [timeline.document.id for timeline in every]
    write_at_once(outputs.destination(lambda: ids, every[0].model_card, overwrite), result)


def save_sheet(
    timelines: Timeline | Iterable[Timeline],
    path: str | Path,
    size: int = 50,
    seed: int = 0,
    *,
    overwrite: bool = False,
) -> None:
    """A sample of the pairs, with an empty `gold` column to fill in for `llm-etre score`."""
    own = sheet.Sheet(Path(path), size, seed)
    with writing_file(own.path, "timeline", sheet.is_blank, overwrite) as file:
        file.write(own.text(own.draw([timelines] if isinstance(timelines, Timeline) else timelines)))


def _corrected(texts: Items[Text], kept: list[Path], options: TimelineOptions) -> CorrectedInput:
    given = options.pop("corrections", kept)
    paths = [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))
    return CorrectedInput(texts, paths, options.get("date_order"))


def _job(model: Model | None, settings: dict[str, Any], is_lone: bool) -> TimelineJob:
    own = {key: settings.pop(key) for key in Options.__dataclass_fields__ if key in settings}
    if any(isinstance(own.get(key), str) for key in ("terms", "pins")):
        raise TypeError("terms and pins are lists")
    own["pins"] = [Pin.parse(pin) if isinstance(pin, str) else pin for pin in own.get("pins", ())]
    scheme = settings.pop("scheme", None)
    return TimelineJob(ModelSpec(model, settings, scheme), Options(**own), is_lone)


def _timelines(job: TimelineJob, texts: Items[Text], cluster: Cluster | None) -> Iterator[Timeline]:
    for result in Driver(job, texts, Destination(keep=lambda _: []), cluster).results():
        if result.tally.stopped:
            raise RunStopped(result.tally.stopped)
        result.tally.warn()
        yield from result.values
