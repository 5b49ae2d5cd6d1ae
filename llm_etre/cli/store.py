"""llm-etre store"""

from typing import Annotated

from typer import Option, Typer, confirm

from llm_etre.cli.output import print_table
from llm_etre.errors import InputError, unknown

app = Typer(help="Inspect or empty the reply store.", no_args_is_help=True)


@app.command()
def stats() -> None:
    """Count the stored replies of each model."""
    from llm_etre._util.progress import say
    from llm_etre.backends.store import Store

    store = Store()
    print_table(["model", "replies", "prompt_tokens", "completion_tokens", "seconds"], store.stats())
    say(f"{store.path}: {store.path.stat().st_size / 1e6:.1f} MB")


@app.command()
def clear(
    model: Annotated[
        str | None, Option("--model", "-m", help="As `store stats` names it. Default: all.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete stored replies for good."""
    from llm_etre.backends.store import Store

    store = Store()
    models = [str(row["model"]) for row in store.stats()]
    if models and model is not None and model not in models:
        raise InputError(unknown("model", model, models))
    if models and not yes:
        confirm(f"Delete every reply of {model or ', '.join(models)}?", abort=True, err=True)
    print(f"{store.clear(model)} replies deleted")
