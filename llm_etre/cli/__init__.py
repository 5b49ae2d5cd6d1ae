"""The `llm-etre` command. Each command imports its work only when it runs."""

import logging
import sys

import typer

from llm_etre._util.progress import LOGGER, say
from llm_etre.cli import calibrate, data, demo, predict, prompts, report, run, score, store, timeline, train
from llm_etre.errors import InputError, RunStopped
from llm_etre.runtime.process import tune_process

app = typer.Typer(
    help="Tell in which order the events in a text happened.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # rich alone would double the time of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    timeline.timeline,
    demo.demo,
    predict.predict,
    run.run,
    calibrate.calibrate,
    train.train,
    score.score,
    report.report,
    report.bundle,
    report.replay,
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(prompts.app, name="prompts")
app.add_typer(store.app, name="store")


def main(args: list[str] | None = None) -> None:
    tune_process()
    handler, level = logging.StreamHandler(), LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False  # a library that sets up the root logger would repeat each line
    try:
        app(args, prog_name="llm-etre")
    except (InputError, RunStopped, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = True
