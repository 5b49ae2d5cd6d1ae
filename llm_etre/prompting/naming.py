"""How a prompt names an event without marking the text."""

import re

from llm_etre.documents import Document, Event, Pair, Span

_WORD = re.compile(r"\S+")
REACH = 40  # characters searched for each neighbouring word


def sentence_of(document: Document, event: Event) -> Span:
    return document.span(document.sentence_at(event.start), document.sentence_at(event.end - 1))


def phrase(document: Document, event: Event, before: int, after: int) -> str:
    """The event with so many words of its sentence on each side."""
    text, (start, end) = document.text, sentence_of(document, event)
    left = [m.start() for m in _WORD.finditer(text, max(start, event.start - REACH * before), event.start)]
    right = [m.end() for m in _WORD.finditer(text, event.end, min(end, event.end + REACH * after))]
    start, end = [*left[-before:], event.start][0], [event.end, *right[:after]][-1]
    trimmed = "\",.`' \n\r"
    words = text[start : event.start].lstrip(trimmed) + event.text + text[event.end : end].rstrip(trimmed)
    return " ".join(words.split())


def names(pair: Pair, context: int) -> list[str]:
    """Each event's word in quotes. Where the passage repeats it, its neighbours too; or else its number."""
    document, spans = pair.document, pair.window(context)
    passage, events = document.excerpt(spans), (pair.first, pair.second)
    phrases = [phrase(document, event, 1, 1) for event in events]
    found = []
    for event, words in zip(events, phrases, strict=True):
        if len(mentions := _mentions(event.text, passage)) <= 1:
            found.append(f'"{event.text}"')
        elif len(_mentions(words, passage)) <= 1 and phrases[0] != phrases[1]:
            found.append(f'"{words}"')
        else:
            offset = document.offset_in_excerpt(spans, event.start)
            found.append(f'"{event.text}" (mention {sum(start < offset for start in mentions) + 1})')
    return found


def _mentions(words: str, passage: str) -> list[int]:
    words, passage, found = words.lower(), f" {passage.lower()} ", []
    start = passage.find(words, 1)
    while start > 0:
        if not (passage[start - 1].isalnum() or passage[start + len(words)].isalnum()):
            found.append(start - 1)
        start = passage.find(words, start + 1)
    return found
