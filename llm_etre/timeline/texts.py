"""The documents of an INPUT: a file, a folder's files, or a table's rows."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from llm_etre._util.progress import say
from llm_etre._util.tables import column_name
from llm_etre.corpora.collection import Problems
from llm_etre.corpora.corrections import corrections_beside
from llm_etre.corpora.sources import Input, Record, Source
from llm_etre.dates.normaliser import DateOrder
from llm_etre.errors import InputError
from llm_etre.timeline.dating import document_day
from llm_etre.timeline.reading import Text


class Texts:
    """Checks them all at once, and holds none. A bad one is listed in `problems` and left out."""

    def __init__(
        self,
        source: Input,
        day: str | date | None = None,
        order: DateOrder | None = None,
        limit: int | None = None,
    ) -> None:
        if day:
            document_day(day, order)  # once, and not as a fault of each document
        self.source, self._day, self._order, self._limit = Source(source, extracts=True), day, order, limit
        self.problems, self.count, self.is_cut = Problems(), 0, False
        columns: dict[str, object] = {}
        foreign = Problems()
        for text in self._checked():
            if isinstance(text, InputError):
                self.problems.add(text)
            else:
                self.count += 1
                columns.update(text.extra)
                if language := _other_language(text.text):
                    foreign.add(InputError(f"{text.place or text.id}: {language}"))
        if foreign.count:
            say(f"the model reads only English, so do not rely on the timeline of\n{foreign}", warn=True)
        self.columns = list(columns)
        if not self.count:
            raise InputError(str(self.problems) or f"{self.source.name} holds no text")

    @property
    def is_collection(self) -> bool:
        return self.count + self.problems.count > 1 or self.is_cut or self.source.is_folder

    @property
    def corrections(self) -> list[Path]:
        """The files of corrections that are kept with the input."""
        return corrections_beside(self.source.path) if self.source.path else []

    def __len__(self) -> int:
        return self.count

    def stamp(self) -> str:
        """Changes when the input does."""
        return f"{self.source.stamp()} {self._day} {self._limit}"

    def __iter__(self) -> Iterator[Text]:
        return (text for text in self._checked() if isinstance(text, Text))

    def _checked(self) -> Iterator[Text | InputError]:
        for number, record in enumerate(self.source):
            if number == self._limit:
                self.is_cut = True
                return
            if isinstance(record, InputError):
                yield record
                continue
            try:
                (text := self._text(record)).checked(self._order)
            except InputError as error:
                yield InputError(f"{record.place}: {error}" if record.place else str(error))
            else:
                yield text

    def _text(self, record: Record) -> Text:
        """A document's own date outranks the one that was given for all."""
        timeml = record.timeml
        own = timeml.created if timeml and timeml.created and timeml.created[:4].isdigit() else None
        day = record.row.get("date", "").strip() or (own and own[:10]) or self._day
        extra = {name: value for name, value in record.extra.items() if column_name(name) != "date"}
        events = timeml.document.events if timeml else ()
        return Text(record.id, record.row.get("text", ""), day, events, extra, record.place, record.file)


def _other_language(text: str) -> str:
    """The language of nearly all of a text, where that is plainly not English."""
    import pycld2

    # CLD2 refuses control characters, and needs only words.
    is_reliable, _, ((name, code, percent, _), *_) = pycld2.detect(re.sub(r"\W+", " ", text[:20_000]), True)
    return (
        f"it seems to be {name.title()}" if is_reliable and code not in ("en", "un") and percent > 80 else ""
    )
