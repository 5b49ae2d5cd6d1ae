"""Whole documents through a network: events, factuality, time expressions, links and order, in one pass."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np
import torch
from torch import Tensor

from llm_etre.algebra import POINTS
from llm_etre.annotations import Annotation, LinkKind, Reference, TimeLink, Timex
from llm_etre.dates.normaliser import Direction
from llm_etre.documents import Document, Span, apart
from llm_etre.encoder.decoding import Decoder, point_marginals
from llm_etre.encoder.inputs import Example
from llm_etre.encoder.network import Network
from llm_etre.encoder.passages import Tokenised
from llm_etre.encoder.reading_heads import EVENT_TAGS, Contents
from llm_etre.encoder.spans import event_spans, timex_spans, underspecified_times
from llm_etre.predictions import Usage

LEAST = 0.05  # the probability below which a link or a reference is dropped
PASSAGES_AT_ONCE = 64  # whose states are held, beside those of the document that is being read
KINDS = tuple(LinkKind)


@torch.no_grad()
def annotate(
    network: Network, decoder: Decoder, documents: Sequence[Document], detect: Sequence[bool]
) -> Iterator[Annotation]:
    """A document's own events always count. `detect` says for which documents to find the others."""
    every = network.inputs.tokenise(documents)
    passages = [network.inputs.passage(each, passage) for each in every for passage in each.passages]
    states = _states(network, [example for example, _ in passages])
    shifted = zip(states, (shift for _, shift in passages), strict=True)
    for document, tokenised, finds in zip(documents, every, detect, strict=True):
        yield _annotation(
            network, decoder, document, tokenised, list(islice(shifted, len(tokenised.passages))), finds
        )


@torch.no_grad()
def tagged_events(network: Network, document: Document) -> list[Span]:
    """By the tagging head of a checkpoint of format 1."""
    assert network.tagger
    [tokenised] = network.inputs.tokenise([document])
    examples, shifts = zip(*(network.inputs.passage(tokenised, p) for p in tokenised.passages), strict=True)
    read = zip(tokenised.passages, _states(network, examples), shifts, strict=True)
    states = torch.cat([own[passage.new + shift : passage.end + shift] for passage, own, shift in read])
    return event_spans(document.text, tokenised, network.tagger(states)[:, 0].sigmoid().cpu().numpy())


def _states(network: Network, examples: Sequence[Example]) -> Iterator[Tensor]:
    for start in range(0, len(examples), PASSAGES_AT_ONCE):
        part, states = examples[start : start + PASSAGES_AT_ONCE], dict[int, Tensor]()
        for batch, outputs in network.run(network, part):
            states.update(zip(map(id, batch), outputs, strict=True))
        yield from (states[id(example)] for example in part)


def _annotation(
    network: Network,
    decoder: Decoder,
    document: Document,
    tokenised: Tokenised,
    read: Sequence[tuple[Tensor, int]],
    finds: bool,
) -> Annotation:
    reader, passages = network.reader, tokenised.passages
    assert reader
    tags = [
        reader.tags(states[passage.new + shift : passage.end + shift])
        for passage, (states, shift) in zip(passages, read, strict=True)
    ]
    event_tags, timex_tags = (torch.cat(part).softmax(-1).cpu().numpy() for part in zip(*tags, strict=True))
    spans = timex_spans(document.text, tokenised, timex_tags)
    own = sorted(event.span for event in document.events)
    found = event_spans(document.text, tokenised, 1 - event_tags[:, 0]) if finds else []
    events = sorted([*own, *apart(apart(found, spans), own)])
    # A phrase is read at its likeliest event word.
    ranges = [tokenised.tokens_of(span) for span in events]
    tokens = np.array([first + event_tags[first : last + 1, 0].argmin() for first, last in ranges], int)
    timexes = np.array([tokenised.tokens_of(span) for span in spans], int).reshape(-1, 2)

    links, references, pairs, points = [], [], [np.zeros((0, 2), int)], [np.zeros((0, len(POINTS), 4), "f")]
    probabilities, labels, coreference = [np.zeros((0, len(decoder.scheme.labels)))], [], [np.zeros(0)]
    for passage, (states, shift) in zip(passages, read, strict=True):
        contents = Contents.of(tokenised, passage, shift, tokens, timexes)
        link_logits, reference_logits = reader.link(states, contents)
        likely = link_logits.sigmoid().cpu().numpy() * contents.is_new_link[..., None]
        links += [
            TimeLink(int(contents.events[e]), int(contents.times[t]), KINDS[k], float(likely[e, t, k]))
            for e, t, k in np.argwhere(likely > LEAST)
        ]
        ways: list[tuple[int | None, Direction]] = [
            *product(contents.times.tolist(), Direction),
            (None, Direction.SAME),
        ]
        references += [
            [Reference(*ways[i], float(row[i])) for i in np.flatnonzero(row > LEAST / 10)]
            for row in reference_logits.softmax(-1).cpu().numpy()
        ]
        if len(own_pairs := contents.pairs):
            pairs.append(contents.events[own_pairs])
            output = network.relate([states], [contents.positions[own_pairs]], decoder.scheme).cpu().numpy()
            coreference.append(reader.corefer(states, contents).sigmoid().cpu().numpy())
            points.append(point_marginals(output))
            probabilities.append(decoder.probabilities(output))
            labels += decoder.labels(output, probabilities[-1])
    vague = {timex.span: timex for timex in underspecified_times(document.text, tokenised, timex_tags)}
    return Annotation(
        events,
        [EVENT_TAGS[1:][index] for index in event_tags[tokens, 1:].argmax(-1)],
        [Timex(span, None, own) for span, own in zip(spans, references, strict=True)],
        links,
        np.concatenate(pairs),
        np.concatenate(points),
        np.concatenate(probabilities),
        labels,
        np.concatenate(coreference),
        Usage(len(passages), sum(len(states) for states, _ in read)),
        [vague[span] for span in apart(list(vague), spans)],
    )
