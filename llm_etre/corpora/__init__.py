"""Every kind of INPUT becomes a Corpus here."""

import os
import re
from pathlib import Path

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.corpora.benchmarks import BENCHMARKS, load_benchmark
from llm_etre.corpora.timeml import load_timeml
from llm_etre.corpora.user_tables import load_table
from llm_etre.documents import TAG, Corpus, Pair
from llm_etre.errors import InputError, unknown

__all__ = ["BENCHMARKS", "load_corpus"]


def load_corpus(source: str | Path, scheme: str | Path | Scheme | None = None, base: Path = Path()) -> Corpus:
    """Read `tbdense:test`, a table, a TimeML file or one marked sentence. Paths start at `base`.

    Gold labels hold only in their own scheme: a benchmark that is read in another has none.
    """
    wanted = None if scheme is None else load_scheme(scheme)
    corpus = _load(str(source), wanted, base)
    if not corpus.pairs:
        raise InputError(f"{source} holds no event pairs")
    if wanted is None or wanted.fingerprint == corpus.scheme.fingerprint:
        return corpus
    return Corpus(corpus.name, wanted, corpus.pairs, [None] * len(corpus))


def _load(source: str, scheme: Scheme | None, base: Path) -> Corpus:
    name, _, split = source.lower().partition(":")
    name = name.replace("-", "")
    path = base / os.path.expanduser(source)  # noqa: PTH111
    # Unlike pathlib, os.path does not raise on a sentence that is too long for a file name.
    if name in BENCHMARKS and not TAG.search(source) and not os.path.isfile(path):  # noqa: PTH113
        return load_benchmark(name, split)
    if os.path.exists(path):  # noqa: PTH110
        return load_timeml(path) if path.suffix.lower() in (".tml", ".xml") else load_table(path, scheme)
    if re.fullmatch(r"[\w-]{2,}(:\w+)?", source):
        raise InputError(unknown("corpus", name, BENCHMARKS))
    if not TAG.search(source) and (re.search(r"\.\w{2,5}$", source) or " " not in source):
        raise InputError(f"no such file: {path}")
    return Corpus("text", load_scheme("tbdense"), [Pair.from_marked(source)], [None])
