"""llm-etre score"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm_etre.cli import options
from llm_etre.cli.output import print_table


def score(
    predictions: Annotated[Path, Argument(metavar="PREDICTIONS", help="A prediction CSV, or a timeline.")],
    gold: Annotated[
        str | None,
        Option(metavar="INPUT", help="Default: the file's gold column. For a timeline, its markup."),
    ] = None,
    scheme: Annotated[str | None, Option(help="Decode the stored points in this scheme.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    allow_leak: options.AllowLeak = False,
) -> None:
    """Score a prediction CSV or a timeline, in percent."""
    from dataclasses import asdict

    from llm_etre._util.progress import say
    from llm_etre.algebra import load_scheme
    from llm_etre.corpora import load_corpus
    from llm_etre.corpora.markup import is_markup
    from llm_etre.evaluation.scoring import score_file

    if gold and is_markup(Path(gold)):
        from llm_etre.timeline.scoring import score_timelines

        _show(score_timelines(predictions, gold), as_json)
        return
    result = score_file(
        predictions,
        load_corpus(gold, scheme) if gold else None,
        load_scheme(scheme) if scheme else None,
        allow_leak,
    )
    values = asdict(result.scores) | {"n_unanswered": result.n_unanswered, "n_missing": len(result.missing)}
    is_complete = not (result.n_unanswered or result.missing)
    _show(values | ({"complete": is_complete} if as_json else {}), as_json)
    if result.n_unanswered:
        say(f"incomplete: {result.n_unanswered} pairs got no answer, and count as misses")
    if result.missing:
        examples = "; ".join(result.missing[:3])
        say(f"incomplete: {len(result.missing)} gold pairs are missing and not scored, such as {examples}")


def _show(values: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print(json.dumps(values))
    else:
        print_table(["metric", "value"], [{"metric": name, "value": value} for name, value in values.items()])
