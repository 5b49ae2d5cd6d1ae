"""The text of a comparison's pairs, from whichever corpus or file on this machine has them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from llm_etre._util.files import leaves
from llm_etre.corpora import load_corpus
from llm_etre.corpora.benchmarks import benchmark_named, splits_with
from llm_etre.documents import Corpus, Pair
from llm_etre.errors import InputError
from llm_etre.evaluation.runs import Comparison, Run


def find_pairs(comparison: Comparison, folder: Path, source: str | Path | None = None) -> dict[int, Pair]:
    """By their index. `source` is an input that the user names."""
    run = comparison.fullest
    found = {} if source is None else _matches(run, load_corpus(source, run.scheme))
    for each in dict.fromkeys(_sources(comparison, folder)):
        if len(found) < len(run.keys):
            with suppress(InputError):  # a report needs no text, and the page says where it has none
                found = _matches(run, load_corpus(each, run.scheme)) | found
    return found


def _sources(comparison: Comparison, folder: Path) -> Iterator[str | Path]:
    """The inputs that the manifest names, and then the benchmarks that have one of the documents."""
    for run in comparison.runs:
        if not (name := run.entry.get("corpus", {}).get("input")):
            continue
        if benchmark_named(name):
            yield name
        # `sources` has its path from the run's folder. Earlier manifests have only the experiment's own.
        known = (folder / path for path in run.entry.get("sources", ()) if Path(path).name == Path(name).name)
        for path in (*known, folder / name, folder / ".." / name):
            with suppress(OSError):  # marked text is an input too, and too long for a file's name
                if (path.is_file() or path.is_dir()) and not leaves(path, folder):
                    yield path
    run = comparison.fullest
    yield from splits_with({key[0] for key in run.keys}, run.scheme.name)


def _matches(run: Run, corpus: Corpus) -> dict[int, Pair]:
    """By ids, either way round. Where the run knows a pair's text or words, these must be the same."""
    hashes, firsts, seconds = columns = [run.column(name) for name in ("doc_hash", "event1", "event2")]
    is_known = [all(column) for column in columns]

    def key(ids: tuple[str, ...], *facts: str) -> tuple[str, ...]:
        return (*ids, *(fact for fact, known in zip(facts, is_known, strict=True) if known))

    waiting: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
    for index, ids in enumerate(run.keys):
        waiting[key(ids[:3], hashes[index], firsts[index], seconds[index])].append(index)
    found = {}
    for pair in (*corpus.pairs, *map(Pair.swapped, corpus.pairs)):
        document, first, second = pair.document, pair.first, pair.second
        own = key((document.id, first.id, second.id), document.fingerprint[:12], first.text, second.text)
        if indices := waiting.get(own):
            found[indices.popleft()] = pair
    return found
