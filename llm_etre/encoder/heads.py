"""From two events' states, each (pairs, width), to answers or label probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from llm_etre.algebra import POINTS, Scheme, mirror_answers, point_distributions
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError

MakeMlp = Callable[[int, int], nn.Module]  # from so many states side by side to so many outputs


def make_head(recipe: Recipe, width: int, dropout: float, scheme: Scheme) -> "Head":
    """`scheme` matters to a classifier alone."""

    def mlp(states: int, outputs: int) -> nn.Module:
        layers = nn.Linear(states * width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, outputs)
        return nn.Sequential(*layers)

    if recipe.encoding == "pair":
        return TimePointSorter(mlp, recipe.tau) if recipe.head == "unified" else Classifier(mlp, scheme)
    return SymmetricSorter(mlp) if recipe.head == "unified" else SymmetricClassifier(mlp, scheme)


class Head(nn.Module):
    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        """(pairs, labels): what the loss takes the logarithm of."""
        return output


class Classifier(Head):
    """Equation 2."""

    def __init__(self, mlp: MakeMlp, scheme: Scheme) -> None:
        super().__init__()
        self.mlp = mlp(2, len(scheme.labels))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        logits: Tensor = self.mlp(torch.cat([a, b], -1))
        return logits.softmax(-1)


class TimePointSorter(Head):
    """Equations 3 and 4, trained through soft logic (equation 6)."""

    def __init__(self, mlp: MakeMlp, tau: float) -> None:
        super().__init__()
        self.mlps, self.tau = nn.ModuleList(mlp(2, 2) for _ in POINTS), tau

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        both = torch.cat([a, b], -1)
        return (torch.stack([mlp(both) for mlp in self.mlps], -2) / self.tau).sigmoid()  # (pairs, 4, 2)

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        soft: Tensor = scheme.rules.soft(output)
        return soft


class SymmetricSorter(Head):
    """One MLP answers Q1. Q2 is its answer with the events swapped, so swapping them mirrors the result."""

    def __init__(self, mlp: MakeMlp) -> None:
        super().__init__()
        self.mlp = mlp(3, len(POINTS))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        q1, swapped_q1 = _both_ways(self.mlp, a, b)
        q2 = mirror_answers(torch.stack([swapped_q1, swapped_q1], -1))[..., 1]
        return torch.stack([q1, q2], -1).sigmoid()  # (pairs, 4, 2)

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        exact: Tensor = scheme.rules.exact(point_distributions(output))
        return exact


class SymmetricClassifier(Head):
    """A label's logit plus its mirror's logit with the events swapped."""

    def __init__(self, mlp: MakeMlp, scheme: Scheme) -> None:
        super().__init__()
        if len(scheme.mirrors) < len(scheme.labels):
            raise InputError(f"some labels of {scheme.name} have no mirror; use the unified head")
        self.mlp = mlp(3, len(scheme.labels))
        self._mirrors = [scheme.labels.index(scheme.mirrors[label]) for label in scheme.labels]

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        logits, swapped = _both_ways(self.mlp, a, b)
        return (logits + swapped[:, self._mirrors]).softmax(-1)


def _both_ways(mlp: nn.Module, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    # RoBERTa's states have a few dimensions near 30, whose products would swamp the MLP's updates.
    a, b = a.tanh(), b.tanh()
    # Two calls of one shape round alike; two halves of one call need not.
    return mlp(torch.cat([a, b, a * b], -1)), mlp(torch.cat([b, a, a * b], -1))
