"""An INPUT's pairs. All rows are checked first; a large input is then read again rather than held."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from llm_etre.algebra import SCHEMES, Scheme, infer_scheme, load_scheme
from llm_etre.corpora.benchmarks import BENCHMARKS, benchmark_named, load_benchmark
from llm_etre.corpora.rows import Entry, row_pairs
from llm_etre.corpora.sources import Input, Record, Source
from llm_etre.corpora.timeml import timeml_pairs
from llm_etre.documents import Corpus
from llm_etre.errors import InputError, unknown

LISTED_PROBLEMS = 100
HELD_PAIRS = 20_000


class Problems:
    """Counts them all, and keeps the first few."""

    def __init__(self) -> None:
        self.count, self.first = 0, list[str]()

    def add(self, problem: object) -> None:
        self.count += 1
        if len(self.first) < LISTED_PROBLEMS:
            self.first.append(str(problem))

    def __str__(self) -> str:
        more = self.count - len(self.first)
        return "\n".join(self.first + [f"and {more} more"] * (more > 0))


class Collection:
    """Yields entries whose `label` is the scheme's own, or empty.

    Gold labels hold only in their own scheme: a benchmark that is read in another has none. Without
    `scheme`, the labels decide, and those of `known` go first. Paths start at `base`. `skip_bad` says
    what may be left out: a folder's files, also the unlabelled documents of JSON Lines, or any rows.
    """

    def __init__(
        self,
        source: Input,
        scheme: str | Path | Sequence[str] | Scheme | None = None,
        base: Path = Path(),
        *,
        known: Sequence[Scheme] = (),
        skip_bad: Literal["never", "files", "documents", "rows"] = "never",
        limit: int | None = None,
        most_held: int | None = HELD_PAIRS,
    ) -> None:
        self._limit, self._wanted = limit, None if scheme is None else load_scheme(scheme)
        self.source: Source | None = None
        self._scan: Callable[[], Iterator[Entry | InputError]] = self._read
        self._given: Corpus | None = None
        if isinstance(source, Corpus):
            self.name, self._given = source.name, source
            self._scan, known = lambda: _corpus_entries(source), [source.scheme, *known]
            self._wanted = self._wanted or (source.scheme if any(source.labels) else None)
        elif isinstance(source, str) and (named := benchmark_named(source, base)):
            corpus = load_benchmark(*named)
            self.name, self._scan = corpus.name, lambda: _corpus_entries(corpus)
        elif (
            isinstance(source, str)
            and re.fullmatch(r"[\w-]{2,}(:\w+)?", source)
            and not (base / source).exists()
        ):
            raise InputError(unknown("file or corpus", source.partition(":")[0], BENCHMARKS))
        else:
            self.source = Source(source, base)
            self.name = self.source.name

        self.total, self.problems = 0, Problems()
        self._held: list[Entry | InputError] | None = None
        labels, columns, stated = self._survey(most_held)
        schemes = chain((scheme for scheme in known if scheme.name in stated), map(_bundled, stated))
        self.scheme = self._wanted or next(schemes, None) or infer_scheme(labels, known)
        # A user's own file may have a bundled scheme's name, and other rules.
        name = self.scheme.name
        is_namesake = name in SCHEMES and self.scheme.fingerprint != load_scheme(name).fingerprint
        is_given = self._given is not None and self._given.scheme.fingerprint == self.scheme.fingerprint
        self._own_name = self._given.scheme.name if self._given and is_given else "" if is_namesake else name
        self.columns, self._label = list(columns), cache(self.scheme.find)
        if self.problems.count or not all(map(self._label, labels)) or self._has_odd_labels:
            self._list_problems()
        skips = {
            "files": self.source and self.source.is_folder,
            "documents": self.source
            and (self.source.is_folder or (self.source.is_json_lines and not labels)),
            "rows": True,
        }
        if self.problems.count and not (skips.get(skip_bad) and self.total):
            raise InputError(str(self.problems))
        if not self.total:
            raise InputError(f"{self.name} holds no event pairs")
        self.is_labelled = bool(labels) or self._own_name in stated
        if self._given:
            self.is_labelled = self.is_labelled and any(self._given.labels)

    @property
    def _has_odd_labels(self) -> bool:
        """A Corpus that was made by hand may have any."""
        given = self._given
        return bool(given and not all(map(given.scheme.find, filter(None, set(given.labels)))))

    def __len__(self) -> int:
        return min(self.total, self._limit or self.total)

    def __iter__(self) -> Iterator[Entry]:
        return islice((entry for entry in self._checked() if isinstance(entry, Entry)), self._limit)

    def corpus(self) -> Corpus:
        entries = list(self)
        extras = [entry.extra for entry in entries] if self.columns else []
        return Corpus(
            self.name, self.scheme, [e.pair for e in entries], [e.label or None for e in entries], extras
        )

    def stamp(self) -> str:
        """Changes when the input does."""
        if self._given:
            return self._given.full_fingerprint
        return f"{self.source.stamp() if self.source else self.name} {len(self)}"

    def _survey(self, most_held: int | None) -> tuple[set[str], dict[str, object], dict[str, None]]:
        """The labels of tables, the extra columns, and the schemes that files state."""
        labels: set[str] = set()
        columns: dict[str, object] = {}
        stated: dict[str, None] = {}
        held: list[Entry | InputError] | None = []
        for entry in self._scan():
            if held is not None:
                held.append(entry)
                held = held if most_held is None or len(held) <= most_held else None
            if isinstance(entry, InputError):
                self.problems.add(entry)
                continue
            self.total += 1
            columns.update(entry.extra)
            if entry.scheme:
                stated[entry.scheme] = None
            elif entry.label and len(labels) < LISTED_PROBLEMS**2:  # no scheme has more spellings
                labels.add(entry.label)
        self._held = held
        return labels, columns, stated

    def _list_problems(self) -> None:
        """Once more, now that the scheme is known, so that all stand in the order of their lines."""
        self.total, self.problems = 0, Problems()
        for entry in self._checked():
            if isinstance(entry, InputError):
                self.problems.add(entry)
            else:
                self.total += 1

    def _checked(self) -> Iterator[Entry | InputError]:
        for entry in self._scan() if self._held is None else self._held:
            if isinstance(entry, Entry) and entry.label:
                label = self._label(entry.label) if entry.scheme in ("", self._own_name) else ""
                if label is None:
                    problem = unknown(f"{self.scheme.name} label", entry.label, self.scheme.labels)
                    hint = "" if self._wanted else "; for labels of your own, give --scheme FILE.toml"
                    yield InputError(f"{entry.place}: {problem}{hint}")
                    continue
                entry.label = label
            yield entry

    def _read(self) -> Iterator[Entry | InputError]:
        for record in self.source or ():
            try:
                yield from [record] if isinstance(record, InputError) else _entries(record)
            except InputError as error:
                assert isinstance(record, Record)
                yield InputError(f"{record.place}: {error}" if record.place else str(error))


def _corpus_entries(corpus: Corpus) -> Iterator[Entry]:
    for index, (pair, label) in enumerate(zip(corpus.pairs, corpus.labels, strict=True)):
        yield Entry(
            pair, label or "", f"{corpus.name}, pair {index + 1}", corpus.extra(index), corpus.scheme.name
        )


def _entries(record: Record) -> list[Entry]:
    if timeml := record.timeml:
        return [
            Entry(pair, label, record.place, scheme=timeml.scheme) for pair, label in timeml_pairs(timeml)
        ]
    label = record.row.get("label", "").strip()
    return [
        Entry(p, label, record.place, record.extra, "", record.number)
        for p in row_pairs(record.row, record.id)
    ]


def _bundled(name: str) -> Scheme:
    try:
        return load_scheme(name.removesuffix(".toml"))
    except InputError:
        raise InputError(f"the input is labelled in the scheme {name}; give its file with --scheme") from None
