"""A vote across prompts or models."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from llm_etre._util.progress import plural
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import VAGUE, LabelDecoder
from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.predictions import UNANSWERED, Prediction, Status
from llm_etre.predictors.combined import Combined, Members, labelled_data_of, vote_of
from llm_etre.predictors.factory import SchemeName

EnsembleVote = Literal["soft", "majority", "confidence"]
Probability = Annotated[float, Field(ge=0, le=1)]


class EnsembleSettings(Settings):
    vote: EnsembleVote = "soft"
    weights: tuple[PositiveFloat, ...] | None = None
    threshold: Probability | None = None


class Ensemble(Combined):
    """Every member labels every pair, and they vote.

    >>> Ensemble(["encoder:general", PromptPredictor("hf:flan-t5-base")], weights=[2, 1], threshold=0.4)

    A `soft` vote averages the members' label probabilities. In a `majority` vote each member votes for its
    label, and in a `confidence` vote it does so as strongly as it is sure. With a `threshold`, the leading
    label other than Vague wins if its share reaches that; without one, the leading label wins.
    """

    kind = "ensemble"

    def __init__(
        self,
        members: Members,
        *,
        scheme: SchemeName | None = None,
        vote: EnsembleVote = "soft",
        weights: Sequence[float] | None = None,
        threshold: float | None = None,
    ) -> None:
        asked = validate(EnsembleSettings, {"vote": vote, "weights": weights, "threshold": threshold})
        super().__init__(members, scheme, asked.model_dump(mode="json"))
        self._vote, self._weights = asked.vote, asked.weights or [1.0] * len(members)
        if len(self._weights) != len(members):
            raise InputError(
                f"{plural(len(self._weights), 'weight')} for {len(members)} members; give one for each"
            )
        self._decoder = LabelDecoder(self.scheme.labels, asked.threshold)

    def submit(self, pairs: Iterable[Pair]) -> None:
        pairs = list(pairs)
        for member in self.members:
            member.submit(pairs)

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        pairs, stops = list(pairs), list[str]()
        by_pair = zip(*(self._ask(member, pairs, stops) for member in self.members), strict=True)
        predictions = [self._joined(self._decide(each), each, labelled_data_of(each)) for each in by_pair]
        if stops:
            raise RunStopped(stops[0], predictions)
        return predictions

    def _decide(self, answers: Sequence[Prediction]) -> Prediction:
        """A member that decides nothing abstains. One whose call failed voids the vote."""
        voters = [(a, weight) for a, weight in zip(answers, self._weights, strict=True) if vote_of(a)]
        if failed := [answer for answer in answers if answer.status in UNANSWERED]:
            return failed[0]
        if not voters:
            return answers[0]
        known = [answer.confidence for answer, _ in voters if answer.confidence] or [1.0]
        totals = np.sum([weight * self._ballot(answer, fmean(known)) for answer, weight in voters], 0)
        shares, labels = totals / totals.sum(), self.scheme.labels
        [label] = self._decoder.decode(shares[None]) if shares[:-1].any() else [VAGUE]
        rivals = shares if self._decoder.threshold is None else shares[:-1] * (label != VAGUE)
        is_tied = rivals.max() > 0 and sum(math.isclose(share, rivals.max()) for share in rivals) > 1
        label, agreeing = VAGUE if is_tied else label, [a for a, _ in voters if a.label == label]
        points = {
            point: np.average([a.points[point] for a, _ in voters], 0, [w for _, w in voters]).tolist()
            for point in voters[0][0].points
            if all(point in answer.points for answer, _ in voters)
        }
        votes = (f"{name} {vote_of(a) or 'abstains'}" for name, a in zip(self.names, answers, strict=True))
        return replace(
            answers[0],
            label=label,
            status=Status.TIE if is_tied else Status.OK,
            probabilities=dict(zip(labels, shares.tolist(), strict=True)),
            relations=agreeing[0].relations if agreeing and not is_tied else {},
            points=points,
            reason=f"{self._vote} vote of {', '.join(votes)}: {'a tie' if is_tied else self._decoder.reason}",
        )

    def _ballot(self, answer: Prediction, usual_confidence: float) -> np.ndarray:
        """Over the labels. A member with no probabilities puts all on its label."""
        labels = self.scheme.labels
        soft = np.array([answer.probabilities.get(label, 0.0) for label in labels])
        if self._vote == "soft" and soft.sum() > 0:
            return np.asarray(soft / soft.sum())
        strength = (answer.confidence or usual_confidence) if self._vote == "confidence" else 1.0
        return np.array([strength * (label == answer.label) for label in labels])
