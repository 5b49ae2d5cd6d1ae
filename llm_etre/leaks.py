"""Whether a document's text is among others, whatever its id."""

from collections.abc import Iterable, Sequence

from llm_etre._util.hashing import fingerprint
from llm_etre.documents import Corpus, Document, Pair

SHORTEST_SENTENCE = 8  # words; shorter ones recur by chance


def marks(documents: Iterable[Document]) -> set[str]:
    """Hashes of the documents and of their sentences."""
    return {mark for document in documents for mark in (document.fingerprint, *_sentence_marks(document))}


def trained_on(pairs: Sequence[Pair], known: set[str]) -> list[bool]:
    """For each pair, whether its document is among those that gave the marks `known`."""
    if not known:
        return [False] * len(pairs)
    documents = {pair.document.fingerprint: pair.document for pair in pairs}
    seen = {mark for mark, document in documents.items() if _is_among(document, known)}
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


def _is_among(document: Document, known: set[str]) -> bool:
    """Most of its sentences will do: that finds a wire story's second edition, and an excerpt in a table."""
    if document.fingerprint in known:
        return True
    sentences = _sentence_marks(document)
    return 2 * len(sentences & known) > len(sentences)


def _sentence_marks(document: Document) -> set[str]:
    spans = (document.span(number, number) for number in range(len(document.sentence_starts)))
    sentences = (document.text[start:end].lower().split() for start, end in spans)
    return {fingerprint(words)[:12] for words in sentences if len(words) >= SHORTEST_SENTENCE}
