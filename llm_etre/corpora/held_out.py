"""The benchmarks' dev and test documents, which nothing may learn from, whichever corpus holds them."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from llm_etre.corpora.benchmarks import BENCHMARKS, data_folder, load_benchmark
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.leaks import fingerprints, trained_on, without


def without_held_out(corpus: Corpus) -> Corpus:
    """MATRES's training set, for one, holds TB-Dense's test documents."""
    return without(corpus, _fingerprints("dev", data_folder()) | _fingerprints("test", data_folder()))


def refuse_tests(corpus: Corpus) -> None:
    if count := sum(trained_on(corpus.pairs, _fingerprints("test", data_folder()))):
        raise InputError(
            f"{count} pairs of {corpus.name} are in a benchmark's test set, and nothing may be chosen on "
            "them; use its dev split"
        )


@cache
def _fingerprints(split: str, folder: Path) -> set[str]:
    found: set[str] = set()
    for name in BENCHMARKS if folder.is_dir() else ():
        with suppress(InputError):  # it is not on this machine, or has no such split
            found |= fingerprints({pair.document for pair in load_benchmark(name, split).pairs})
    return found
