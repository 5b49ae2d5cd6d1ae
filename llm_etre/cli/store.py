"""llm-etre store"""

from typing import Annotated

from typer import Option, Typer, confirm

from llm_etre._util.progress import plural, say
from llm_etre.cli.output import print_table
from llm_etre.errors import InputError, unknown

app = Typer(help="Inspect or empty the reply store.", no_args_is_help=True)


@app.command()
def stats() -> None:
    """Count the stored replies of each model."""
    from llm_etre.backends.store import Store

    store = Store()
    print_table(
        ["model", "replies", "prompt_tokens", "completion_tokens", "seconds", "served"], store.stats()
    )
    say(f"{store.path}: {store.path.stat().st_size / 1e6:.1f} MB")


@app.command()
def clear(
    model: Annotated[
        str | None, Option("--model", "-m", help="As `store stats` names it. Default: all.")
    ] = None,
    served: Annotated[
        str | None, Option(metavar="NAME", help="Only replies that the server gave under this name.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete stored replies for good."""
    from llm_etre.backends.store import Store

    store = Store()
    rows = store.stats()
    for column, wanted in (("model", model), ("served", served)):
        names = [str(row[column]) for row in rows if row[column]]
        if rows and wanted is not None:
            if wanted not in names:
                raise InputError(unknown("model", wanted, names or ["those that `store stats` lists"]))
            rows = [row for row in rows if row[column] == wanted]
    if rows and not yes:
        models = served or ", ".join(dict.fromkeys(str(row["model"]) for row in rows))
        confirm(f"Delete every reply of {models}?", abort=True, err=True)
    print(f"{plural(store.clear(model, served), 'reply')} deleted")
