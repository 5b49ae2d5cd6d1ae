"""From two events' states to the probabilities of labels, or of the 256 ways to relate their four points."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import torch
from torch import Tensor, nn

from llm_etre.algebra import POINTS, PointRelation, Scheme, mirror_answers, point_distributions
from llm_etre.algebra.order import SIGN
from llm_etre.algebra.points import STATE_ANSWERS, STATES
from llm_etre.encoder.checkpoint import TrainedScheme
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError

MakeMlp = Callable[[int, int], nn.Module]  # from so many states side by side to so many outputs
WIDTH = 256  # of the passage encoding's heads
DISTANCES = 20  # classes of distance on each side
PRIOR_SCALE = 5  # so that the prior moves faster than a weight does
_LINE_RELATIONS = {
    tuple((a > b) - (a < b) for a, b in ((s, t), (e, f), (s, f), (e, t)))
    for (s, e), (t, f) in product(combinations_with_replacement(range(4), 2), repeat=2)
}


def make_head(recipe: Recipe, width: int, dropout: float, schemes: Sequence[TrainedScheme]) -> "Head":
    scheme = schemes[0].build()  # a classifier's

    def mlp(states: int, outputs: int) -> nn.Module:
        layers = nn.Linear(states * width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, outputs)
        return nn.Sequential(*layers)

    if (recipe.encoding, recipe.head) == ("passage", "soft-logic"):
        return PassagePointSorter(width, recipe.tau)
    if not recipe.is_symmetric:
        return Classifier(mlp, scheme) if recipe.head == "classifier" else TimePointSorter(mlp, recipe.tau)
    if recipe.encoding == "window":
        return SymmetricSorter(mlp) if recipe.head == "unified" else SymmetricClassifier(mlp, scheme)
    if recipe.head == "classifier":
        return PassageClassifier(width, scheme)
    return JointSorter(width, [each.build() for each in schemes if each.has_offsets])


class Head(nn.Module):
    """Takes the events' states, (pairs, width) each, and their signed distance in tokens, (pairs,)."""

    def project(self, states: Tensor) -> Tensor:
        """What is done once for an event, whatever its pairs."""
        return states

    def answer(self, a: Tensor, b: Tensor, distance: Tensor, scheme: Scheme | None) -> Tensor:
        output: Tensor = self(a, b, distance)
        return output

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        """(pairs, labels): what the loss takes the logarithm of."""
        return output

    def probabilities(self, output: Tensor) -> Tensor:
        """(pairs, labels) from a classifier, and (pairs, 256) over STATES from a unified head."""
        return output


class Classifier(Head):
    """Equation 2."""

    def __init__(self, mlp: MakeMlp, scheme: Scheme) -> None:
        super().__init__()
        self.mlp = mlp(2, len(scheme.labels))

    def forward(self, a: Tensor, b: Tensor, _: Tensor) -> Tensor:
        logits: Tensor = self.mlp(torch.cat([a, b], -1))
        return logits.softmax(-1)


class IndependentSorter(Head):
    """Its output is (pairs, 4, 2): the answers to Table 1's two questions about each pair of points."""

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        exact: Tensor = scheme.rules.exact(point_distributions(output))
        return exact

    def probabilities(self, output: Tensor) -> Tensor:
        return torch.einsum("na,nb,nc,nd->nabcd", *point_distributions(output.double()).unbind(1)).flatten(1)


class TimePointSorter(IndependentSorter):
    """Equations 3 and 4, trained through soft logic (equation 6)."""

    def __init__(self, mlp: MakeMlp, tau: float) -> None:
        super().__init__()
        self.mlps, self.tau = nn.ModuleList(mlp(2, 2) for _ in POINTS), tau

    def forward(self, a: Tensor, b: Tensor, _: Tensor) -> Tensor:
        both = torch.cat([a, b], -1)
        return (torch.stack([mlp(both) for mlp in self.mlps], -2) / self.tau).sigmoid()

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        soft: Tensor = scheme.rules.soft(output)
        return soft


class SymmetricSorter(IndependentSorter):
    """One MLP answers Q1. Q2 is its answer with the events swapped, so swapping them mirrors the result."""

    def __init__(self, mlp: MakeMlp) -> None:
        super().__init__()
        self.mlp = mlp(3, len(POINTS))

    def forward(self, a: Tensor, b: Tensor, _: Tensor) -> Tensor:
        q1, swapped_q1 = _both_ways(self.mlp, a, b)
        q2 = mirror_answers(torch.stack([swapped_q1, swapped_q1], -1))[..., 1]
        return torch.stack([q1, q2], -1).sigmoid()


class SymmetricClassifier(Head):
    """A label's logit plus its mirror's logit with the events swapped."""

    def __init__(self, mlp: MakeMlp, scheme: Scheme) -> None:
        super().__init__()
        self.mlp, self._mirrors = mlp(3, len(scheme.labels)), _mirror_labels(scheme)

    def forward(self, a: Tensor, b: Tensor, _: Tensor) -> Tensor:
        logits, swapped = _both_ways(self.mlp, a, b)
        return (logits + swapped[:, self._mirrors]).softmax(-1)


