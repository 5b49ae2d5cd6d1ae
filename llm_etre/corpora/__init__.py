"""Every kind of INPUT becomes a Corpus here."""

from collections.abc import Sequence
from pathlib import Path

from llm_etre._util.files import refuse_larger
from llm_etre.algebra import Scheme
from llm_etre.corpora.benchmarks import BENCHMARKS
from llm_etre.corpora.collection import Collection
from llm_etre.corpora.sources import Input
from llm_etre.documents import Corpus

__all__ = ["BENCHMARKS", "Collection", "Input", "load_corpus"]

MAX_HELD = 1000  # megabytes


def load_corpus(
    source: Input,
    scheme: str | Path | Sequence[str] | Scheme | None = None,
    base: Path = Path(),
    *,
    known: Sequence[Scheme] = (),
) -> Corpus:
    """Read `tbdense:test`, a file, a folder, a DataFrame or marked text whole. Paths start at `base`."""
    if isinstance(source, str | Path) and len(str(source).encode()) < 255:
        refuse_larger(base / source, MAX_HELD, "split it; `llm-etre predict` takes any size")
    return Collection(source, scheme, base, known=known, most_held=None).corpus()
