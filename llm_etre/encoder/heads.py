"""From two events' states, each (pairs, width), to answers or label probabilities."""

import torch
from torch import Tensor, nn

from llm_etre.algebra import POINTS, Scheme, mirror_answers, point_distributions
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError

DROPOUT = 0.1


def make_head(recipe: Recipe, width: int, scheme: Scheme) -> "Head":
    """`scheme` matters to a classifier alone."""
    if recipe.encoding == "pair":
        return TimePointSorter(width, recipe.tau) if recipe.head == "unified" else Classifier(width, scheme)
    return SymmetricSorter(width) if recipe.head == "unified" else SymmetricClassifier(width, scheme)


class Head(nn.Module):
    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        """(pairs, labels): what the loss takes the logarithm of."""
        return output


class Classifier(Head):
    """Equation 2."""

    def __init__(self, width: int, scheme: Scheme) -> None:
        super().__init__()
        self.mlp = _mlp(2 * width, width, len(scheme.labels))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        logits: Tensor = self.mlp(torch.cat([a, b], -1))
        return logits.softmax(-1)


class TimePointSorter(Head):
    """Equations 3 and 4, trained through soft logic (equation 6)."""

    def __init__(self, width: int, tau: float) -> None:
        super().__init__()
        self.mlps, self.tau = nn.ModuleList(_mlp(2 * width, width, 2) for _ in POINTS), tau

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        both = torch.cat([a, b], -1)
        return (torch.stack([mlp(both) for mlp in self.mlps], -2) / self.tau).sigmoid()  # (pairs, 4, 2)

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        soft: Tensor = scheme.rules.soft(output)
        return soft


class SymmetricSorter(Head):
    """One MLP answers Q1. Q2 is its answer with the events swapped, so swapping them mirrors the result."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = _mlp(3 * width, width, len(POINTS))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        q1, swapped_q1 = _both_ways(self.mlp, a, b)
        q2 = mirror_answers(torch.stack([swapped_q1, swapped_q1], -1))[..., 1]
        return torch.stack([q1, q2], -1).sigmoid()  # (pairs, 4, 2)

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        exact: Tensor = scheme.rules.exact(point_distributions(output))
        return exact


class SymmetricClassifier(Head):
    """A label's logit plus its mirror's logit with the events swapped."""

    def __init__(self, width: int, scheme: Scheme) -> None:
        super().__init__()
        if len(scheme.mirrors) < len(scheme.labels):
            raise InputError(f"some labels of {scheme.name} have no mirror; use the unified head")
        self.mlp = _mlp(3 * width, width, len(scheme.labels))
        self._mirrors = [scheme.labels.index(scheme.mirrors[label]) for label in scheme.labels]

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        logits, swapped = _both_ways(self.mlp, a, b)
        return (logits + swapped[:, self._mirrors]).softmax(-1)


def _both_ways(mlp: nn.Module, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    # RoBERTa's states have a few dimensions near 30, whose products would swamp the MLP's updates.
    a, b = a.tanh(), b.tanh()
    # Two calls of one shape round alike; two halves of one call need not.
    return mlp(torch.cat([a, b, a * b], -1)), mlp(torch.cat([b, a, a * b], -1))


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(hidden, outputs)
    )
