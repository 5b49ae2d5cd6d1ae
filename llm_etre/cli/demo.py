"""llm-etre demo"""

from pathlib import Path

from llm_etre.cli import options
from llm_etre.cli.run import run


def demo(
    output: options.OutputFolder = None, limit: options.Limit = None, overwrite: options.Overwrite = False
) -> None:
    """A small ablation on bundled text with a local model. No key is needed."""
    from llm_etre._util.files import PACKAGE
    from llm_etre._util.progress import say

    say("The demo's 40 pairs are model-labelled: they show the workflow, and are no benchmark.")
    run(PACKAGE / "demo" / "experiment.toml", output or Path("runs/demo"), limit, overwrite=overwrite)
