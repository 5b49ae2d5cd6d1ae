"""A corpus inside a bundle: just the rows that a run read, exactly as it read them."""

import json
from dataclasses import asdict, astuple

from llm_etre.algebra.scheme import scheme_from
from llm_etre.documents import Corpus, Document, Event, Pair


def pack(corpus: Corpus) -> bytes:
    numbers = {document: n for n, document in enumerate(dict.fromkeys(p.document for p in corpus.pairs))}
    data = {
        "name": corpus.name,
        "scheme": corpus.scheme.describe(),
        "documents": [asdict(document) for document in numbers],
        "pairs": [[numbers[p.document], astuple(p.first), astuple(p.second)] for p in corpus.pairs],
        "labels": list(corpus.labels),
        "extras": list(corpus.extras),
    }
    return json.dumps(data, ensure_ascii=False).encode()


def unpack(packed: bytes) -> Corpus:
    data = json.loads(packed)
    documents = [
        Document(
            **each
            | {"events": tuple(Event(**e) for e in each["events"]), "boundaries": tuple(each["boundaries"])}
        )
        for each in data["documents"]
    ]
    pairs = [Pair(documents[n], Event(*first), Event(*second)) for n, first, second in data["pairs"]]
    return Corpus(data["name"], scheme_from(data["scheme"]), pairs, data["labels"], data["extras"])
