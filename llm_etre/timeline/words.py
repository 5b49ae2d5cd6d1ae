"""A sentence's words with their parts of speech, from TextBlob's Brill tagger, which needs no download."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from llm_etre.documents import Document

_TOKEN = re.compile(
    r"(?i)[^\W\d_]+(?=n['\u2019]t\b)|n['\u2019]t\b|['\u2019](?:s|ll|d|re|ve|m)\b"
    r"|[\w\u0300-\u036f]+(?:[-.:/][\w\u0300-\u036f]+)*|\S"
)

BE = frozenset("be am is are was were been being 's 're 'm".split())
HAVE = frozenset("have has had having 've".split())
DO = frozenset("do does did".split())
FUTURE = frozenset("will shall 'll wo sha".split())
MODALS = frozenset("would could might may should must can cannot ca 'd ought".split())
AUXILIARIES = BE | HAVE | DO | FUTURE | MODALS
NOT = frozenset("not n't never neither nor cannot".split())
DETERMINERS = frozenset("the a an his its their our my your no every another".split())
SUBJECTS = frozenset("i he she we they".split())


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # in lower case
    start: int
    end: int
    tag: str  # Penn Treebank's

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB") or self.text in AUXILIARIES

    @property
    def is_adverb(self) -> bool:
        return self.tag.startswith("RB") or self.text in NOT


def sentences_of(document: Document) -> Iterator[list[Word]]:
    from textblob import en

    for number in range(len(document.sentence_starts)):
        matches = list(_TOKEN.finditer(document.text, *document.span(number, number)))
        tokens = [match[0].replace("\u2019", "'") for match in matches]
        # An entry's first word has a capital wherever it stands, as after a time stamp or a bullet.
        opening = next((i for i, token in enumerate(tokens) if token.isalpha()), 0)
        tokens = [
            token.lower()
            if _is_common(token, i == opening or tokens[i - 1] in (":", "-", "]"), en.lexicon)
            else token
            for i, token in enumerate(tokens)
        ]
        tagged = en.parser.find_tags(tokens) if tokens else []
        tags = [tag for _, tag in en.lexicon.context.apply([list(each) for each in tagged])]
        lowered = [token.lower() for token in tokens]
        for i, (_, usual) in enumerate(tagged):
            tags[i] = _corrected(lowered, tags, i, usual)
        yield [
            Word(text, *match.span(), tag) for text, match, tag in zip(lowered, matches, tags, strict=True)
        ]


def _is_common(token: str, opens: bool, lexicon: Mapping[str, str]) -> bool:
    tag = lexicon.get(token.lower(), "")
    is_past = tag in ("VBD", "VBN") or token.lower().endswith("ed")
    return (opens and (is_past or (bool(tag) and token not in lexicon))) or (token.isupper() and is_past)


def _corrected(words: list[str], tags: list[str], i: int, usual: str) -> str:
    """The tagger's rules are from 1990s news, and miss or spoil some plain cases."""
    word, tag = words[i], tags[i]
    before = next((words[j] for j in range(i - 1, -1, -1) if tags[j] != "RB"), "")
    if word in NOT or word == "to" or not word[0].isalpha() or usual in ("IN", "DT", "CC", "PRP", "NNP"):
        return "RB" if word in NOT else usual
    if before in DETERMINERS and words[i - 1] == before:
        return "NN" if tag.startswith("VB") else tag
    following = tags[i + 1] if i + 1 < len(tags) else "."
    if (
        usual in ("NN", "NNS")
        and tag in ("VBP", "VBZ")
        and (not i or tags[i - 1] == "CD" or following == "VBD")
    ):
        return usual  # it has no subject, or is one
    if tag in ("VB", "VBP") and following in ("VBD", "VBN") and not (i and words[i - 1].isalpha()):
        return "NN"  # a note's "pump failed"
    if tag == "NN" and before in ("or", "nor") and i > 1 and tags[i - 2] == "VB":
        return "VB"
    if usual in ("VBD", "VBN") and not tag.startswith("VB"):
        return usual
    if word.endswith("ed") and len(word) > 4 and not word.endswith("eed") and not tag.startswith("VB"):
        return tag if following.startswith(("NN", "JJ")) and before not in SUBJECTS else "VBD"
    if tag in ("NN", "NNS") and (
        before in SUBJECTS | FUTURE | MODALS or (before == "did" and words[i - 1] in NOT)
    ):
        return "VB"
    return tag
