"""llm-etre predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from llm_etre._util.progress import say
from llm_etre.cli import options
from llm_etre.cli.models import ModelChoice, takes_model
from llm_etre.cli.output import is_stdout
from llm_etre.errors import InputError

if TYPE_CHECKING:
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
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Label event pairs, and write a row for each. Run it again to resume."""
    from llm_etre._util.files import refuse_overwriting
    from llm_etre.cli.estimates import print_estimates
    from llm_etre.corpora import Collection
    from llm_etre.corpora.export import is_timeml_target
    from llm_etre.pipeline.driver import Driver
    from llm_etre.pipeline.pairs import PairJob, TableFormat, timeml_destination
    from llm_etre.pipeline.workers import cluster_of
    from llm_etre.pipeline.writing import Destination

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
        if len(collection) < collection.total and not overwrite:
            _refuse_shrinking(output, len(collection))
    spec = spec.for_input(collection.scheme, bool(scheme) or collection.is_labelled)
    scheme_used = spec.predictor.scheme
    table, formats = TableFormat(output, scheme_used, collection.columns), []
    if is_timeml := output is not None and is_timeml_target(output):
        destination = timeml_destination(output, collection, scheme_used, overwrite)
    else:
        formats = [] if explain and not output else [table]
        target = table.target(lambda: ((entry.pair, entry.label) for entry in collection))
        destination = Destination([target] * len(formats), overwrite=overwrite)
    job = PairJob(spec, formats, keeps=is_timeml, consistent=consistent, explains=explain)
    if not allow_leak:
        job.refuse_leak(collection)
    if collection.problems.count:
        say(f"left out:\n{collection.problems}")
    driver = Driver(
        job, collection, destination, cluster_of(workers, ray_address), bool(choice.allow_mixed_models)
    )
    if dry_run:
        print_estimates({collection.name: driver.estimate()})
        return

    tally = driver.run()
    if is_timeml and driver.is_written:
        say(f"wrote {destination.folder or output}")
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
    if tally.passages:
        say(
            f"passages: {tally.passages - tally.unread} of {tally.passages} answered; {tally.usage.requests} "
            f"replies of {tally.usage.completion_tokens} tokens, to prompts of {tally.usage.prompt_tokens}"
        )
    if tally.usage.cost:
        say(f"these replies cost {dollars(tally.usage.cost)}, stored ones included")
    if tally.samples_saved:
        say(f"early stopping saved {tally.samples_saved} samples")
    tally.warn()


def _refuse_shrinking(output: Path, rows: int) -> None:
    from llm_etre._util.tables import read_table

    try:
        held = sum(1 for _ in read_table(output, "label")) if output.is_file() else 0
    except InputError:
        return  # no predictions in it
    if held > rows:
        raise InputError(f"{output} holds {held} rows, and --limit would leave {rows}; choose another file")
