"""llm-etre score"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm_etre.cli import options
from llm_etre.cli.output import print_table


def score(
    predictions: Annotated[Path, Argument(metavar="PREDICTIONS.csv")],
    gold: Annotated[str | None, Option(metavar="INPUT", help="Default: the file's gold column.")] = None,
    scheme: Annotated[str | None, Option(help="Decode the stored points in this scheme.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    allow_leak: options.AllowLeak = False,
) -> None:
    """Score a prediction CSV, in percent."""
    import json
    from dataclasses import asdict

    from llm_etre._util.progress import say
    from llm_etre.algebra import load_scheme
    from llm_etre.corpora import load_corpus
    from llm_etre.evaluation.scoring import score_file

    result = score_file(
        predictions,
        load_corpus(gold, scheme) if gold else None,
        load_scheme(scheme) if scheme else None,
        allow_leak,
    )
    values = asdict(result.scores) | {"n_unanswered": result.n_unanswered, "n_missing": len(result.missing)}
    if as_json:
        print(json.dumps(values | {"complete": not (result.n_unanswered or result.missing)}))
    else:
        print_table(["metric", "value"], [{"metric": name, "value": value} for name, value in values.items()])
    if result.n_unanswered:
        say(f"incomplete: {result.n_unanswered} pairs got no answer, and count as misses")
    if result.missing:
        examples = "; ".join(result.missing[:3])
        say(f"incomplete: {len(result.missing)} gold pairs are missing and not scored, such as {examples}")
