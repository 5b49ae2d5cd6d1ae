"""A cheap predictor that passes only its unsure pairs to a costly one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import VAGUE
from llm_etre.documents import Pair
from llm_etre.errors import RunStopped
from llm_etre.predictions import UNANSWERED, Prediction, Status
from llm_etre.predictors.combined import Combined, Members, labelled_data_of, vote_of
from llm_etre.predictors.ensemble import Probability
from llm_etre.predictors.factory import SchemeName


class CascadeSettings(Settings):
    min_confidence: Probability = 0.6


class Cascade(Combined):
    """The members go from cheap to costly. A pair goes on to the next until one is sure of it.

    >>> Cascade(["encoder:general", PromptPredictor("openai:NAME", "unified")], min_confidence=0.7)

    A member is sure if its label's probability reaches `min_confidence`. One that gives no probabilities
    is sure of every label but Vague.
    """

    kind = "cascade"

    def __init__(
        self,
        members: Members,
        *,
        scheme: SchemeName | None = None,
        min_confidence: float = CascadeSettings.model_fields["min_confidence"].default,
    ) -> None:
        asked = validate(CascadeSettings, {"min_confidence": min_confidence})
        super().__init__(members, scheme, asked.model_dump())
        self._min_confidence = asked.min_confidence

    def submit(self, pairs: Iterable[Pair]) -> None:
        self.members[0].submit(pairs)

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        pairs, stops = list(pairs), list[str]()
        answers: list[list[Prediction]] = [[] for _ in pairs]
        unsure = list(range(len(pairs)))
        for member in self.members:
            for index, answer in zip(
                unsure, self._ask(member, [pairs[i] for i in unsure], stops), strict=True
            ):
                answers[index].append(answer)
            unsure = [index for index in unsure if self._passes_on(answers[index][-1])]
        labelled_data = labelled_data_of(answer for own in answers for answer in own)
        predictions = [self._joined(self._decide(own), own, labelled_data) for own in answers]
        if stops:
            raise RunStopped(stops[0], predictions)
        return predictions

    def _passes_on(self, answer: Prediction) -> bool:
        if answer.status is Status.ERROR:  # a cheap server that is down must not spend the costly one's money
            return False
        if answer.status is not Status.OK or answer.label is None:
            return True
        return (
            answer.label == VAGUE if answer.confidence is None else answer.confidence < self._min_confidence
        )

    def _decide(self, answers: Sequence[Prediction]) -> Prediction:
        """The last that decides something. A failed call stays one, so that the next run asks again."""
        last = len(answers) - 1
        if answers[last].status not in UNANSWERED:
            last = max((number for number, answer in enumerate(answers) if vote_of(answer)), default=last)
        return replace(answers[last], reason=f"{self.names[last]} decides: {answers[last].reason}")
