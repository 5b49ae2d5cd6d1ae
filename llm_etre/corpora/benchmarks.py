"""TB-Dense and MATRES: label files that point into TimeML documents."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from llm_etre.algebra import load_scheme
from llm_etre.corpora.timeml import TimeML, read_timeml
from llm_etre.documents import Corpus, Event, Pair
from llm_etre.errors import InputError, unknown
from llm_etre.files import read_text, user_folder
from llm_etre.settings import read_toml

SPLITS = ("train", "dev", "test")
Rows = Iterator[tuple[Pair, str]]


def data_folder() -> Path:
    return user_folder("LLM_ETRE_DATA", "corpora")


class _Files:
    """One benchmark's files in the corpora folder; each document is parsed once."""

    def __init__(self, corpus: str) -> None:
        self.corpus = corpus
        self.document = cache(self._document)
        splits = read_toml(Path(__file__).with_name("splits.toml"))[corpus]
        self._splits = {name: split for split, names in splits.items() for name in names}

    def split_of(self, document: str) -> str:
        return str(self._splits.get(document, "train"))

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
        return read_timeml(self._existing(*(f"timeml/{folder}/{each}.tml" for each in spellings)))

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
            timeml = files.document("TimeBank", name)
            yield Pair(timeml.document, files.event(timeml, first), files.event(timeml, second)), label


def _matres(files: _Files, split: str) -> Rows:
    training = {"timebank": "TimeBank", "aquaint": "AQUAINT"}
    for part, folder in ({"platinum": "te3-platinum"} if split == "test" else training).items():
        for name, _, _, *numbers, label in files.rows(f"matres/{part}.txt", 6):
            # Numbers are eiids, not eids. Four rows name the instance 0, which does not exist.
            if (split == "test" or files.split_of(name) == split) and "0" not in numbers:
                timeml = files.document(folder, name)
                first, second = (files.event(timeml, f"ei{number}") for number in numbers)
                yield Pair(timeml.document, first, second), label


BENCHMARKS: dict[str, Callable[[_Files, str], Rows]] = {"tbdense": _tbdense, "matres": _matres}


def load_benchmark(name: str, split: str) -> Corpus:
    if not split:
        raise InputError(f"name a split: {', '.join(f'{name}:{each}' for each in SPLITS)}")
    if split not in SPLITS:
        raise InputError(unknown("split", split, SPLITS))
    scheme = load_scheme(name)
    rows = list(BENCHMARKS[name](_Files(name), split))
    return Corpus(f"{name}:{split}", scheme, [row[0] for row in rows], [scheme.label(row[1]) for row in rows])
