"""A Word file's text as it reads with all tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from llm_etre.corpora.extraction.result import MAX_FILE, Extracted, refuse_markup
from llm_etre.errors import InputError

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# A text box is stored twice, the second time for old programs. In w:pPr, w:tab is a tab stop.
_UNREAD = {f"{_W}del", f"{_W}moveFrom", f"{_W}pPr"}
_UNREAD |= {"{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"}
_SIGNS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_OLE = b"\xd0\xcf\x11\xe0"


def read_word(data: bytes) -> Extracted:
    """The body, then the footnotes, endnotes, headers and footers, so that paragraphs count as in Word."""
    from docx import Document
    from docx.oxml.parser import parse_xml

    if data.startswith(_OLE):
        raise InputError("it has a password, or is an old .doc file; save it as .docx without a password")
    _refuse_large(data)
    document = Document(io.BytesIO(data))
    paragraphs = list(_paragraphs(document.element.body))
    parts = [(rel.reltype.rpartition("/")[2], rel) for rel in document.part.rels.values()]
    for kind in ("footnotes", "endnotes", "header", "footer"):
        roots = (parse_xml(rel.target_part.blob) for own, rel in parts if own == kind)
        paragraphs += dict.fromkeys(text for root in roots for text in _paragraphs(root))
    has_comments = document.element.body.find(f".//{_W}commentReference") is not None
    return Extracted("\n\n".join(paragraphs), warnings=["its comments are not read"] * has_comments)


def _refuse_large(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_FILE * 10**6:
            raise InputError(f"it unpacks to over {MAX_FILE} MB; split it into documents")
        refuse_markup(sum(m.file_size for m in members if m.filename.endswith((".xml", ".rels"))))
        if damaged := archive.testzip():  # it reads in pieces, so a false size costs no memory
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")


def _paragraphs(parent: Any) -> Iterator[str]:
    """A table's row is one, so that a date in one cell stands beside the event in the next."""
    for element in parent:
        if element.tag == f"{_W}p":
            text = "".join(_pieces(element)).strip()
        elif element.tag == f"{_W}tr":
            text = " | ".join(filter(None, (" ".join(_paragraphs(cell)) for cell in element)))
        else:
            yield from () if element.tag in _UNREAD else _paragraphs(element)
            continue
        if text:
            yield text


def _pieces(parent: Any) -> Iterator[str]:
    """python-docx's own `text` leaves out insertions, content controls and text boxes."""
    for element in parent:
        if element.tag == f"{_W}t":
            yield element.text or ""
        elif element.tag == f"{_W}txbxContent":
            yield "\n" + "\n".join(_paragraphs(element)) + "\n"
        elif element.tag in _SIGNS:
            yield _SIGNS[element.tag]
        elif element.tag not in _UNREAD:
            yield from _pieces(element)
