"""The text that a browser shows of a web page or an HTML mail."""

import re
from collections.abc import Mapping

from llm_etre._util.files import decoded
from llm_etre.corpora.extraction.result import Extracted, refuse_markup

DEEPEST_QUOTE = 20
_UNSHOWN = {"title", "script", "style", "template", "noscript", "nav", "select", "svg", "del"}
_BLOCKS = set(
    "address article aside blockquote caption dd details div dl dt fieldset figcaption figure footer "
    "h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary table tr ul".split()
)
_CHARSET = re.compile(rb"<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*[\"']?([\w-]+)", re.IGNORECASE)


def read_html(data: bytes) -> Extracted:
    declared = _CHARSET.search(data, 0, 4096)
    return Extracted(html_text(data.decode(declared[1].decode()) if declared else decoded(data)))


def html_text(html: str, quote_mark: str = "") -> str:
    """The mark opens each line of a blockquote."""
    from lxml import etree

    refuse_markup(len(html))
    # With a target no tree is built, so no depth of unclosed tags cuts the page short.
    parser = etree.HTMLParser(target=(shown := _Shown(quote_mark)), huge_tree=True)  # type: ignore[arg-type]
    parser.feed(html or " ")
    parser.close()
    lines = (re.sub(" +", " ", line).strip(" |\xa0\r") for line in "".join(shown.pieces).split("\n"))
    lines = (line if line.strip(quote_mark) else "" for line in lines)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Shown:
    """A target for lxml's parser."""

    def __init__(self, quote_mark: str) -> None:
        self.pieces: list[str] = []
        self._mark, self._depth = quote_mark, 0  # of blockquotes
        self._open = [(False, False)]  # for each open element: is it hidden, and does it keep line breaks?

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_hidden, is_verbatim = self._open[-1]
        style = attributes.get("style", "").replace(" ", "").lower()
        is_hidden |= tag in _UNSHOWN or "hidden" in attributes or "display:none" in style
        self._open.append((is_hidden, is_verbatim or tag == "pre" or "white-space:pre" in style))
        self._depth += tag == "blockquote"
        if not is_hidden:
            self._add({"br": "\n", "td": " | ", "th": " | "}.get(tag, "\n\n" * (tag in _BLOCKS)))

    def end(self, tag: str) -> None:
        self._depth -= tag == "blockquote"
        if not self._open.pop()[0] and tag in _BLOCKS:
            self._add("\n\n")

    def data(self, text: str) -> None:
        is_hidden, is_verbatim = self._open[-1]
        if not is_hidden:
            self._add(text if is_verbatim else re.sub(r"\s+", " ", text))

    def close(self) -> None:
        pass

    def _add(self, text: str) -> None:
        self.pieces.append(text.replace("\n", "\n" + self._mark * min(self._depth, DEEPEST_QUOTE)))
