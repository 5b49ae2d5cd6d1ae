"""A PDF's text layer, with its paragraphs and pages and without its running heads."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from unicodedata import normalize

from llm_etre.corpora.extraction.result import MAX_PAGES, Extracted, refuse_markup
from llm_etre.errors import InputError

PARAGRAPH_GAP = 1.25  # times the usual distance between lines
MARGIN = 2  # lines at a page's top and bottom that may be a running head or foot
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_BROKEN = re.compile(r"\b([^\W\d_]+)-\n(\f?)([a-z]+)(\S*)[ \n]?")
_PAGE_NUMBER = re.compile(r"(?:page |- ?)?#(?: of \d+| ?/ ?\d+| ?-)?", re.IGNORECASE)
_OCR = "run it through OCR, such as ocrmypdf"


class _Line(NamedTuple):
    text: str
    height: float  # above the page's lower edge


def read_pdf(data: bytes) -> Extracted:
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError("it has a password; save a copy without one")
    tree: Any = reader.root_object["/Pages"]
    # The stated count is quick to read, and the real one is not.
    if (count := int(tree.get("/Count", 0))) > MAX_PAGES or (count := len(reader.pages)) > MAX_PAGES:
        raise InputError(f"it has {count:,} pages, and the limit is {MAX_PAGES:,}; split it into documents")
    size = 0
    for page in reader.pages:
        contents = page.get_contents()
        refuse_markup(size := size + (0 if contents is None else len(contents.get_data())))
    pages = [_lines(page) for page in reader.pages]
    if not any(pages):
        raise InputError(f"it has no text layer, so it is probably a scan; {_OCR}")
    pages = _without_running_heads(pages)
    scans = [str(n) for n, page in enumerate(reader.pages, 1) if not pages[n - 1] and len(page.images)]
    text = _LIGATURE.sub(lambda match: normalize("NFKC", match[0]), _joined(pages))
    warning = f"no text, only a picture, on page {', '.join(scans)}; if that is a scan, {_OCR}"
    return Extracted(_unbroken(text), warnings=[warning] * bool(scans))


def _lines(page: Any) -> list[_Line]:
    lines = [_Line("", 0)]

    def visit(text: str, page_matrix: Sequence[float], text_matrix: Sequence[float], *_: object) -> None:
        height = text_matrix[4] * page_matrix[1] + text_matrix[5] * page_matrix[3] + page_matrix[5]
        for number, piece in enumerate(text.split("\n")):
            so_far = _Line("", 0) if number else lines.pop()
            lines.append(_Line(so_far.text + piece, so_far.height if so_far.text.strip() else height))

    whole = page.extract_text(visitor_text=visit)
    # The visitor sees the text of a form twice, so it gives only the heights.
    heights: dict[str, list[float]] = {}
    for line in reversed(lines):
        heights.setdefault(" ".join(line.text.split()), []).append(line.height)
    texts = filter(None, (" ".join(line.split()) for line in whole.split("\n")))
    return [_Line(text, heights[text].pop() if heights.get(text) else float("nan")) for text in texts]


def _without_running_heads(pages: list[list[_Line]]) -> list[list[_Line]]:
    """Such a line would cut a sentence in two. At the top of the first page it cuts none, and stays."""

    def outermost(number: int, lines: list[_Line]) -> set[tuple[_Line, tuple[str, float]]]:
        """Each as it is, and without the page's number: the 3 of "3 May" is none, even on page 3."""
        by_height = sorted(lines, key=lambda line: line.height)
        return {
            (line, (text, line.height // 3))
            for line in (*by_height[:MARGIN], *by_height[-MARGIN:])
            for text in (line.text, re.sub(rf"\b{number}\b", "#", line.text, count=1))
        }

    keys = [outermost(number, lines) for number, lines in enumerate(pages, 1)]
    counts = Counter(key for own in keys for key in {key for _, key in own})
    least = max(1, len(pages) / 2)
    running = [
        {line for line, key in own if counts[key] > least or _PAGE_NUMBER.fullmatch(key[0])} for own in keys
    ]
    kept = [[line for line in lines if line not in own] for lines, own in zip(pages, running, strict=True)]
    # Some programs draw the head after the body.
    top = max(pages[0], key=lambda line: line.height, default=None)
    if top and top in running[0]:
        kept[0].insert(0, top)
    return kept


def _joined(pages: Sequence[Sequence[_Line]]) -> str:
    """Lines stay as they are wrapped. A paragraph may go on over a page's end."""
    gaps = Counter(
        round(a.height - b.height) for p in pages for a, b in pairwise(p) if a.height > b.height + 4
    )
    usual = min((gap for gap, count in gaps.items() if 4 * count >= max(gaps.values())), default=0)
    texts = []
    for lines in pages:
        ends = ["\n" * (1 + (a.height - b.height > PARAGRAPH_GAP * usual)) for a, b in pairwise(lines)]
        texts.append("".join(line.text + end for line, end in zip(lines, [*ends, "\n"], strict=False)))
    return "\f".join(texts).rstrip()


def _unbroken(text: str) -> str:
    """A hyphen at a line's end may be the word's own. The rest of the text shows whether it splits words."""
    words = set(re.findall(r"[\w-]+", text.lower()))
    hyphenates = any((match[1] + match[3]).lower() in words for match in _BROKEN.finditer(text))

    def whole(match: re.Match[str]) -> str:
        has_own = not hyphenates or f"{match[1]}-{match[3]}".lower() in words
        return f"{match[1]}{'-' * has_own}{match[3]}{match[4]}\n{match[2]}"

    return _BROKEN.sub(whole, text)
