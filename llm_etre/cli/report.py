"""llm-etre report, bundle and replay"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm_etre._util.progress import plural, printable, say
from llm_etre.cli import options
from llm_etre.cli.output import print_titled

Reference = Annotated[str | None, Option(metavar="RUN", help="Test against it. Default: the best baseline.")]


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of prediction CSVs.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Default: DIR/report.")
    ] = None,
    reference: Reference = None,
    allow_leak: options.AllowLeak = False,
    scheme: Annotated[
        str | None, Option(metavar="FILE", help="For lone CSVs in a scheme of your own.")
    ] = None,
    overwrite: options.Overwrite = False,
    published: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Published figures to show beside the runs.")
    ] = None,
    input: Annotated[
        str | None, Option("--input", metavar="INPUT", help="For lone CSVs: the page's passages.")
    ] = None,
) -> None:
    """Write tables, figures and an HTML page, with intervals and paired tests."""
    from llm_etre.evaluation.report import write_report

    written = write_report(
        folder,
        output,
        reference=reference,
        scheme=scheme,
        allow_leak=allow_leak,
        overwrite=overwrite,
        published=published,
        input=input,
    )
    print(*map(printable, written.findings), sep="\n")
    for table in (*written.headlines, *written.effects):
        print()
        print_titled(table)
    say(f"wrote {written.folder}; open {written.page}")


def bundle(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.zip")],
    run: Annotated[
        Path | None, Option(metavar="DIR", help="The run's folder, if it was given with -o.")
    ] = None,
    overwrite: options.Overwrite = False,
    allow_code: options.AllowCode = False,
) -> None:
    """Pack a finished run with its templates and replies, for `replay`."""
    from llm_etre.experiments.bundle import write_bundle

    count = write_bundle(experiment, output, run, overwrite=overwrite, allow_code=allow_code)
    say(f"wrote {output} with {plural(count, 'reply')}; share it only as you would the text")


def replay(
    bundle: Annotated[Path, Argument(metavar="FILE.zip")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder.")],
    reference: Reference = None,
    allow_leak: options.AllowLeak = False,
) -> None:
    """Rebuild a run's folder and its report from a bundle, with no key and no model."""
    from llm_etre.experiments.replay import replay_bundle

    replay_bundle(bundle, output)
    report(output, None, reference, allow_leak)
