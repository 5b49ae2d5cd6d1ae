"""What ensembles and cascades share: members that answer in one scheme, and speak as one predictor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from llm_etre.backends.money import Estimate, Pricing
from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction, Status, Usage
from llm_etre.predictors.factory import Model, ModelSpec, SchemeName
from llm_etre.predictors.protocol import Detector, FullPredictor
from llm_etre.prompting.rendering import RenderedPrompt

Members: TypeAlias = Sequence[Model] | Mapping[str, Model]  # a mapping gives them names


class Combined:
    """Without a `scheme`, it answers in that of its first member."""

    kind: str

    def __init__(self, members: Members, scheme: SchemeName | None, settings: Mapping[str, object]) -> None:
        if isinstance(members, str) or len(members) < 2:
            raise InputError(f"the {self.kind} needs a list of two or more models or predictors")
        models: list[Any] = list(members.values() if isinstance(members, Mapping) else members)
        self.scheme = (first := ModelSpec(models[0], scheme=scheme).predictor).scheme
        self.members = [first, *(ModelSpec(model, scheme=self.scheme).predictor for model in models[1:])]
        unnamed = [x if isinstance(x, str) else f"member {n}" for n, x in enumerate(models, 1)]
        self.names = list(members) if isinstance(members, Mapping) else unnamed
        self._settings = settings

    def describe(self) -> dict[str, object]:
        return {"model": self.kind, **self._settings, "members": [each.describe() for each in self.members]}

    @property
    def is_described(self) -> bool:
        return all(member.is_described for member in self.members)

    def model_card(self) -> ModelCard:
        return ModelCard(f"{self.kind} of {' and '.join(each.model_card().model for each in self.members)}")

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return list(map(any, zip(*(member.trained_on(pairs) for member in self.members), strict=True)))

    @property
    def detector(self) -> Detector | None:
        return next(filter(None, (member.detector for member in self.members)), None)

    @property
    def pricing(self) -> Pricing | None:
        """A member with a budget of its own still asks for its own approval."""
        known = [member.pricing for member in self.members if member.pricing]
        return max(known, key=lambda pricing: pricing.needs_approval, default=None)

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None) -> Estimate:
        """As if every member were asked about every pair."""
        pairs, counted = list(pairs), set() if counted is None else counted
        return sum((member.estimate(pairs, counted) for member in self.members), Estimate())

    def render(self, pairs: Iterable[Pair]) -> Iterator[RenderedPrompt]:
        pairs = list(pairs)
        for name, member in zip(self.names, self.members, strict=True):
            for prompt in member.render(pairs):
                yield replace(prompt, question=f"{name}: {prompt.question}")

    def load(self) -> None:
        for member in self.members:
            member.load()

    def release(self) -> None:
        for member in self.members:
            member.release()

    def _ask(self, member: FullPredictor, pairs: Sequence[Pair], stops: list[str]) -> list[Prediction]:
        """Once a member has stopped, as on a spent budget, no other is asked. Each pair still gets a row."""
        try:
            if not stops:
                return member.predict(pairs) if pairs else []
        except RunStopped as stop:
            stops.append(str(stop))
            if len(stop.predictions) == len(pairs):
                return stop.predictions
        return [Prediction(pair, self.scheme, None, Status.ERROR, reason=stops[0]) for pair in pairs]

    def _joined(self, decided: Prediction, answers: Sequence[Prediction], labelled_data: str) -> Prediction:
        """With the cost and the replies of all the members that were asked, which are the first so many."""
        exchanges = (
            replace(exchange, question=f"{name}: {exchange.question}")
            for name, answer in zip(self.names, answers, strict=False)
            for exchange in answer.exchanges
        )
        return replace(
            decided,
            method=self.kind,
            votes=tuple(map(vote_of, answers)),
            usage=sum((answer.usage for answer in answers), Usage()),
            exchanges=tuple(exchanges),
            note=next(filter(None, (answer.note for answer in answers)), ""),
            trained_on=any(answer.trained_on for answer in answers),
            samples_saved=sum(answer.samples_saved for answer in answers),
            labelled_data=labelled_data,
            context=max(answer.context for answer in answers),
        )


def vote_of(prediction: Prediction) -> str | None:
    """A reply that decides nothing abstains, even where Table 7 makes it Vague."""
    return None if prediction.status is Status.UNPARSED else prediction.label


def labelled_data_of(predictions: Iterable[Prediction]) -> str:
    return (
        "; ".join(dict.fromkeys(p.labelled_data for p in predictions if p.labelled_data != "none")) or "none"
    )
