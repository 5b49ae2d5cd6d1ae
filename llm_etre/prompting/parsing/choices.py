"""The one of a few words, such as yes or no, that a reply gives."""

import re
from functools import lru_cache

from llm_etre.prompting.parsing.cleaning import clean
from llm_etre.prompting.parsing.deciding import NEGATION, Claim, Weight, decide

_SYNONYMS = {"yes": ("true", "correct"), "no": ("false", "incorrect")}


@lru_cache(256)  # most replies are one of a few, such as "Yes."
def parse_choice(reply: str, choices: tuple[str, ...]) -> str | None:
    words = {word: choice for choice in choices for word in (choice.lower(), *_SYNONYMS.get(choice, ()))}
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})(?!\w)")

    def read(clause: str) -> list[Claim]:
        opening = pattern.match(clause)
        if opening and re.match(r"\s*(?:[,:(]|$)", clause[opening.end() :]):  # "No, it did not."
            return [(words[opening[1]], Weight.BARE)]
        if NEGATION.search(clause):  # also "there is no way to tell"
            return []
        return [(words[word], Weight.STATEMENT) for word in pattern.findall(clause)]

    # The events' words are of no use here, and one of them may be a choice.
    text = clean(reply, "\0", "\0").strip()
    # "Yes, it could" is an answer, though the rest of its sentence sounds like a hedge.
    return decide(re.sub(rf"^{pattern.pattern} ?,", r"\1.", text), read)
