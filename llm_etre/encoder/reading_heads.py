"""The heads that find events and time expressions, and link them, for one passage at a time."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from llm_etre.annotations import DOCUMENT_DATE, Factuality, LinkKind
from llm_etre.dates.normaliser import Direction
from llm_etre.dates.periods import REFS
from llm_etre.encoder.heads import WIDTH, PairMlp
from llm_etre.encoder.passages import Passage, Tokenised

EVENT_TAGS = (None, *Factuality)
OUTSIDE, BEGINS, INSIDE, FIRST_REF = range(4)  # of a time expression; then comes a tag for each of REFS
LIKENESS = 8
NEAR = 3  # time expressions or sentences; all that are further count alike


@dataclass(frozen=True)
class Contents:
    """A passage's events and times: their numbers in the document, and their tokens in the sequence."""

    events: np.ndarray
    positions: np.ndarray  # (events,)
    is_new_event: np.ndarray  # or the passage before held it too
    # The document's date, the last expression before the passage (or that date again), then its own.
    times: np.ndarray
    spans: np.ndarray  # (times - 2, 2): first and last tokens
    is_new_time: np.ndarray
    sentences: np.ndarray  # the tokens that start one

    @classmethod
    def of(
        cls, tokenised: Tokenised, passage: Passage, shift: int, events: np.ndarray, timexes: np.ndarray
    ) -> "Contents":
        """`events` are the document's events' first tokens, in order, and `timexes` is (timexes, 2)."""
        own, times = (
            np.arange(*np.searchsorted(x, (passage.start, passage.end))) for x in (events, timexes[:, 0])
        )
        earlier = np.searchsorted(timexes[:, 0], passage.start) - 1
        first, last = (bisect_left(tokenised.sentences, token) for token in (passage.start, passage.end))
        return cls(
            own,
            events[own] + shift,
            events[own] >= passage.new,
            np.array([DOCUMENT_DATE, earlier, *times]),
            np.minimum(timexes[times], passage.end - 1) + shift,
            np.array([False, False, *(timexes[times, 0] >= passage.new)]),
            np.array(tokenised.sentences[first:last], int) + shift,
        )

    @property
    def pairs(self) -> np.ndarray:
        """(pairs, 2) indices into `events`, of the pairs that no earlier passage held."""
        pairs = np.stack(np.triu_indices(len(self.events), 1), -1)
        return np.asarray(pairs[self.is_new_event[pairs[:, 1]]])

    @property
    def is_candidate(self) -> np.ndarray:
        """(times,)"""
        return np.asarray((np.arange(len(self.times)) != 1) | (self.times != DOCUMENT_DATE))

    @property
    def is_new_link(self) -> np.ndarray:
        """(events, times)"""
        return np.asarray((self.is_new_event[:, None] | self.is_new_time) & self.is_candidate)


class TimeMlp(nn.Module):
    """Some of a passage's words against each of its times."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.mlp, self.between = PairMlp(outputs), nn.Embedding((2 * NEAR + 1) ** 2 + 2, WIDTH)
        nn.init.normal_(self.between.weight, std=0.3)

    def forward(self, rows: Tensor, tokens: np.ndarray, times: Tensor, contents: Contents) -> Tensor:
        """(rows, width) at these tokens, and (times, width) -> (rows, times, outputs)"""
        places = np.array([0, 0, *contents.spans[:, 0]])
        distance = places - tokens[:, None]
        # Which time is the nearest, and in which sentence, says more than the count of tokens does.
        nth = np.arange(-2, len(places) - 2) - np.searchsorted(places[2:], tokens, "right")[:, None]
        theirs, own = (np.searchsorted(contents.sentences, each, "right") for each in (places, tokens))
        steps = [x.clip(-NEAR, NEAR) + NEAR for x in (nth + (nth >= 0), theirs - own[:, None])]
        between = 2 + steps[0] * (2 * NEAR + 1) + steps[1]
        between[:, :2], distance[:, 0] = (0, 1), 0
        distances, kinds = (torch.as_tensor(x, device=rows.device) for x in (distance, between))
        logits: Tensor = self.mlp(
            *torch.broadcast_tensors(rows[:, None], times), distances, self.between(kinds)
        )
        return logits


class ReadingHeads(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.tagger = nn.Linear(width, len(EVENT_TAGS) + FIRST_REF + len(REFS))
        self.event, self.time = nn.Linear(width, WIDTH), nn.Linear(2 * width, WIDTH)
        self.unseen = nn.Parameter(torch.randn(2, WIDTH))  # the first two of a passage's times
        self.links, self.references = TimeMlp(len(LinkKind)), TimeMlp(len(Direction))
        self.mention, self.coreference = nn.Linear(width, WIDTH), PairMlp(1)

    def tags(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """(tokens, width) -> each token's logits of EVENT_TAGS, and of the time expressions' tags."""
        logits = self.tagger(states)
        return logits[:, : len(EVENT_TAGS)], logits[:, len(EVENT_TAGS) :]

    def corefer(self, states: Tensor, contents: Contents) -> Tensor:
        """(pairs,) logits that two mentions are of one event."""
        positions, pairs = (
            torch.as_tensor(x, device=states.device) for x in (contents.positions, contents.pairs)
        )
        mentions, (first, second) = self.mention(states[positions]).tanh(), pairs.unbind(1)
        logits: Tensor = self.coreference(
            mentions[first], mentions[second], positions[second] - positions[first]
        )
        # Alike words and contexts have alike states, which the few examples would take long to teach.
        likeness = nn.functional.normalize(states[positions] - states.mean(0), dim=-1)
        return logits[:, 0] + LIKENESS * ((likeness @ likeness.T)[first, second] - 1)

    def link(self, states: Tensor, contents: Contents) -> tuple[Tensor, Tensor]:
        """Logits: (events, times, kinds) of links, and for each new time expression those of its reference.

        The latter are (new times, times * directions + 1), where the last stands for no reference.
        """
        positions, spans, is_new, is_candidate = (
            torch.as_tensor(array, device=states.device)
            for array in (contents.positions, contents.spans, contents.is_new_time, contents.is_candidate)
        )
        times = torch.cat([self.unseen, self.time(states[spans].flatten(1))]).tanh()
        links = self.links(self.event(states[positions]).tanh(), contents.positions, times, contents)
        references = self.references(
            times[is_new], contents.spans[contents.is_new_time[2:], 0], times, contents
        )
        is_other = torch.arange(len(times), device=states.device) != is_new.nonzero()
        references = references.masked_fill(~(is_other & is_candidate)[..., None], -torch.inf)
        return links, nn.functional.pad(references.flatten(1), (0, 1))
