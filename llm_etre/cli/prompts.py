"""llm-etre prompts"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llm_etre._util.progress import plural, printable, say
from llm_etre.cli import options
from llm_etre.cli.output import is_stdout, print_table
from llm_etre.errors import InputError

app = Typer(help="List, show and copy prompt strategies, and write fine-tuning data.", no_args_is_help=True)

Examples = Annotated[str | None, Option(metavar="INPUT", help="Labelled pairs for few-shot prompts.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a strategy's key, or vars.NAME.")
]
Seed = Annotated[int, Option(help="For shuffles and examples.")]


@app.command("list")
def list_strategies(prompts: options.Prompts = None) -> None:
    """List the strategies."""
    from llm_etre.prompting.strategies import load_strategies

    rows = [{"strategy": name, "description": s.description} for name, s in load_strategies(prompts).items()]
    print_table(["strategy", "description"], rows)


@app.command()
def show(
    strategy: str,
    prompts: options.Prompts = None,
    scheme: options.Scheme = None,
    examples: Examples = None,
    overrides: Overrides = None,
    seed: Seed = 0,
) -> None:
    """Print a strategy's prompts for an example pair."""
    from llm_etre.algebra import load_scheme
    from llm_etre.prompting.rendering import Renderer
    from llm_etre.prompting.strategies import load_strategy, parse_overrides

    chosen = load_strategy(strategy, prompts, parse_overrides(overrides or ()))
    for prompt in Renderer(chosen, load_scheme(scheme or "tbdense"), seed, prompts, examples).preview():
        print(*(f"[{role}]\n{printable(text)}\n" for role, text in prompt.messages), sep="\n")


@app.command()
def export(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Copy the bundled strategies into DIR, to edit and use with --prompts."""
    from llm_etre._util.files import bundled, read_text, replacing

    texts = {folder / path.name: read_text(path) for path in bundled("prompts").iterdir()}
    for path, text in texts.items():
        if path.is_symlink() or (path.exists() and read_text(path) != text):
            raise InputError(f"{path} exists and differs; choose another folder")
    for path, text in texts.items():
        with replacing(path) as file:
            file.write(text)
    print(f"{plural(len(texts), 'file')} in {folder}")


@app.command()
def chats(
    source: Annotated[str, Argument(metavar="INPUT", help="tbdense:train, or a labelled table.")],
    output: options.OutputFile = None,
    strategy: Annotated[str, Option("--strategy", "-s", help="See `prompts list`.")] = "classification",
    prompts: options.Prompts = None,
    scheme: options.Scheme = None,
    examples: Examples = None,
    overrides: Overrides = None,
    seed: Seed = 0,
    allow_leak: Annotated[bool, Option("--allow-leak", help="Keep benchmarks' dev and test text.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a strategy's prompts with their right replies, as chat JSON Lines for fine-tuning."""
    from llm_etre.prompting.finetuning import export_chats
    from llm_etre.prompting.strategies import parse_overrides

    count = export_chats(
        source,
        sys.stdout if output is None or is_stdout(output) else output,
        strategy,
        scheme=scheme,
        prompts=prompts,
        examples=examples,
        overrides=parse_overrides(overrides or ()),
        seed=seed,
        allow_leak=allow_leak,
        overwrite=overwrite,
    )
    say(plural(count, "chat"))
