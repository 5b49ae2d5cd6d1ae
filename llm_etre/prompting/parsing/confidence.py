"""The confidence that a reply states, as in "Confidence: 80%"."""

import re

from llm_etre.prompting.parsing.cleaning import CONFIDENCE, MAX_CHARACTERS, without_thoughts


def stated_confidence(reply: str) -> float | None:
    """The last one, from 0 to 1. A bare number above 1 is in percent."""
    stated = [match[0] for match in CONFIDENCE.finditer(without_thoughts(reply)[-MAX_CHARACTERS:])]
    if not stated:
        return None
    number, *scale = map(float, re.findall(r"\d+(?:\.\d+)?", stated[-1]))
    whole = scale[0] if scale else 100 if number > 1 or "%" in stated[-1] else 1
    return number / whole if whole and number <= whole else None
