"""Figures from papers, to stand beside a report's runs."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.errors import InputError
from llm_etre.evaluation.runs import Comparison, Run
from llm_etre.prompting.strategies import Strategy, load_strategy


class PublishedFigure(Settings):
    """One of the user's own, from a `[[published]]` table."""

    name: str
    f1: Annotated[float, Field(ge=0, le=100)]
    input: str | None = None  # the test set that it was measured on; without one, every set


class _Figures(Settings):
    published: list[PublishedFigure]


def read_published(path: Path) -> list[PublishedFigure]:
    if "published" not in (data := read_toml(path)):
        raise InputError(f"{path} has no [[published]] table; give each figure one, with `name` and `f1`")
    return validate(_Figures, {"published": data["published"]}, path).published


def own_figures(comparison: Comparison, given: Sequence[PublishedFigure]) -> list[PublishedFigure]:
    """Those of the experiment, and the `given` ones. A figure for a test set says nothing of a part of it."""
    recorded = {str(each): each for run in comparison.runs for each in run.entry.get("published", ())}
    figures = [*(validate(PublishedFigure, each, "manifest.json") for each in recorded.values()), *given]
    if any(run.entry.get("is_partial") for run in comparison.runs):
        return []
    inputs = {None, *(run.summary.get("input") for run in comparison.runs)}
    # Lone files do not say what their input was.
    return list(dict.fromkeys(each for each in figures if each.input in inputs or len(inputs) == 1))


def papers_figure(run: Run) -> dict[str, Any] | None:
    """The figure of Huang et al. for the same strategy, unchanged, or for the same encoder recipe."""
    data, predictor = _paper(), run.predictor
    facts = {
        **run.summary,
        **predictor.get("recipe", {}),
        "trained_on": " ".join(predictor.get("corpora", ())),
    }
    if data["pairs"].get(facts.get("input")) != len(run.keys) or run.unanswered:
        return None
    for figure in data["figures"]:
        if all(facts.get(key) == value for key, value in figure.items() if key not in ("f1", "of")):
            return None if "strategy" in figure and _is_changed(run, figure["strategy"]) else dict(figure)
    return None


def _is_changed(run: Run, name: str) -> bool:
    """From the bundled strategy, in more than how it is sampled."""
    if run.entry.get("own_templates") or run.predictor.get("calibration"):
        return True
    ours, bundled = (
        strategy.model_dump(exclude={"description", "selection", "samples", "temperature", "early_stop"})
        for strategy in (Strategy.from_record(run.predictor["strategy_settings"]), load_strategy(name))
    )
    return ours != bundled


def papers_note() -> str:
    return f"Published figures are from {_paper()['source']}: {_paper()['metric']}."


@cache
def _paper() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("published.toml"))
