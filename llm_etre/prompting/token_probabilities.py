"""The choices' probabilities, from the alternatives that a server lists for each generated token."""

import math
import re
from collections.abc import Mapping, Sequence


def choice_probabilities(
    tokens: Sequence[tuple[str, Mapping[str, float]]], choices: Mapping[str, str], answer: str
) -> dict[str, float] | None:
    """Follow the reply through its answer. Each token not taken gives its mass to the choice that it starts.

    None if the reply does not open with that answer, as when it reasons or reverses the events: the
    alternatives there are not answers.
    """
    words = {value: _letters(word) for value, word in choices.items()}
    pieces = [_letters(token) for token, _ in tokens]
    start = next(
        (i for i, piece in enumerate(pieces) if piece and "".join(pieces[i:]).startswith(words[answer])), None
    )
    if start is None or not re.fullmatch(r"(?:the|final|answer|relation|label|is)*", "".join(pieces[:start])):
        return None

    mass = dict.fromkeys(words, 0.0)
    written, likelihood = "", 1.0
    for (token, alternatives), piece in zip(tokens[start:], pieces[start:], strict=True):
        if token not in alternatives:
            return None
        same = 0.0
        for other, logprob in alternatives.items():
            if _letters(other) == piece:  # "Before" and " before" are one path
                same += math.exp(logprob)
            elif len(leads_to := _reachable(written + _letters(other), words)) == 1:
                mass[leads_to[0]] += likelihood * math.exp(logprob)
        written, likelihood = written + piece, likelihood * same
        if _reachable(written, words) == [answer] or written.startswith(words[answer]):
            break
    mass[answer] += likelihood
    total = sum(mass.values())
    return {value: p / total for value, p in mass.items()}


def _reachable(text: str, words: Mapping[str, str]) -> list[str]:
    return [value for value, word in words.items() if word.startswith(text) or text.startswith(word)]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
