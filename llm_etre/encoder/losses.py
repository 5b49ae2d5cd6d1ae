"""The loss of one training example."""

import torch
from torch import Tensor
from torch.nn import functional

from llm_etre.encoder.reading_heads import ReadingHeads
from llm_etre.encoder.targets import UNKNOWN, Targets

# Of each token's, link's and time expression's loss. Their sum is divided by a batch's tokens.
EVENT_WEIGHT, TIMEX_WEIGHT, LINK_WEIGHT, REFERENCE_WEIGHT, COREFERENCE_WEIGHT = 5, 4, 5, 12, 3
TINY = 1e-9


def order_losses(probabilities: Tensor, states: Tensor) -> Tensor:
    """(pairs, 256) -> (pairs,). The starts count as much as all four points: they decide a timeline."""
    rows = torch.arange(len(states), device=states.device)
    of_starts = probabilities.unflatten(1, (4, 64)).sum(-1)[rows, states // 64]
    both: Tensor = (probabilities[rows, states] + TINY).log() + (of_starts + TINY).log()
    return -both / 2


def reading_loss(heads: ReadingHeads, states: Tensor, targets: Targets) -> Tensor:
    """Summed over a passage's tokens, links, time expressions and pairs of mentions."""
    event_tags, timex_tags, links, references, coreference = (
        torch.as_tensor(array, device=states.device)
        for array in (
            targets.event_tags,
            targets.timex_tags,
            targets.links,
            targets.references,
            targets.coreference,
        )
    )
    event_logits, timex_logits = heads.tags(states)
    link_logits, logits = heads.link(states, targets.contents)
    # Where no reference gives the value, the normaliser lacks the wording, and there is nothing to learn.
    likelihoods = (logits.softmax(-1) * references).sum(-1)[(references & logits.isfinite()).any(-1)]
    return (
        EVENT_WEIGHT * functional.cross_entropy(event_logits, event_tags, reduction="sum")
        + TIMEX_WEIGHT * functional.cross_entropy(timex_logits, timex_tags, reduction="sum")
        + LINK_WEIGHT * _binary_loss(link_logits, links)
        + COREFERENCE_WEIGHT * _binary_loss(heads.corefer(states, targets.contents), coreference)
        - REFERENCE_WEIGHT * (likelihoods + TINY).log().sum()
    )


def _binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    is_known = targets != UNKNOWN
    return functional.binary_cross_entropy_with_logits(
        logits[is_known], targets[is_known].float(), reduction="sum"
    )
