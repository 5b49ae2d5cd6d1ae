"""A mail as a program prints it: its main headers, then its body with all that it quotes."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import Any

from llm_etre.corpora.extraction.html import html_text
from llm_etre.corpora.extraction.result import Extracted
from llm_etre.errors import InputError

_SHOWN = ("From", "Date", "To", "Cc", "Subject")
_ENDINGS = {"message/rfc822": ".eml", "application/pdf": ".pdf", "text/plain": ".txt", "text/html": ".html"}


def read_mail(data: bytes) -> Extracted:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    headers = {name: " ".join(str(message[name]).split()) for name in _SHOWN if message[name]}
    if not headers:
        raise InputError("it has no From, Date, To or Subject header; if it is plain text, end it in .txt")
    found = Extracted("")
    # The sender's own clock is the one by which "today" and "at 9" were written.
    if sent := getattr(message["Date"], "datetime", None):
        found.date, headers["Date"] = sent.date().isoformat(), sent.ctime()
        weekday, month, day, clock, year = headers["Date"].split()  # in English, whatever the locale
        headers["Date"] = f"{weekday}, {day} {month} {year} {clock[:5]}"
    else:
        found.warnings.append("it has no readable Date header")
    bodies = []
    for number, part in enumerate(_parts(message), 1):
        kind, name = part.get_content_type(), part.get_filename()
        if kind in ("text/plain", "text/html") and not name and not part.is_attachment():
            bodies.append(_body(part))
            continue
        name = " ".join((name or f"part-{number}").replace("/", "_").split())
        is_mail = kind == "message/rfc822"
        name += _ENDINGS.get(kind, "") * ("." not in name or (is_mail and not name.lower().endswith(".eml")))
        found.attachments.append((name, _content(part)))
    heading = "\n".join(f"{name}: {value}" for name, value in headers.items())
    found.text = "\n\n".join(filter(None, [heading, *bodies]))
    return found


def _parts(part: Any) -> Iterator[Any]:
    """Of alternatives only one: plain text if it has any, since its ">" marks show what is quoted."""
    if part.get_content_maintype() != "multipart":
        if encoding := part["Content-Transfer-Encoding"]:  # with a space after it, nothing would be decoded
            part.replace_header("Content-Transfer-Encoding", encoding.cte)
        yield part
    elif part.get_content_subtype() != "alternative":
        for child in part.iter_parts():
            yield from _parts(child)
    else:
        leaves = [leaf for child in part.iter_parts() for leaf in _parts(child)]
        plain = [leaf for leaf in leaves if leaf.get_content_type() == "text/plain" and _body(leaf)]
        unread = "text/html" if plain else "text/plain"
        yield from (leaf for leaf in leaves if leaf.get_content_type() != unread or leaf.get_filename())


def _body(part: EmailMessage) -> str:
    text = _text(part).replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        return html_text(text, "> ")
    if str(part.get_param("delsp")).lower() == "yes":  # such lines may break inside a word (RFC 3676)
        text = re.sub(r"(?<!^--) \n(?:>+ ?)?", "", text, flags=re.MULTILINE)
    return text.strip()


def _text(part: Any) -> str:
    return str(part.get_payload(decode=True).decode(part.get_content_charset("utf-8"), "replace"))


def _content(part: Any) -> bytes:
    if part.is_multipart():
        return bytes(part.get_payload(0).as_bytes())
    is_plain = part.get_content_type() == "text/plain" and part.get_content_charset()
    return _text(part).encode() if is_plain else bytes(part.get_payload(decode=True))
