"""llm-etre predict"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from llm_etre.cli import options
from llm_etre.cli.output import destination, printable
from llm_etre.errors import InputError


def predict(
    source: options.Input,
    model: Annotated[str | None, Option("--model", "-m", help="hf:ID, hf:PRESET or hf:PATH.")] = None,
    strategy: Annotated[str | None, Option("--strategy", "-s", help="See `prompts list`.")] = None,
    scheme: options.Scheme = None,
    samples: Annotated[int | None, Option(metavar="N", help="Vote over N sampled answers.")] = None,
    temperature: Annotated[float | None, Option(help="Default: 0, or 0.7 with several samples.")] = None,
    seed: Annotated[int | None, Option(help="For label shuffles and samples. Default: 0.")] = None,
    method: Annotated[str | None, Option(help="auto, score (the choices) or generate.")] = None,
    context: Annotated[int | None, Option(metavar="N", help="Sentences on each side. Default: 1.")] = None,
    limit: options.Limit = None,
    output: options.OutputFile = None,
    prompts: options.Prompts = None,
    explain: Annotated[bool, Option("--explain", help="Print prompts, replies and rules.")] = False,
    dry_run: options.DryRun = False,
    no_store: options.NoStore = False,
    max_tokens: Annotated[int | None, Option(metavar="N", help="The longest reply.")] = None,
    device: Annotated[str | None, Option(help="auto, cuda, cuda:N, mps or cpu.")] = None,
    dtype: Annotated[str | None, Option(help="auto, float32, bfloat16 or float16.")] = None,
    revision: Annotated[str | None, Option(help="A hub model's branch, tag or commit.")] = None,
    batch_tokens: Annotated[int | None, Option(metavar="N", help="Lower it to save memory.")] = None,
) -> None:
    """Label event pairs, and write a CSV row for each."""
    from llm_etre.cli.estimates import print_estimates
    from llm_etre.corpora import load_corpus
    from llm_etre.experiments.recording import Outcome
    from llm_etre.files import refuse_overwriting
    from llm_etre.predictions import write_rows
    from llm_etre.progress import say
    from llm_etre.prompting.explaining import explained
    from llm_etre.prompting.predictor import PromptPredictor
    from llm_etre.settings import given

    whole = load_corpus(source, scheme)
    corpus = whole.head(limit)
    if output:
        refuse_overwriting(output, [source, scheme or ""])
        if len(corpus) < len(whole):
            _refuse_shrinking(output, len(corpus))
    settings = given(model=model, strategy=strategy, samples=samples, temperature=temperature, seed=seed)
    settings |= given(method=method, context=context, max_tokens=max_tokens)
    settings |= given(device=device, dtype=dtype, revision=revision, batch_tokens=batch_tokens)
    predictor = PromptPredictor(scheme=corpus.scheme, prompts=prompts, store=not no_store, **settings)
    if dry_run:
        print_estimates({predictor.name: predictor.estimate(corpus.pairs)})
        return

    outcome = Outcome(corpus)
    rows = outcome.follow(predictor)
    if explain:
        rows = explained(rows, lambda text: print(printable(text)))
    if explain and not output:
        list(rows)
    else:
        with destination(output) as file:
            write_rows(file, corpus.scheme, rows)

    statuses = ", ".join(f"{count} {status}" for status, count in outcome.statuses.most_common())
    scores = outcome.scores
    say(f"pairs: {statuses}" + (f"; F1 {scores.f1:.1f}, accuracy {scores.accuracy:.1f}" if scores else ""))
    if outcome.warning:
        say(printable(outcome.warning))
        raise Exit(1)


def _refuse_shrinking(output: Path, rows: int) -> None:
    from llm_etre.tables import read_table

    try:
        held = sum(1 for _ in read_table(output, "label")) if output.is_file() else 0
    except InputError:
        return  # no predictions in it
    if held > rows:
        raise InputError(f"{output} holds {held} rows, and --limit would leave {rows}; choose another file")
