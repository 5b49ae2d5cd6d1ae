"""What a reader should know about the model behind a timeline."""

from dataclasses import dataclass
from pathlib import Path

from llm_etre._util.settings import read_toml
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.predictions import Predictor
from llm_etre.prompting.calibration import find_calibration
from llm_etre.prompting.predictor import PromptPredictor

TRAINING = "llm-etre data fetch && llm-etre train tbdense matres -o local_models/default"


@dataclass(frozen=True)
class ModelCard:
    model: str
    score: str
    advice: str

    def __str__(self) -> str:
        return f"Model: {self.model}. {self.score}\n{self.advice}"


def model_card(predictor: Predictor) -> ModelCard:
    check = "To check it on your text, label a sheet from --sheet FILE.csv."
    better = f"{check} To train a better one: {TRAINING}"
    unmeasured = "Its score has not been measured; the models that have were measured on news."
    if isinstance(predictor, EncoderPredictor):
        checkpoint = predictor.checkpoint
        scores = checkpoint.history[checkpoint.epoch - 1]["dev"]
        said = " and ".join(f"{f1['threshold']:.1f} on {name}" for name, f1 in scores.items())
        is_news = all(benchmark_named(name.split()[0]) for name in scores)
        score = f"It scored F1 {said}" + (f". {_ON_NEWS}" if is_news else ".")
        own = f"{check} To train a better one: llm-etre train tbdense matres YOURS.csv -o local_models/mine"
        return ModelCard(f"encoder:{predictor.folder.name} ({checkpoint.recipe.base})", score, own)
    if not isinstance(predictor, PromptPredictor):
        return ModelCard(type(predictor).__name__, unmeasured, better)

    model, calibration = (
        f"{predictor.backend.identity['model']}, strategy {predictor.name}",
        predictor.calibration,
    )
    if calibration is None:
        return ModelCard(model, unmeasured, better)
    measured = read_toml(Path(__file__).with_name("measured.toml")).get(calibration.name)
    if measured and calibration == find_calibration("auto", calibration.subject):
        return ModelCard(model, f"It scored F1 {measured['f1']} on {measured['input']}. {_ON_NEWS}", better)
    score = f"It scored F1 {calibration.f1:.1f} on {calibration.fitted_on}, on which it was also calibrated."
    return ModelCard(
        model, f"{score} {_ON_NEWS}" if benchmark_named(calibration.fitted_on.split()[0]) else score, better
    )


_ON_NEWS = "That was measured on news with marked events; on other text it may do worse."
