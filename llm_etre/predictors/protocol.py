"""What a predictor must have, and the default of everything that it may have."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import plural
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.annotations import Annotator
from llm_etre.backends.money import Estimate, Pricing
from llm_etre.documents import Document, Pair, Span
from llm_etre.errors import InputError
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction
from llm_etre.predictors.plugins import source_fingerprint
from llm_etre.prompting.annotating.annotator import ServerAnnotator
from llm_etre.prompting.recording import Recording
from llm_etre.prompting.rendering import RenderedPrompt

T = TypeVar("T")
Detector = Callable[[Document], Iterable[Span]]  # finds a document's events, as (start, end) offsets


class Predictor(Protocol):
    """Labels event pairs. It may also have any member of FullPredictor, which holds the defaults."""

    @property
    def scheme(self) -> Scheme: ...

    def predict(self, pairs: Sequence[Pair]) -> Iterable[Prediction]:
        """One prediction a pair, in input order."""


class FullPredictor:
    """A predictor with every optional member: its own where it has one, and otherwise the default."""

    def __init__(self, predictor: Predictor, name: str | None = None) -> None:
        self._own, self.name = predictor, name or type(predictor).__name__
        if missing := [member for member in ("scheme", "predict") if not hasattr(predictor, member)]:
            raise InputError(f"{self.name} is no predictor: it has no `{missing[0]}`; see docs/own-code.md")
        self.scheme = load_scheme(predictor.scheme)

    def predict(self, pairs: Sequence[Pair]) -> list[Prediction]:
        """Checked, since a prediction out of place or outside the scheme would be scored as any other."""
        predictions = list(self._own.predict(pairs) or ())
        if len(predictions) != len(pairs):
            raise InputError(
                f"{self.name} gave {plural(len(predictions), 'prediction')} for {plural(len(pairs), 'pair')}"
            )
        labels = {*self.scheme.labels, None}
        for index, (pair, prediction) in enumerate(zip(pairs, predictions, strict=True)):
            if not isinstance(prediction, Prediction):
                raise InputError(f"{self.name} gave {prediction!r}; give Prediction(pair, scheme, label)")
            if prediction.pair is not pair and prediction.pair != pair:
                raise InputError(f"{self.name} gave its predictions in another order than that of the pairs")
            if prediction.scheme is not self.scheme or prediction.label not in labels:
                predictions[index] = self._in_scheme(prediction)
        return predictions

    def describe(self) -> dict[str, object]:
        """Every setting and version that can change a prediction. By default, its name and its source."""
        default: dict[str, object] = {"model": self.name}
        own = self._ask("describe", default=lambda: default | {"source": source_fingerprint(self._own)})
        try:
            fingerprint(own := dict(own))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: describe() must give a dict of JSON values: {error}") from None
        return own

    @property
    def is_described(self) -> bool:
        """Only then may an earlier result stand in for a run: the default cannot know what it reads."""
        return getattr(self._own, "is_described", hasattr(self._own, "describe"))

    def model_card(self) -> ModelCard:
        return self._ask("model_card", default=lambda: ModelCard(self.name))

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        """For each pair, whether the model learnt from its document."""
        return self._ask("trained_on", pairs, default=lambda: [False] * len(pairs))

    @property
    def annotator(self) -> Annotator | None:
        """Its way to read whole documents for a timeline. Without one, the bundled model reads them."""
        return getattr(self._own, "annotator", None)

    @property
    def server_annotator(self) -> ServerAnnotator | None:
        """A server finds events and dates itself, even where a strategy of pairs is to order them."""
        return getattr(self._own, "server_annotator", None)

    @property
    def detector(self) -> Detector | None:
        """Its own way to find a document's events."""
        return getattr(self._own, "detector", None)

    @property
    def pricing(self) -> Pricing | None:
        """A server's prices, and the budget that pays. None for a model in this process."""
        return getattr(self._own, "pricing", None)

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None) -> Estimate:
        """What `predict` would still ask, with no call. Runs that share `counted` count a request once."""
        return self._ask("estimate", pairs, counted, default=Estimate)

    def render(self, pairs: Iterable[Pair]) -> Iterable[RenderedPrompt]:
        """The prompts that `predict` would send, with no call."""
        return self._ask("render", pairs, default=list)

    def submit(self, pairs: Iterable[Pair]) -> None:
        """Hand in work that takes hours, for `predict` to pick up."""
        self._ask("submit", pairs, default=lambda: None)

    @property
    def has_replies(self) -> bool:
        """Whether its answers come from replies, which the store keeps and a bundle can replay."""
        return hasattr(self._own, "recording")

    def recording(self, pairs: Iterable[Pair]) -> Recording | None:
        return self._ask("recording", pairs, default=lambda: None)

    def load(self) -> None:
        """Load the model now, so that a damaged one is not blamed on the input."""
        self._ask("load", default=lambda: None)

    def release(self) -> None:
        """Free the model's memory. A later call loads it again."""
        self._ask("release", default=lambda: None)

    def _ask(self, name: str, *args: object, default: Callable[[], T]) -> T:
        method: Callable[..., T] | None = getattr(self._own, name, None)
        return method(*args) if method else default()

    def _in_scheme(self, prediction: Prediction) -> Prediction:
        """With the scheme's own spelling of its label."""
        try:
            label = None if prediction.label is None else self.scheme.label(str(prediction.label))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return replace(prediction, scheme=self.scheme, label=label)
