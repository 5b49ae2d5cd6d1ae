"""What is read from one file, and how much of it may be."""

from dataclasses import dataclass, field

from llm_etre.errors import InputError

MAX_FILE = 200  # megabytes, packed or unpacked; most of that is pictures
MAX_MARKUP = 30  # megabytes of XML, HTML or drawing commands, all of which must be parsed
MAX_PAGES = 2_000


@dataclass
class Extracted:
    """In the text, an empty line ends a paragraph and a form feed ends a page."""

    text: str
    date: str | None = None  # the day on which it was written
    warnings: list[str] = field(default_factory=list)  # about what was not read
    attachments: list[tuple[str, bytes]] = field(default_factory=list)  # each with its name


def refuse_markup(size: int) -> None:
    if size > MAX_MARKUP * 10**6:
        raise InputError(f"its text and layout take over {MAX_MARKUP} MB; split it into documents")
