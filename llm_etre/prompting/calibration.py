"""A few numbers that were fitted on dev data, and the file that keeps them."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from llm_etre._util.files import bundled, read_text, replacing
from llm_etre._util.settings import Settings, validate
from llm_etre.errors import InputError
from llm_etre.prompting.evidence import Evidence

FORMAT_VERSION = 1
PULL = 1.0  # toward zero, in pairs: it keeps a small dev set from giving huge numbers


class Subject(Settings):
    """What a calibration holds for."""

    model: str  # its hub commit, its folder's fingerprint, or its name and server
    templates: str  # a hash of the templates and of how they are asked
    scheme: str


class Calibration(Settings):
    name: str  # for people; `subject` decides
    subject: Subject
    numbers: dict[str, float]
    threshold: float
    fitted_on: str
    pairs: int
    f1: float  # on those pairs, and so optimistic
    documents: str  # the first digits of their hashes


class _File(Settings):
    format: int = FORMAT_VERSION
    calibrations: list[Calibration]


def read_calibrations(path: Path) -> list[Calibration]:
    return list(_parse(read_text(path), path))


@lru_cache(8)  # by content: each cell of a grid looks for its calibration
def _parse(text: str, path: Path) -> list[Calibration]:
    try:
        data = json.loads(text)
        is_newer = data["format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} holds no calibrations; `llm-etre calibrate` makes them") from None
    if is_newer:
        raise InputError(f"{path} has format {data['format']}; upgrade llm-etre")
    return validate(_File, data, path).calibrations


def save_calibration(path: str | Path, calibration: Calibration) -> None:
    """Add it to the file, in place of any for the same model, templates and scheme."""
    path = Path(path)
    others = [
        c for c in (read_calibrations(path) if path.exists() else ()) if c.subject != calibration.subject
    ]
    with replacing(path) as file:
        file.write(_File(calibrations=[*others, calibration]).model_dump_json(indent=1) + "\n")


def find_calibration(source: str | Path, subject: Subject) -> Calibration | None:
    """`source` is `auto` (the presets' own, if one matches), `none`, or a file, in which one must match."""
    if source == "none":
        return None
    known = read_calibrations(
        bundled("local_models") / "calibrations.json" if source == "auto" else Path(source)
    )
    found = next((calibration for calibration in known if calibration.subject == subject), None)
    if found is None and source != "auto":
        differences = [[key for key, value in c.subject if value != getattr(subject, key)] for c in known]
        nearest: list[str] = min(differences, key=len, default=["model"])
        raise InputError(
            f"{source} holds no calibration for this run: the nearest differs in its "
            f"{' and '.join(nearest)}; run `llm-etre calibrate` again"
        )
    return found


def fit_numbers(
    evidence: Evidence, log_odds: np.ndarray, text_order: np.ndarray, gold: Sequence[int]
) -> dict[str, float]:
    """By maximum likelihood. `gold` holds label indices; a label that cannot be said counts as Vague."""
    from scipy.optimize import minimize

    names = list(evidence.neutral_numbers())

    def probabilities(values: np.ndarray) -> np.ndarray:
        numbers = dict(zip(names, values, strict=True))
        return evidence.probabilities(
            evidence.distributions(evidence.logits(log_odds, text_order, numbers), numbers)
        )

    zeros = np.zeros(len(names))
    targets = np.where(probabilities(zeros).max(0)[list(gold)] > 0, gold, -1)

    def loss(values: np.ndarray) -> float:
        likelihoods = probabilities(values)[np.arange(len(targets)), targets]
        return float(PULL * (values**2).sum() / 2 - np.log(likelihoods + 1e-12).sum())

    return dict(zip(names, minimize(loss, zeros).x.round(4).tolist(), strict=True))
