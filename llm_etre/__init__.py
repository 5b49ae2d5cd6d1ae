"""Event temporal relation extraction by asking about start and end points (Huang et al., ACL 2023)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llm_etre.algebra import load_scheme as load_scheme
    from llm_etre.backends.protocol import Backend as Backend
    from llm_etre.backends.protocol import Reply as Reply
    from llm_etre.backends.protocol import Request as Request
    from llm_etre.corpora import load_corpus as load_corpus
    from llm_etre.documents import Corpus as Corpus
    from llm_etre.documents import Document as Document
    from llm_etre.documents import Event as Event
    from llm_etre.documents import Pair as Pair
    from llm_etre.encoder.predictor import EncoderPredictor as EncoderPredictor
    from llm_etre.errors import InputError as InputError
    from llm_etre.errors import RunStopped as RunStopped
    from llm_etre.evaluation.report import write_report as write_report
    from llm_etre.experiments.bundle import write_bundle as write_bundle
    from llm_etre.experiments.replay import replay_bundle as replay_bundle
    from llm_etre.experiments.runner import run_experiment as run_experiment
    from llm_etre.experiments.training import train_encoder as train_encoder
    from llm_etre.metrics import evaluate as evaluate
    from llm_etre.model_card import ModelCard as ModelCard
    from llm_etre.pipeline.frames import predict as predict
    from llm_etre.predictions import Prediction as Prediction
    from llm_etre.predictions import Status as Status
    from llm_etre.predictions import Usage as Usage
    from llm_etre.predictions import write_predictions as write_predictions
    from llm_etre.predictors.cascade import Cascade as Cascade
    from llm_etre.predictors.consistency import make_consistent as make_consistent
    from llm_etre.predictors.ensemble import Ensemble as Ensemble
    from llm_etre.predictors.factory import open_predictor as open_predictor
    from llm_etre.predictors.protocol import Detector as Detector
    from llm_etre.predictors.protocol import Predictor as Predictor
    from llm_etre.prompting.calibration import save_calibration as save_calibration
    from llm_etre.prompting.finetuning import export_chats as export_chats
    from llm_etre.prompting.predictor import PromptPredictor as PromptPredictor
    from llm_etre.runtime.process import tune_process as tune_process
    from llm_etre.timeline.api import make_chronology as make_chronology
    from llm_etre.timeline.api import make_timeline as make_timeline
    from llm_etre.timeline.api import make_timelines as make_timelines
    from llm_etre.timeline.api import save_sheet as save_sheet
    from llm_etre.timeline.api import save_timelines as save_timelines
    from llm_etre.timeline.chronology.result import Chronology as Chronology
    from llm_etre.timeline.result import Timeline as Timeline
    from llm_etre.timeline.scoring import score_timelines as score_timelines

# Resolved on first use, so that `import llm_etre` and `--help` stay instant.
_EXPORTS = {
    "load_scheme": "algebra",
    "load_corpus": "corpora",
    "Corpus": "documents",
    "Document": "documents",
    "Event": "documents",
    "Pair": "documents",
    "InputError": "errors",
    "RunStopped": "errors",
    "run_experiment": "experiments.runner",
    "train_encoder": "experiments.training",
    "EncoderPredictor": "encoder.predictor",
    "write_report": "evaluation.report",
    "write_bundle": "experiments.bundle",
    "replay_bundle": "experiments.replay",
    "evaluate": "metrics",
    "Prediction": "predictions",
    "Status": "predictions",
    "Usage": "predictions",
    "Predictor": "predictors.protocol",
    "Detector": "predictors.protocol",
    "Ensemble": "predictors.ensemble",
    "Cascade": "predictors.cascade",
    "open_predictor": "predictors.factory",
    "ModelCard": "model_card",
    "Backend": "backends.protocol",
    "Request": "backends.protocol",
    "Reply": "backends.protocol",
    "write_predictions": "predictions",
    "predict": "pipeline.frames",
    "make_consistent": "predictors.consistency",
    "save_calibration": "prompting.calibration",
    "make_timeline": "timeline.api",
    "make_timelines": "timeline.api",
    "save_timelines": "timeline.api",
    "save_sheet": "timeline.api",
    "make_chronology": "timeline.api",
    "Chronology": "timeline.chronology.result",
    "Timeline": "timeline.result",
    "score_timelines": "timeline.scoring",
    "export_chats": "prompting.finetuning",
    "PromptPredictor": "prompting.predictor",
    "tune_process": "runtime.process",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'llm_etre' has no attribute {name!r}")
    return getattr(import_module(f"llm_etre.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
