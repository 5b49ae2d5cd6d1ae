"""Timelines from Python."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date as Date
from pathlib import Path
from typing import Any

from llm_etre._util.files import replacing
from llm_etre._util.progress import say
from llm_etre.corpora import Input
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.jobs import in_chunks
from llm_etre.predictions import UNANSWERED
from llm_etre.predictors.factory import Model, ModelSpec
from llm_etre.timeline import sheet
from llm_etre.timeline.dates import DateOrder
from llm_etre.timeline.making import Options, TimelineMaker
from llm_etre.timeline.outputs import Outputs
from llm_etre.timeline.pins import Pin
from llm_etre.timeline.reading import Text
from llm_etre.timeline.result import Timeline
from llm_etre.timeline.running import weighed
from llm_etre.timeline.texts import Texts


def make_timeline(
    text: str | Path,
    model: Model | None = None,
    *,
    date: str | Date | None = None,
    id: str = "text",
    **settings: Any,
) -> Timeline:
    """The timeline of a text, or of the file that it names. `settings` are those of `make_timelines`."""
    maker = _maker(model, **settings)
    is_file = isinstance(text, Path) or re.fullmatch(r"\S+\.\w{2,5}", text)
    texts = list(Texts(text, date, maker.options.date_order)) if is_file else [Text(id, str(text), date)]
    if len(texts) > 1:
        raise InputError(f"{text} holds several documents; use make_timelines")
    [timeline], problems = _made(maker, texts)
    if timeline is None:
        raise InputError(problems[0])
    return timeline


def make_timelines(
    source: Input, model: Model | None = None, *, date: str | Date | None = None, **settings: Any
) -> Iterator[Timeline]:
    """One for each file of a folder, or row of a table or DataFrame. A bad one is reported and left out.

    `settings` are `terms`, `also_detect`, `date_order`, `pins`, and the predictor's own.
    """
    maker = _maker(model, **settings)
    texts = Texts(source, date, maker.options.date_order)
    if texts.problems.count:
        say(f"left out:\n{texts.problems}", warn=True)
    maker.prepare(maker.pairs(texts), None)
    for chunk in in_chunks(weighed(texts), maker.chunk_size, None):
        timelines, problems = _made(maker, [text for _, text in chunk])
        for problem in problems:
            say(f"left out: {problem}", warn=True)
        yield from filter(None, timelines)


def save_timelines(timelines: Timeline | Iterable[Timeline], output: str | Path) -> None:
    """As `llm-etre timeline -o` does: .html, .json, .jsonl, .csv, .tml, or a folder."""
    every = [timelines] if isinstance(timelines, Timeline) else list(timelines)
    if not every:
        raise InputError("there are no timelines to save")
    columns = list(dict.fromkeys(column for timeline in every for column in timeline.extra))
    outputs = Outputs(Path(output), None, Path(output).name, not isinstance(timelines, Timeline), columns)
    pieces = zip(*(outputs.pieces(timeline, (), n) for n, timeline in enumerate(every)), strict=True)
    parts = zip(
        outputs.paths,
        outputs.heads(every[0].model_card),
        outputs.joints(),
        pieces,
        outputs.feet(),
        strict=True,
    )
    files = {path: head + joint.join(own) + foot for path, head, joint, own, foot in parts}
    for number, timeline in enumerate(every):
        files |= outputs.own_files(timeline, number)
    for path, text in files.items():
        with replacing(path) as file:
            file.write(text)


def save_sheet(
    timelines: Timeline | Iterable[Timeline], path: str | Path, size: int = 50, seed: int = 0
) -> None:
    """A sample of the pairs, with an empty `gold` column to fill in for `llm-etre score`."""
    sheet.write_sheet(
        Path(path), sheet.draw([timelines] if isinstance(timelines, Timeline) else timelines, size, seed)
    )


def _maker(
    model: Model | None,
    terms: Sequence[str] = (),
    also_detect: bool = False,
    date_order: DateOrder | None = None,
    pins: Sequence[str | Pin] = (),
    **settings: Any,
) -> TimelineMaker:
    if isinstance(terms, str) or isinstance(pins, str):
        raise TypeError("terms and pins are lists")
    options = Options(
        terms, also_detect, date_order, [Pin.parse(p) if isinstance(p, str) else p for p in pins]
    )
    scheme = settings.pop("scheme", None)
    return TimelineMaker(ModelSpec(model, settings, scheme), options)


def _made(maker: TimelineMaker, texts: Sequence[Text]) -> tuple[list[Timeline | None], list[str]]:
    made = maker.make(texts)
    if made.stopped:
        raise RunStopped(made.stopped)
    if missed := [p for p in made.predictions if p.status in UNANSWERED]:
        say(
            f"incomplete: {len(missed)} of {len(made.predictions)} pairs got no answer: {missed[0].reason}",
            warn=True,
        )
    return made.timelines, made.problems
