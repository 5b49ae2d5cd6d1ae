"""What a grid would cost. A large one is estimated from a sample, so that it starts within seconds."""

from collections.abc import Iterable, Sequence
from random import Random

from llm_etre.backends.money import Estimate
from llm_etre.documents import Pair
from llm_etre.predictors.protocol import FullPredictor

MOST_PAIRS = 10_000  # over all cells


def share_to_estimate(sizes: Sequence[int]) -> float:
    """Of each cell's pairs. `sizes` are their numbers."""
    return MOST_PAIRS / max(sum(sizes), MOST_PAIRS)


class SampledCost:
    """A predictor's costs, estimated from a share of the pairs. That overstates prompts which pairs share."""

    def __init__(self, predictor: FullPredictor, share: float) -> None:
        self._predictor, self._share = predictor, share
        self.pricing, self.submit = predictor.pricing, predictor.submit

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None, /) -> Estimate:
        pairs = list(pairs)
        size = max(1, round(self._share * len(pairs)))
        if size >= len(pairs):
            return self._predictor.estimate(pairs, counted)
        # Cells on one input get the same sample, so a request that they share still counts once.
        sample = [pairs[place] for place in sorted(Random(0).sample(range(len(pairs)), size))]
        found, factor = self._predictor.estimate(sample, counted), len(pairs) / size
        return Estimate(
            round(found.requests * factor),
            round(found.prompt_tokens * factor),
            round(found.max_completion_tokens * factor),
            found.cost and found.cost * factor,
            round(found.unpriced_tokens * factor),
        )
