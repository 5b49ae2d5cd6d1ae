"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Input = Annotated[
    str, Argument(metavar="INPUT", help="tbdense:test, a file, a folder, - for stdin, or marked text.")
]
Scheme = Annotated[
    str | None,
    Option(help="tbdense, matres, allen, a .toml file, or labels as a,b,c. Default: the input's own."),
]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N pairs.")]
Prompts = Annotated[Path | None, Option(metavar="DIR", help="A folder of your own strategies.")]
DryRun = Annotated[bool, Option("--dry-run", help="Count what would still be asked, and ask nothing.")]
NoStore = Annotated[bool, Option("--no-store", help="Neither read nor keep replies.")]
MaxCost = Annotated[float | None, Option(min=0, metavar="DOLLARS", help="Stop before spending more.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Start a paid run without asking.")]
Batch = Annotated[bool, Option("--batch", help="Use the Batch API: half the price, within a day.")]
AllowLeak = Annotated[bool, Option("--allow-leak", help="Score an encoder on its training documents.")]
OutputFile = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")
]
OutputFolder = Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="The run's folder.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Spread the documents over N Ray workers.")]
RayAddress = Annotated[str | None, Option(metavar="HOST:PORT", help="Default: start Ray on this machine.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that llm-etre did not write.")]
AllowCode = Annotated[bool, Option("--allow-code", help="Let the file run the Python code that it names.")]
