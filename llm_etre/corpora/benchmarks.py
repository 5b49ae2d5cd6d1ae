"""TB-Dense, MATRES, TDDiscourse and TCR: labels that point into TimeML documents."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from llm_etre._util.files import read_text, user_folder
from llm_etre._util.settings import read_toml
from llm_etre.algebra import load_scheme
from llm_etre.corpora.timeml import TimeML, read_timeml
from llm_etre.documents import Corpus, Event, Pair
from llm_etre.errors import InputError, unknown

Rows = Iterator[tuple[Pair, str]]


def data_folder() -> Path:
    return user_folder("LLM_ETRE_DATA", "corpora")


class _Files:
    """One benchmark's files in the corpora folder; each document is parsed once."""

    def __init__(self, corpus: str) -> None:
        self.corpus = corpus
        self.document = cache(self._document)
        splits = read_toml(Path(__file__).with_name("splits.toml"))[
            corpus if corpus in ("matres", "tcr") else "tbdense"
        ]
        self._splits = {name: split for split, names in splits.items() for name in names}

    def split_of(self, document: str) -> str:
        return str(self._splits.get(document, "train"))

    @staticmethod
    def documents(folder: str) -> list[str]:
        """The published ones, so that a missing file is noticed."""
        listed = Path(__file__).with_name("checksums.txt").read_text().split()
        return [Path(file).stem for file in listed if file.startswith(f"{folder}/")]

    def rows(self, name: str, width: int) -> Iterator[list[str]]:
        path = self._existing(name)
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if cells := line.split():
                if len(cells) != width:
                    raise self._damaged(f"{path}, line {number}: expected {width} cells")
                yield cells

    def event(self, timeml: TimeML, id: str) -> Event:
        event = (timeml.instances if id.startswith("ei") else timeml.events).get(id)
        if event is None:
            raise self._damaged(f"{timeml.document.id} has no event {id}")
        return event

    def _document(self, folder: str, name: str) -> TimeML:
        # Copies of Platinum differ in the spelling of one file's name.
        spellings = [re.sub("sar[ck]ozy", word, name) for word in ("sarcozy", "sarkozy")]
        return read_timeml(self._existing(*(f"{folder}/{each}.tml" for each in spellings)))

    def _existing(self, *names: str) -> Path:
        for name in names:
            if (path := data_folder() / name).is_file():
                return path
        raise self._damaged(f"the corpus {self.corpus} is missing: no {data_folder() / names[0]}")

    def _damaged(self, problem: str) -> InputError:
        return InputError(f"{problem}; run `llm-etre data fetch {self.corpus}` or set LLM_ETRE_DATA")


def _tbdense(files: _Files, split: str) -> Rows:
    for name, first, second, label in files.rows("tbdense/TimebankDense.T3.txt", 4):
        # Ids are eids. Rows with a time expression (t...) are not event pairs.
        if files.split_of(name) == split and first.startswith("e") and second.startswith("e"):
            timeml = files.document("timeml/TimeBank", name)
            yield Pair(timeml.document, files.event(timeml, first), files.event(timeml, second)), label


def _matres(files: _Files, split: str) -> Rows:
    training = {"timebank": "TimeBank", "aquaint": "AQUAINT"}
    for part, folder in ({"platinum": "te3-platinum"} if split == "test" else training).items():
        for name, _, _, *numbers, label in files.rows(f"matres/{part}.txt", 6):
            # Numbers are eiids, not eids. Four rows name the instance 0, which does not exist.
            if (split == "test" or files.split_of(name) == split) and "0" not in numbers:
                timeml = files.document(f"timeml/{folder}", name)
                first, second = (files.event(timeml, f"ei{number}") for number in numbers)
                yield Pair(timeml.document, first, second), label


def _tddiscourse(part: str, files: _Files, split: str) -> Rows:
    rows = files.rows(f"tddiscourse/{part}/{part}{split.title()}.tsv", 4)
    for name, first, second, label in dict.fromkeys(map(tuple, rows)):  # twelve pairs stand twice
        timeml = files.document("timeml/TimeBank", name)
        if first in timeml.events and second in timeml.events:  # a few ids name no event of the text
            yield Pair(timeml.document, timeml.events[first], timeml.events[second]), label


def _tcr(files: _Files, split: str) -> Rows:
    for name in files.documents("tcr/TemporalPart"):
        if files.split_of(name) == split:
            timeml = files.document("tcr/TemporalPart", name)
            # Not every event of these files is marked, so they cannot teach a tagger.
            document = replace(timeml.document, has_all_events=False)
            yield from ((Pair(document, first, second), label) for first, second, label in timeml.links)


@dataclass(frozen=True)
class Benchmark:
    rows: Callable[[_Files, str], Rows]
    scheme: str
    splits: tuple[str, ...] = ("train", "dev", "test")


BENCHMARKS = {
    "tbdense": Benchmark(_tbdense, "tbdense"),
    "matres": Benchmark(_matres, "matres"),
    "tddman": Benchmark(partial(_tddiscourse, "TDDMan"), "tbdense"),
    "tddauto": Benchmark(partial(_tddiscourse, "TDDAuto"), "tbdense"),
    "tcr": Benchmark(_tcr, "matres", ("train", "test")),
}


def benchmark_named(source: str, base: Path = Path()) -> tuple[str, str] | None:
    """Its name and split, unless a file has that name."""
    name, _, split = source.lower().partition(":")
    name = name.replace("-", "").replace("tddiscourse", "tddman")
    is_benchmark = name in BENCHMARKS and "<" not in split and not os.path.isfile(base / source)  # noqa: PTH113
    return (name, split) if is_benchmark else None


def splits_with(documents: set[str], scheme: str) -> list[str]:
    """The splits that may hold these documents' pairs, test sets first."""
    if documents.isdisjoint([*_Files.documents("timeml"), *_Files.documents("tcr")]):
        return []
    own = {name: benchmark for name, benchmark in BENCHMARKS.items() if benchmark.scheme == scheme}
    return [
        f"{name}:{split}" for split in ("test", "dev", "train") for name in own if split in own[name].splits
    ]


def load_benchmark(name: str, split: str) -> Corpus:
    benchmark = BENCHMARKS[name]
    if not split:
        raise InputError(f"name a split: {', '.join(f'{name}:{each}' for each in benchmark.splits)}")
    if split not in benchmark.splits:
        raise InputError(unknown(f"{name} split", split, benchmark.splits))
    scheme, rows = load_scheme(benchmark.scheme), list(benchmark.rows(_Files(name), split))
    label_of = cache(scheme.label)
    return Corpus(f"{name}:{split}", scheme, [row[0] for row in rows], [label_of(row[1]) for row in rows])
