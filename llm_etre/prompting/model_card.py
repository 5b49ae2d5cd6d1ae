"""The model card of a prompted model: its measured score, if it has one."""

from pathlib import Path

from llm_etre._util.settings import read_toml
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.model_card import ON_NEWS, ModelCard
from llm_etre.prompting.calibration import Calibration, find_calibration


def prompt_card(model: str, calibration: Calibration | None) -> ModelCard:
    if calibration is None:
        return ModelCard(model)
    measured = read_toml(Path(__file__).with_name("measured.toml")).get(calibration.name)
    if measured and calibration == find_calibration("auto", calibration.subject):
        return ModelCard(model, f"It scored F1 {measured['f1']} on {measured['input']}. {ON_NEWS}")
    score = f"It scored F1 {calibration.f1:.1f} on {calibration.fitted_on}, on which it was also calibrated."
    is_news = benchmark_named(calibration.fitted_on.split()[0])
    return ModelCard(model, f"{score} {ON_NEWS}" if is_news else score)
