"""llm-etre prompts"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from llm_etre._util.progress import printable
from llm_etre.cli import options
from llm_etre.cli.output import print_table
from llm_etre.errors import InputError

app = Typer(help="List, show and copy prompt strategies.", no_args_is_help=True)


@app.command("list")
def list_strategies(prompts: options.Prompts = None) -> None:
    """List the strategies."""
    from llm_etre.prompting.strategies import load_strategies

    rows = [{"strategy": name, "description": s.description} for name, s in load_strategies(prompts).items()]
    print_table(["strategy", "description"], rows)


@app.command()
def show(strategy: str, prompts: options.Prompts = None, scheme: options.Scheme = None) -> None:
    """Print a strategy's prompts for an example pair."""
    from llm_etre.algebra import load_scheme
    from llm_etre.prompting.rendering import Renderer
    from llm_etre.prompting.strategies import load_strategy

    renderer = Renderer(load_strategy(strategy, prompts), load_scheme(scheme or "tbdense"), 0, prompts)
    for messages in renderer.preview():
        print(*(f"[{role}]\n{printable(text)}\n" for role, text in messages), sep="\n")


@app.command()
def export(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Copy the bundled strategies into DIR, to edit and use with --prompts."""
    from llm_etre._util.files import bundled, read_text, replacing

    texts = {folder / path.name: read_text(path) for path in bundled("prompts").iterdir()}
    if edited := [path for path, text in texts.items() if path.exists() and read_text(path) != text]:
        raise InputError(f"{edited[0]} exists and differs; choose another folder")
    for path, text in texts.items():
        with replacing(path) as file:
            file.write(text)
    print(f"{len(texts)} files in {folder}")
