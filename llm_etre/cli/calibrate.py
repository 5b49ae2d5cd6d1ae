"""llm-etre calibrate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm_etre.cli import options
from llm_etre.cli.models import ModelChoice, takes_model
from llm_etre.cli.output import print_table
from llm_etre.errors import InputError


@takes_model
def calibrate(
    sources: Annotated[list[str], Argument(metavar="INPUT...", help="tbdense:dev, or labelled tables.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.json", help="Its other entries stay.")],
    choice: ModelChoice,
    scheme: options.Scheme = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Use N pairs of each, drawn at random.")
    ] = None,
) -> None:
    """Fit a point strategy's bias, scale and Vague threshold on labelled dev pairs."""
    from llm_etre._util.progress import say
    from llm_etre.corpora import load_corpus
    from llm_etre.predictors.factory import ModelSpec
    from llm_etre.predictors.plugins import is_code
    from llm_etre.prompting.calibration import read_calibrations, save_calibration
    from llm_etre.prompting.predictor import PromptPredictor

    if choice.is_encoder:
        raise InputError("an encoder's threshold is fitted when it is trained; calibrate a prompted model")
    if output.exists():
        read_calibrations(output)  # before any reply is paid for
    corpora = [load_corpus(source, scheme).sample(sample) for source in sources]
    settings = replace(choice, calibration="none").settings()
    if is_code(choice.model):
        settings["model"] = ModelSpec(choice.model).instance()
    predictor = PromptPredictor(scheme=corpora[0].scheme, **settings)
    save_calibration(output, calibration := predictor.calibrate(*corpora))
    numbers = {**calibration.numbers, "threshold": calibration.threshold}
    print_table(["number", "value"], [{"number": name, "value": f"{x:+.3f}"} for name, x in numbers.items()])
    say(f"F1 {calibration.f1:.1f} on these {calibration.pairs} pairs; use it with --calibration {output}")
