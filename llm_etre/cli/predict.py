"""llm-etre predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from llm_etre._util.progress import printable, say
from llm_etre.cli import options
from llm_etre.cli.models import ModelChoice, takes_model
from llm_etre.cli.output import is_stdout
from llm_etre.errors import InputError

if TYPE_CHECKING:
    from llm_etre.corpora import Collection
    from llm_etre.pipeline.labelling import Labelling
    from llm_etre.pipeline.tally import Tally


@takes_model
def predict(
    source: options.Input,
    choice: ModelChoice,
    scheme: options.Scheme = None,
    limit: options.Limit = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help=".csv, .jsonl or .tml. Default: CSV, shown."),
    ] = None,
    consistent: Annotated[bool, Option("--consistent", help="Give up the weakest contradictions.")] = False,
    explain: Annotated[bool, Option("--explain", help="Print prompts, replies and rules.")] = False,
    skip_bad: Annotated[bool, Option("--skip-bad", help="List bad rows, and go on without them.")] = False,
    dry_run: options.DryRun = False,
    allow_leak: options.AllowLeak = False,
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Label event pairs, and write a row for each. Run it again to resume."""
    from llm_etre._util.files import refuse_overwriting
    from llm_etre.cli.estimates import print_estimate
    from llm_etre.corpora import Collection
    from llm_etre.corpora.export import is_timeml_target
    from llm_etre.pipeline.labelling import Labelling

    output = None if is_stdout(output) else output
    spec = choice.spec()
    is_paid = (choice.model or "").startswith("openai:")
    collection = Collection(
        source,
        scheme,
        known=spec.known_schemes(),
        limit=limit,
        skip_bad="rows" if skip_bad else "files" if is_paid else "documents",
    )
    if output:
        refuse_overwriting(output, [source, scheme or "", *choice.files])
        if len(collection) < collection.total:
            _refuse_shrinking(output, len(collection))
    spec = spec.for_input(collection.scheme, bool(scheme) or collection.is_labelled)
    job = Labelling(spec, collection.columns, output, consistent=consistent, explains=explain)
    if not allow_leak:
        job.refuse_leak(collection)
    if collection.problems.count:
        say(f"left out:\n{collection.problems}")
    if dry_run:
        print_estimate(collection.name, job.predictor, collection.pairs)
        return

    if output and is_timeml_target(output):
        tally = _write_timeml(job, collection, output)
    else:
        tally = job.run(
            collection, options.cluster(workers, ray_address), lambda text: print(printable(text))
        )
    summarise(tally)
    if tally.warning or collection.problems.count:
        raise Exit(1)


def summarise(tally: "Tally") -> None:
    from llm_etre.backends.money import dollars

    statuses = ", ".join(f"{count} {status}" for status, count in tally.statuses.most_common())
    scores = tally.scores
    say(
        f"pairs: {statuses or 0}"
        + (f"; F1 {scores.f1:.1f}, accuracy {scores.accuracy:.1f}" if scores else "")
    )
    if tally.usage.cost:
        say(f"these replies cost {dollars(tally.usage.cost)}, stored ones included")
    if tally.samples_saved:
        say(f"early stopping saved {tally.samples_saved} samples")
    for message in filter(None, (tally.note, tally.warning)):
        say(message)


def _write_timeml(job: "Labelling", collection: "Collection", output: Path) -> "Tally":
    from llm_etre.corpora.export import export_timeml
    from llm_etre.documents import Corpus
    from llm_etre.errors import RunStopped
    from llm_etre.pipeline.tally import Tally

    entries, tally = list(collection), Tally()
    predictions, stopped = job.label(entries)
    if stopped:
        raise RunStopped(stopped)
    for prediction, entry in zip(predictions, entries, strict=True):
        tally.count(prediction, entry.label or None)
    pairs, labels = [p.pair for p in predictions], [p.label for p in predictions]
    say(f"wrote {export_timeml(output, Corpus(collection.name, job.predictor.scheme, pairs, labels))}")
    return tally


def _refuse_shrinking(output: Path, rows: int) -> None:
    from llm_etre._util.tables import read_table

    try:
        held = sum(1 for _ in read_table(output, "label")) if output.is_file() else 0
    except InputError:
        return  # no predictions in it
    if held > rows:
        raise InputError(f"{output} holds {held} rows, and --limit would leave {rows}; choose another file")
