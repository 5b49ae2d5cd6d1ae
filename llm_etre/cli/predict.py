"""llm-etre predict"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from llm_etre.cli import options
from llm_etre.cli.models import ModelChoice, takes_model
from llm_etre.cli.output import destination
from llm_etre.errors import InputError
from llm_etre.progress import printable, say


@takes_model
def predict(
    source: options.Input,
    choice: ModelChoice,
    scheme: options.Scheme = None,
    limit: options.Limit = None,
    output: options.OutputFile = None,
    explain: Annotated[bool, Option("--explain", help="Print prompts, replies and rules.")] = False,
    dry_run: options.DryRun = False,
    allow_leak: options.AllowLeak = False,
) -> None:
    """Label event pairs, and write a CSV row for each."""
    from llm_etre.backends.money import Estimate, dollars
    from llm_etre.cli.estimates import print_estimates
    from llm_etre.corpora import load_corpus
    from llm_etre.experiments.recording import Outcome
    from llm_etre.files import refuse_overwriting
    from llm_etre.metrics import refuse_leak
    from llm_etre.predictions import write_rows
    from llm_etre.prompting.explaining import explained
    from llm_etre.prompting.predictor import PromptPredictor

    whole = load_corpus(source, scheme)
    corpus = whole.head(limit)
    if output:
        refuse_overwriting(output, [source, scheme or "", *choice.files])
        if len(corpus) < len(whole):
            _refuse_shrinking(output, len(corpus))
    # With no gold labels to match, an encoder answers in the scheme that it was trained on.
    predictor = choice.predictor(
        corpus.scheme if scheme or any(corpus.labels) or not choice.is_encoder else None
    )
    if not allow_leak:
        refuse_leak(corpus.name, corpus.labels, predictor.trained_on(corpus.pairs))
    if dry_run:
        print_estimates(
            {
                corpus.name: predictor.estimate(corpus.pairs)
                if isinstance(predictor, PromptPredictor)
                else Estimate()
            }
        )
        return

    outcome = Outcome(corpus)
    rows = outcome.follow(predictor)
    if explain:
        rows = explained(rows, lambda text: print(printable(text)))
    if explain and not output:
        list(rows)
    else:
        with destination(output) as file:
            write_rows(file, predictor.scheme, rows)

    statuses = ", ".join(f"{count} {status}" for status, count in outcome.statuses.most_common())
    scores = outcome.scores
    say(f"pairs: {statuses}" + (f"; F1 {scores.f1:.1f}, accuracy {scores.accuracy:.1f}" if scores else ""))
    if outcome.usage.cost:
        say(f"these replies cost {dollars(outcome.usage.cost)}, stored ones included")
    if outcome.samples_saved:
        say(f"early stopping saved {outcome.samples_saved} samples")
    if outcome.note:
        say(outcome.note)
    if outcome.warning:
        say(outcome.warning)
        raise Exit(1)


def _refuse_shrinking(output: Path, rows: int) -> None:
    from llm_etre.tables import read_table

    try:
        held = sum(1 for _ in read_table(output, "label")) if output.is_file() else 0
    except InputError:
        return  # no predictions in it
    if held > rows:
        raise InputError(f"{output} holds {held} rows, and --limit would leave {rows}; choose another file")
