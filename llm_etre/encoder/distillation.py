"""Learning without forgetting (Li and Hoiem 2016): new pairs also teach the starting model's own answers.

The labels reach the unified head through their scheme's offsets, and these answers without them. So a corpus
that says nothing of ends, or means something else by Vague, does not undo what the model knew.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from llm_etre.encoder.inputs import Example
from llm_etre.encoder.losses import TINY
from llm_etre.encoder.network import Network


class Distillation:
    """Make it before the first step."""

    def __init__(self, network: Network, examples: Sequence[Example]) -> None:
        self._network = network
        self._answers: dict[int, Tensor] = {}  # by the example's id: (pairs, 256) over STATES
        for batch, outputs in network.run(self._answer, examples):
            self._answers.update(zip(map(id, batch), outputs, strict=True))

    def losses(self, example: Example, states: Tensor) -> Tensor:
        """(pairs,) cross-entropies."""
        output = self._network.relate([states], [example.positions], None)
        return -(self._answers[id(example)].to(output) * (output + TINY).log()).sum(-1)

    def _answer(self, batch: Sequence[Example]) -> Sequence[Tensor]:
        output = self._network.relate(self._network(batch), [each.positions for each in batch], None)
        return torch.split(output.half().cpu(), [len(each.positions) for each in batch])
