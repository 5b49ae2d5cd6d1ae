"""A file's text by its ending, followed by that of its attachments."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from llm_etre._util.files import decoded, read_bytes, refuse_larger
from llm_etre.corpora.extraction.html import read_html
from llm_etre.corpora.extraction.mail import read_mail
from llm_etre.corpora.extraction.pdf import read_pdf
from llm_etre.corpora.extraction.result import MAX_FILE, Extracted
from llm_etre.corpora.extraction.word import read_word
from llm_etre.errors import InputError, first_line

MOST_ATTACHMENTS = 100  # of one file, with those of its attached mails

_READERS: dict[str, Callable[[bytes], Extracted]] = {
    ".docx": read_word,
    ".pdf": read_pdf,
    ".eml": read_mail,
    ".html": read_html,
    ".htm": read_html,
}
SUFFIXES = tuple(_READERS)
_ATTACHED = _READERS | dict.fromkeys((".txt", ".md", ".log"), lambda data: Extracted(decoded(data)))


def extract(path: Path) -> list[tuple[str, Extracted]]:
    """The file under the name "", then each attachment under a name such as "/report.pdf"."""
    refuse_larger(path, MAX_FILE, "split it into documents")
    data = read_bytes(path)
    try:
        whole = _read(path.name, data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    found = [("", whole)]
    for name, parent in found:  # it grows as attachments are read
        found += _attached(name, parent, MOST_ATTACHMENTS + 1 - len(found))
    return found


def _attached(prefix: str, parent: Extracted, room: int) -> Iterator[tuple[str, Extracted]]:
    attachments, parent.attachments = parent.attachments, []
    for name, data in attachments:
        try:
            if not room:
                raise InputError(f"only {MOST_ATTACHMENTS} attachments of a file are read")
            yield f"{prefix}/{name}", _read(name, data)
            room -= 1
        except InputError as error:
            parent.warnings.append(f"skipped the attachment {name}: {error}")


def _read(name: str, data: bytes) -> Extracted:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in _ATTACHED:
        raise InputError("it is not text, Word, PDF, HTML or mail")
    try:
        found = _ATTACHED[suffix](data)
    except InputError:
        raise
    except Exception as error:  # on a damaged file, these libraries raise errors of any type
        raise InputError(f"it is damaged, or no {suffix} file ({first_line(error)})") from None
    if not found.text.strip():
        raise InputError("it holds no text")
    found.text = found.text.encode(errors="replace").decode()  # a font's table can give half a character
    return found