class PairMlp(nn.Module):
    """Over two projected states, their product and their distance in the text."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(3 * WIDTH, WIDTH), nn.Linear(WIDTH, outputs)
        self.distance = nn.Embedding(2 * DISTANCES + 1, WIDTH)
        nn.init.normal_(self.distance.weight, std=0.2)

    def forward(self, a: Tensor, b: Tensor, distance: Tensor, more: Tensor | float = 0) -> Tensor:
        output: Tensor = self.output(self.features(a, b, distance, more))
        return output

    def features(self, a: Tensor, b: Tensor, distance: Tensor, more: Tensor | float = 0) -> Tensor:
        # Two classes for each doubling.
        size = (2 * (distance.abs() + 1).log2()).long().clamp(max=DISTANCES)
        hidden = self.hidden(torch.cat([a, b, a * b], -1)) + self.distance(DISTANCES + size * distance.sign())
        return nn.functional.gelu(hidden + more)


class PassageHead(Head):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.projection, self.mlp = nn.Linear(width, WIDTH), PairMlp(outputs)

    def project(self, states: Tensor) -> Tensor:
        projected: Tensor = self.projection(states)
        return projected.tanh()


class PassageClassifier(PassageHead):
    def __init__(self, width: int, scheme: Scheme) -> None:
        super().__init__(width, len(scheme.labels))
        self._mirrors = _mirror_labels(scheme)

    def forward(self, a: Tensor, b: Tensor, distance: Tensor) -> Tensor:
        logits: Tensor = self.mlp(a, b, distance) + self.mlp(b, a, -distance)[:, self._mirrors]
        return logits.softmax(-1)


class PassagePointSorter(PassageHead, IndependentSorter):
    """TimePointSorter on the other passage heads' inputs, so that the three compare fairly."""

    def __init__(self, width: int, tau: float) -> None:
        super().__init__(width, len(POINTS) * 2)
        self.tau = tau

    def forward(self, a: Tensor, b: Tensor, distance: Tensor) -> Tensor:
        logits: Tensor = self.mlp(a, b, distance).unflatten(1, (-1, 2))
        return (logits / self.tau).sigmoid()

    likelihoods = TimePointSorter.likelihoods


class Offsets(nn.Module):
    """What one scheme adds to the unified head: corpora mean different things by Equal and Vague."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.prior = nn.Parameter(torch.zeros(WIDTH)), nn.Parameter(torch.zeros(len(STATES)))
        self.output = nn.Parameter(torch.zeros(WIDTH, len(POINTS) * 4))


class JointSorter(PassageHead):
    """One distribution over STATES: a state's logit is the sum of its four point relations', plus a prior.

    Independent answers put most of their mass on states that no two intervals can be in. The prior starts
    against those, and is learnt. Swapping the events mirrors the result.
    """

    members: Tensor
    mirrors: Tensor

    def __init__(self, width: int, schemes: Sequence[Scheme]) -> None:
        super().__init__(width, len(POINTS) * 4)
        self.offsets = nn.ModuleDict({scheme.fingerprint: Offsets() for scheme in schemes})
        answers = torch.tensor(STATE_ANSWERS, dtype=torch.float32)
        members = point_distributions(answers).flatten(1)  # (256, 16), with a 1 for each point's relation
        mirrored = point_distributions(mirror_answers(answers)).flatten(1)
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("mirrors", (mirrored @ members.T).argmax(-1), persistent=False)
        self.prior = nn.Parameter(torch.tensor(list(map(_first_prior, STATES))) / (2 * PRIOR_SCALE))

    def answer(self, a: Tensor, b: Tensor, distance: Tensor, scheme: Scheme | None) -> Tensor:
        own = dict(self.offsets).get(scheme.fingerprint) if scheme else None
        one, other = (self._logits(*way, own) for way in ((a, b, distance), (b, a, -distance)))
        return (one + other[:, self.mirrors]).softmax(-1)

    def _logits(self, a: Tensor, b: Tensor, distance: Tensor, own: Any) -> Tensor:
        features = self.mlp.features(a, b, distance, PRIOR_SCALE * own.hidden if own else 0)
        points: Tensor = self.mlp.output(features) + (PRIOR_SCALE * features @ own.output if own else 0)
        return points @ self.members.T + PRIOR_SCALE * (self.prior + (own.prior if own else 0))

    def likelihoods(self, output: Tensor, scheme: Scheme) -> Tensor:
        return output @ output.new_tensor(scheme.rules.table)


def _first_prior(state: tuple[PointRelation, ...]) -> float:
    """A state is possible if it says all that some relations of two intervals or instants have in common."""
    signs = [SIGN.get(relation) for relation in state]
    fitting = [
        r for r in _LINE_RELATIONS if all(sign in (None, own) for sign, own in zip(signs, r, strict=True))
    ]
    if [column[0] if len(set(column)) == 1 else None for column in zip(*fitting, strict=True)] != signs:
        return -12.0
    return -2.0 if 0 < signs.count(None) < len(POINTS) else 0.0


def _mirror_labels(scheme: Scheme) -> list[int]:
    if len(scheme.mirrors) < len(scheme.labels):
        raise InputError(f"some labels of {scheme.name} have no mirror; use the unified head")
    return [scheme.labels.index(scheme.mirrors[label]) for label in scheme.labels]


def _both_ways(mlp: nn.Module, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    # RoBERTa's states have a few dimensions near 30, whose products would swamp the MLP's updates.
    a, b = a.tanh(), b.tanh()
    # Two calls of one shape round alike; two halves of one call need not.
    return mlp(torch.cat([a, b, a * b], -1)), mlp(torch.cat([b, a, a * b], -1))
