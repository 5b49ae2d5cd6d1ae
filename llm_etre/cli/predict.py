"""llm-etre predict"""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from llm_etre.cli import options
from llm_etre.cli.output import destination
from llm_etre.errors import InputError
from llm_etre.progress import printable, say


def predict(
    source: options.Input,
    model: Annotated[
        str | None, Option("--model", "-m", help="openai:NAME, hf:ID|PRESET|PATH or encoder:PATH.")
    ] = None,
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
    reasoning: Annotated[
        bool | None, Option(help="Whether the model thinks first. Default: found out.")
    ] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server.")] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable with that server's key.")
    ] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Requests in flight. Default: 16.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For one reply. Default: 300.")] = None,
    max_wait: Annotated[
        float | None, Option(metavar="SECONDS", help="The longest pause between attempts.")
    ] = None,
    extra: Annotated[str | None, Option(metavar="JSON", help="More request fields.")] = None,
    price: Annotated[str | None, Option(metavar="IN,OUT", help="Dollars for a million tokens.")] = None,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    batch: options.Batch = False,
    decoding: Annotated[str | None, Option(help="An encoder's: auto, threshold, argmax or hard.")] = None,
    allow_leak: options.AllowLeak = False,
) -> None:
    """Label event pairs, and write a CSV row for each."""
    from llm_etre.backends.money import Estimate, dollars
    from llm_etre.cli.estimates import ask, print_estimates
    from llm_etre.corpora import load_corpus
    from llm_etre.encoder.predictor import EncoderPredictor
    from llm_etre.experiments.recording import Outcome
    from llm_etre.files import refuse_overwriting
    from llm_etre.metrics import refuse_leak
    from llm_etre.predictions import Predictor, write_rows
    from llm_etre.prompting.explaining import explained
    from llm_etre.prompting.predictor import PromptPredictor
    from llm_etre.settings import given

    whole = load_corpus(source, scheme)
    corpus = whole.head(limit)
    if output:
        refuse_overwriting(output, [source, scheme or ""])
        if len(corpus) < len(whole):
            _refuse_shrinking(output, len(corpus))
    settings = given(
        decoding=decoding, strategy=strategy, samples=samples, temperature=temperature, seed=seed
    )
    settings |= given(method=method, context=context, max_tokens=max_tokens)
    settings |= given(device=device, dtype=dtype, revision=revision, batch_tokens=batch_tokens)
    settings |= given(base_url=base_url, concurrency=concurrency, timeout=timeout, max_wait=max_wait)
    settings |= given(reasoning=reasoning, batch=batch or None, max_cost=max_cost)
    settings |= given(extra=extra and _json(extra), price=price and _price(price), api_key=_key(api_key_env))
    predictor: Predictor
    if model and model.startswith("encoder:"):
        # With no gold labels to match, an encoder answers in the scheme that it was trained on.
        wanted = corpus.scheme if scheme or any(corpus.labels) else None
        predictor = EncoderPredictor(model, scheme=wanted, **settings)
    else:
        settings |= given(model=model, prompts=prompts, store=not no_store, confirm=yes or ask)
        predictor = PromptPredictor(scheme=corpus.scheme, **settings)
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
    if outcome.note:
        say(outcome.note)
    if outcome.warning:
        say(outcome.warning)
        raise Exit(1)


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"""--extra takes a JSON object, such as '{{"top_p": 0.9}}': {error}""") from None


def _price(text: str) -> dict[str, str]:
    if text.count(",") not in (1, 2):
        raise InputError("--price takes INPUT,OUTPUT or INPUT,OUTPUT,CACHED, such as 0.75,4.5")
    return dict(zip(("input", "output", "cached_input"), text.split(","), strict=False))


def _key(variable: str | None) -> str | None:
    if variable is not None and not os.environ.get(variable):
        # The name is not repeated, in case it is the key itself.
        raise InputError(
            "--api-key-env takes the name of a variable that holds the key, and that one is not set"
        )
    return variable and os.environ[variable]


def _refuse_shrinking(output: Path, rows: int) -> None:
    from llm_etre.tables import read_table

    try:
        held = sum(1 for _ in read_table(output, "label")) if output.is_file() else 0
    except InputError:
        return  # no predictions in it
    if held > rows:
        raise InputError(f"{output} holds {held} rows, and --limit would leave {rows}; choose another file")
