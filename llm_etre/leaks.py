"""Whether a document's text is among others, whatever its id."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from llm_etre._util.hashing import fingerprint
from llm_etre.documents import Corpus, Document, Pair

SHORTEST_SENTENCE = 8  # words; shorter ones recur by chance
DIGITS = 16


def fingerprints(documents: Iterable[Document]) -> set[str]:
    """Hashes of the documents and of their sentences."""
    return {_of_words(text) for document in documents for text in (document.text, *_sentences(document))}


def trained_on(pairs: Sequence[Pair], known: set[str]) -> list[bool]:
    """For each pair, whether its document is among those that gave the fingerprints `known`."""
    if not known:
        return [False] * len(pairs)
    has_format_1 = any(len(each) != DIGITS for each in known)

    def is_known(text: str) -> bool:
        return _of_words(text) in known or (has_format_1 and not known.isdisjoint(_in_format_1(text)))

    documents = {pair.document.fingerprint: pair.document for pair in pairs}
    seen = {key for key, document in documents.items() if _is_among(document, is_known)}
    return [pair.document.fingerprint in seen for pair in pairs]


def without(corpus: Corpus, known: set[str]) -> Corpus:
    return corpus.subset(index for index, leaks in enumerate(trained_on(corpus.pairs, known)) if not leaks)


def document_names(ids: Sequence[str], texts: Sequence[str]) -> list[str]:
    """For each row, the first id of its document. `texts` are hashes, and may be empty.

    Rows that share an id are excerpts of one document, and rows that share a text are copies.
    """
    places = {id: place for place, id in enumerate(dict.fromkeys(ids))}
    parents, owners = {id: id for id in places}, dict[str, str]()

    def root(id: str) -> str:
        while parents[id] != id:
            parents[id] = parents[parents[id]]
            id = parents[id]
        return id

    for id, text in zip(ids, texts, strict=True):
        if text and (owner := owners.setdefault(text, id)) != id:
            first, second = sorted((root(owner), root(id)), key=places.__getitem__)
            parents[second] = first
    return list(map(root, ids))


def _is_among(document: Document, is_known: Callable[[str], bool]) -> bool:
    """Most of its sentences will do: that finds a wire story's second edition, and an excerpt in a table."""
    if is_known(document.text):
        return True
    sentences = set(_sentences(document))
    return 2 * sum(map(is_known, sentences)) > len(sentences)


def _of_words(text: str) -> str:
    """Case, spacing and punctuation do not count."""
    return fingerprint(" ".join(re.findall(r"\w+", text.casefold())))[:DIGITS]


def _in_format_1(text: str) -> Iterator[str]:
    """Such checkpoints hashed the punctuation too, so each usual ending is tried."""
    bare = text.rstrip().rstrip(".!?").rstrip()
    for spelling in {text, *(bare + ending for ending in ("", ".", " .", "!", "?"))}:
        yield fingerprint(" ".join(spelling.split()))
        yield fingerprint(spelling.lower().split())[:12]


def _sentences(document: Document) -> list[str]:
    spans = (document.span(number, number) for number in range(len(document.sentence_starts)))
    sentences = (document.text[start:end] for start, end in spans)
    return [sentence for sentence in sentences if len(sentence.split()) >= SHORTEST_SENTENCE]
