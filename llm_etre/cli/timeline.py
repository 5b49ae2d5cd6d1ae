"""llm-etre timeline"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from llm_etre._util.progress import printable, say
from llm_etre.cli import options
from llm_etre.cli.models import ModelChoice, takes_model
from llm_etre.cli.output import is_stdout
from llm_etre.errors import InputError


@takes_model
def timeline(
    source: Annotated[
        str,
        Argument(
            metavar="INPUT", help="A text, Word, PDF, HTML or mail file, a folder, a table, or - for stdin."
        ),
    ],
    choice: ModelChoice,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help=".html, .json, .csv, .tml, or a folder.")
    ] = None,
    relations: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the relations.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="When the text was written.")] = None,
    date_order: Annotated[
        Literal["DMY", "MDY"] | None, Option(case_sensitive=False, help="How to read 03/04/2024.")
    ] = None,
    terms: Annotated[Path | None, Option(metavar="FILE", help="The events' words, one a line.")] = None,
    also_detect: Annotated[
        bool, Option("--also-detect", help="Find events besides your marks and terms.")
    ] = False,
    detector: Annotated[
        str | None, Option(metavar="py:MODULE:NAME", help="Your own function that finds the events.")
    ] = None,
    pin: Annotated[
        list[str] | None, Option(metavar="'e3 before e7'", help="A relation that must hold.")
    ] = None,
    pins: Annotated[Path | None, Option(metavar="FILE", help="A table of them.")] = None,
    corrections: Annotated[
        list[Path] | None,
        Option(metavar="FILE.json", help="As saved from a page. Default: those that are kept with INPUT."),
    ] = None,
    ask: Annotated[list[str] | None, Option(metavar="e3,e40", help="Show how two events stand.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE.csv", help="A sample to label, for `score`.")] = None,
    sheet_size: Annotated[int, Option(min=1, metavar="N")] = 50,
    scheme: Annotated[str | None, Option(help="The relations' labels. Default: matres.")] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N documents.")] = None,
    explain: Annotated[bool, Option("--explain", help="Print prompts, replies and rules.")] = False,
    dry_run: options.DryRun = False,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Find a text's events, and put them in order. Run it again to resume."""
    from llm_etre._util.files import read_text, refuse_overwriting
    from llm_etre.cli.estimates import print_estimates
    from llm_etre.cli.predict import summarise
    from llm_etre.pipeline.driver import Driver
    from llm_etre.pipeline.workers import cluster_of
    from llm_etre.timeline.corrected_input import CorrectedInput
    from llm_etre.timeline.formats import LEGEND
    from llm_etre.timeline.job import Shown, TimelineJob
    from llm_etre.timeline.making import Options
    from llm_etre.timeline.outputs import Outputs
    from llm_etre.timeline.pins import Pin, read_pins
    from llm_etre.timeline.sheet import Sheet
    from llm_etre.timeline.texts import Texts

    texts = Texts(source, date, date_order, limit)
    corrections = corrections or texts.corrections
    corrected = CorrectedInput(texts, corrections, date_order)
    outputs = Outputs(
        None if is_stdout(output) else output,
        relations,
        texts.source.name,
        texts.is_collection,
        texts.columns,
        Sheet(sheet, sheet_size, choice.seed or 0) if sheet else None,
        corrected.strays,
    )
    for path in outputs.paths:
        refuse_overwriting(path, [source, *choice.files, *corrections, terms or "", pins or "", scheme or ""])
    if texts.is_cut and not overwrite and (earlier := [path for _, path in outputs.files if path.exists()]):
        raise InputError(f"{earlier[0]} exists, and --limit would leave a part in its place; choose another")
    words = read_text(terms).splitlines() if terms else []
    if terms and not any(map(str.strip, words)):
        raise InputError(f"{terms} holds no terms")
    fixed = [*map(Pin.parse, pin or ()), *(read_pins(pins) if pins else ())]
    if texts.is_collection and (ask or not all(each.document for each in fixed)):
        raise InputError("--pin and --ask are for one document; for several, give --pins a table with doc_id")
    unused = {each.document for each in fixed} - {""}
    unused.difference_update(text.id for text in (texts if unused else ()))
    if unused:
        raise InputError(f"{pins}: there is no document {min(unused)!r} in {texts.source.name}")

    spec = choice.spec()
    spec = replace(spec, scheme=scheme, optional=(*spec.optional, "seed"))  # the seed is also the sheet's
    own = Options(words, also_detect, date_order, fixed, detector)
    shown = Shown([_two(names) for names in ask or ()], explain)
    job = TimelineJob(spec, own, not texts.is_collection, outputs, shown)
    card = job.predictor.model_card()
    destination = outputs.destination(lambda: (text.id for text in texts), card, overwrite)
    driver = Driver(
        job, corrected, destination, cluster_of(workers, ray_address), bool(choice.allow_mixed_models)
    )
    if texts.problems.count:
        say(f"left out:\n{texts.problems}")
    if dry_run:
        print_estimates({texts.source.name: driver.estimate()})
        return

    summarise(tally := driver.run())
    if outputs.output is None:
        print(printable(f"{LEGEND}\n{card}"))
    elif driver.is_written:
        say(f"{card}\nwrote {outputs.output}")
    if sheet and driver.is_written:
        say(f"fill in the gold column of {sheet}, then run: llm-etre score {sheet}")
    if tally.warning or tally.left_out or texts.problems.count:
        raise Exit(1)


def _two(names: str) -> tuple[str, str]:
    first, _, second = (part.strip() for part in names.partition("," if "," in names else " "))
    if not (first and second):
        raise InputError(f"--ask takes two events, as in e3,e40, and not {names!r}")
    return first, second
