"""The corrections file (docs/corrections.md): what a user changed in timelines, anchored by quoted words."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, PositiveInt, model_validator

from llm_etre._util.files import leaves, read_text, refuse_larger
from llm_etre._util.settings import Settings, validate
from llm_etre.annotations import Factuality
from llm_etre.dates.periods import CALENDAR, period
from llm_etre.errors import InputError

FORMAT_VERSION = 1
MAX_FILE = 50  # megabytes
KINDS = ("remove", "date", "factuality", "order")
Quoted = Annotated[str, Field(max_length=2000)]
# A browser numbers a second download, as in "case.corrections (1).json".
_NAME = re.compile(r"(?:(.*)\.)?corrections(?:[ (-][^.]*)?\.json", re.IGNORECASE)


class Anchor(Settings):
    """An event's words within their sentence, like the TextQuoteSelector of W3C's web annotations."""

    prefix: Quoted = ""
    exact: Annotated[Quoted, Field(pattern=r"\S")]
    suffix: Quoted = ""
    occurrence: tuple[PositiveInt, PositiveInt] | None = None  # as in "the 2nd of the text's 5" of `exact`

    @property
    def quote(self) -> str:
        return self.prefix + self.exact + self.suffix

    def __str__(self) -> str:
        return f'"{self.prefix}[{self.exact}]{self.suffix}"'


class Correction(Settings):
    """One of KINDS, for one event."""

    document: str
    file: str = ""  # parts documents that share an id
    event: Anchor
    remove: Literal[True] | None = None
    date: str | None = None  # empty where it has none
    end_date: str = ""
    date_text: str = ""  # the words of its sentence that name that date
    wrong_date_text: str = ""  # those that dated it before
    factuality: Factuality | None = None
    order: Literal["before", "after", "equal"] | None = None  # of its start to the start of `other`
    other: Anchor | None = None
    made: AwareDatetime = datetime(1970, 1, 1, tzinfo=UTC)
    undone: bool = False  # it stays, to overrule its copies in older files

    @model_validator(mode="after")
    def _checked(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        if (self.order is None) != (self.other is None):
            raise ValueError("order and other go together")
        if self.end_date and self.date is None:
            raise ValueError("end_date needs a date, which may be empty")
        for value in filter(None, (self.date, self.end_date)):
            if period(value).scale != CALENDAR:
                raise ValueError(f"{value!r} is no date; write 2024, 2024-03, 2024-03-02 or 2024-03-02T14:05")
        if self.date and self.end_date and period(self.end_date).end <= period(self.date).start:
            raise ValueError("it ends before it starts")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def anchors(self) -> list[Anchor]:
        return [self.event, self.other] if self.other else [self.event]

    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def __str__(self) -> str:
        change = {
            "remove": "is removed",
            "date": f"is dated {self.date}" if self.date else "has no date",
            "factuality": f"is marked {self.factuality}",
            "order": f"starts {'with' if self.order == 'equal' else self.order} {self.other}",
        }
        return f"{self.document}: {self.event} {change[self.kind]}"


def file_name(input: str, part: str = "") -> str:
    """For the corrections of an input, or of a `part` of it. A browser replaces what no name may hold."""
    return f"{Path(input).stem}.corrections{'-' * bool(part)}{part.replace('.', '_')}.json"


def is_corrections(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def corrections_beside(path: Path) -> list[Path]:
    """All those within a folder, or those that stand beside a file and have its name."""
    if path.is_dir():
        found = (each for each in path.rglob("*") if is_corrections(each) and not leaves(each, path))
        return sorted(each for each in found if not any(p[0] == "." for p in each.relative_to(path).parts))
    names = {each: _NAME.fullmatch(each.name) for each in path.parent.glob("*.json")}
    return sorted(each for each, name in names.items() if name and name[1] == path.stem)


def read_corrections(paths: Iterable[Path]) -> list[Correction]:
    """The oldest first. Of those that change the same thing, only the latest."""
    every = sorted((each for path in paths for each in _read(path)), key=lambda each: each.made)
    latest = {(c.document, c.file, c.kind, frozenset(c.anchors)): c for c in every}
    return sorted(latest.values(), key=lambda each: each.made)


def _read(path: Path) -> list[Correction]:
    refuse_larger(path, MAX_FILE, "split it into several files")
    try:
        data = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not (
        isinstance(data, dict) and type(data.get("format")) is int and type(data.get("corrections")) is list
    ):
        raise InputError(f'{path} is no corrections file, which holds {{"format": 1, "corrections": [...]}}')
    if data["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has version {data['format']} of the corrections format; upgrade llm-etre")
    return [
        validate(Correction, each, f"{path}, correction {n}") for n, each in enumerate(data["corrections"], 1)
    ]
