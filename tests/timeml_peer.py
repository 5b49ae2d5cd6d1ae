"""Our TimeML, as another library reads it."""

import pytest


def tieval_relations(paths):
    readers = pytest.importorskip(
        "tieval.datasets.readers", reason="needs tieval, which `make test` installs"
    )
    documents = [readers.TempEval3DocumentReader(path).read() for path in paths]
    return sorted(
        (d.name, d.text, link.source.offsets, link.target.offsets, link.relation.interval)
        for d in documents
        for link in d.tlinks
    )
