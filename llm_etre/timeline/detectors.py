"""A user's own event detector, with its spans checked."""

import inspect
from itertools import pairwise
from operator import index

from llm_etre.documents import Document, Event, Span
from llm_etre.errors import InputError
from llm_etre.predictors.plugins import load_code, source_fingerprint
from llm_etre.predictors.protocol import Detector


def open_detector(detector: Detector | str) -> Detector:
    """From a function, or from py:module:name, which may also name a class of callables."""
    own = load_code(detector) if isinstance(detector, str) else detector
    own = own() if inspect.isclass(own) else own
    if not callable(own):
        raise InputError(f"the detector {detector} cannot be called; it takes a Document and gives spans")
    return lambda document: _checked(document, list(own(document)))


def detector_fingerprint(detector: Detector | str | None) -> str | None:
    own = load_code(detector) if isinstance(detector, str) else detector
    return own and f"{getattr(own, '__qualname__', detector)} {source_fingerprint(own)}"


def _checked(document: Document, found: list[Span]) -> list[Span]:
    spans, text = set(), document.text
    for span in found:
        try:
            start, end = map(index, span)
        except (TypeError, ValueError):
            raise InputError(f"the detector gave {span!r}; give (start, end) offsets") from None
        if not (0 <= start < end <= len(text) and text[start:end].strip()):
            raise InputError(f"the detector's {span} names no word in a text of {len(text)} characters")
        spans.add(Event.at("", text, start, end).span)
    if clash := next(((a, b) for a, b in pairwise(sorted(spans)) if a[1] > b[0]), None):
        raise InputError(f"the detector's spans {clash[0]} and {clash[1]} overlap")
    return sorted(spans)
