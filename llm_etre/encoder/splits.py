"""Training and dev data that share no text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llm_etre._util.hashing import fingerprint
from llm_etre.corpora.corrected_texts import CorrectedText
from llm_etre.corpora.markup import LabelledText
from llm_etre.documents import Corpus, Document
from llm_etre.errors import InputError
from llm_etre.leaks import document_names

DEV_SHARE = 0.15


@dataclass(frozen=True)
class TrainingData:
    train: Sequence[Corpus]
    dev: Sequence[Corpus]
    texts: Sequence[LabelledText | CorrectedText] = ()  # to train on, from the markup and corrections

    @property
    def fingerprint(self) -> str:
        parts = (self.train, self.dev)
        pairs = fingerprint([[(c.fingerprint, c.scheme.fingerprint) for c in part] for part in parts])
        marks = [
            (t.document.text, repr((t.document.events, t.labels, t.timexes, t.date)))
            if isinstance(t, LabelledText)
            else (t.document.text, repr((t.document.events, t.tags, t.links)))
            for t in self.texts
        ]
        return fingerprint(pairs, marks) if marks else pairs


def documents_of(corpora: Sequence[Corpus]) -> list[Document]:
    return list({pair.document.fingerprint: pair.document for c in corpora for pair in c.pairs}.values())


def labelled(corpus: Corpus) -> Corpus:
    kept = corpus.subset(i for i, label in enumerate(corpus.labels) if label is not None)
    if not kept.pairs:
        raise InputError(f"{corpus.name} has no labels to train on; add a 'label' column")
    return kept


def split_off_dev(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """Rows that share an id or a text stay on one side."""
    texts = [pair.document.fingerprint for pair in corpus.pairs]
    groups = document_names([pair.document.id for pair in corpus.pairs], texts)
    names = dict(zip(texts, groups, strict=True))
    order = list(dict.fromkeys(names[mark] for mark in sorted(names)))  # by hash: at random, but for good
    if len(order) < 2:
        raise InputError(f"{corpus.name} has one document, so none can be held out; give --dev")
    dev = set(order[: max(1, round(DEV_SHARE * len(order)))])
    train, held = (
        corpus.subset(i for i, g in enumerate(groups) if (g in dev) == side) for side in (False, True)
    )
    return train, replace(held, name=f"{corpus.name} (held out)")


def split_off_texts(
    name: str, texts: Sequence[LabelledText]
) -> tuple[list[LabelledText], list[LabelledText]]:
    if len(texts) < 2:
        raise InputError(f"{name} has one document, so none can be held out; give --dev")
    order, count = (
        sorted(texts, key=lambda text: text.document.fingerprint),
        max(1, round(DEV_SHARE * len(texts))),
    )
    return order[count:], order[:count]
