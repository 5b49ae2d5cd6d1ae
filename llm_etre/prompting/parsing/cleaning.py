"""A reply as plain lower-case text, in which the two events are written E1 and E2."""

import json
import re
from collections.abc import Container

MAX_CHARACTERS = 20_000  # of a longer reply, only the end is read

_AMOUNT = r"\d{1,3}(?:\.\d{1,9})?(?: ?%| ?(?:/|out of) ?\d{1,3})?"
CONFIDENCE = re.compile(
    rf"\bconfidence(?:[ _](?:level|score|is|of))*[\s\"':=*~]{{1,8}}{_AMOUNT}"
    rf"|(?<![\d.]){_AMOUNT} (?:confiden\w+|sure|certain)\b",
    re.IGNORECASE,
)
_THOUGHTS_END = re.compile(r"</think(?:ing)?>|\[/think\]|<\|channel\|>final<\|message\|>", re.IGNORECASE)
_THOUGHTS_START = re.compile(r"<think(?:ing)?>|\[think\]|<\|channel\|>analysis", re.IGNORECASE)
_MARKDOWN = dict.fromkeys(map(ord, '*#`"$[]{}|>'), " ")
_ANSWER_KEYS = (
    "final_answer",
    "answer",
    "label",
    "temporal_relation",
    "relation",
    "event",
    "result",
    "choice",
)
_NAMED = re.compile(r"\b(?:event[ -]?#?|e)([12])\b|\bevent (one|two)\b")
_ORDINAL = re.compile(
    r"\b(?:the )?(first|second) (?:event|one)\b(?! to\b| that\b| is\b:? E)|\bthe (former|latter)\b"
)
# Events are often words that replies also need for themselves.
_REPLY_WORDS = re.compile(
    r"start\w*|beg[aiu]n\w*|end\w*|finish\w*|happen\w*|occur\w*|is|was|are|were|be|been|has|have|had|do|does|did"
    r"|come|comes|came|take|takes|took|place|answer\w*|event|events|relation\w*|first|last|order|time|think|says?"
)


def without_thoughts(reply: str) -> str:
    """Some chat templates open the thinking themselves, so the reply may hold only its end."""
    return _THOUGHTS_START.split(_THOUGHTS_END.split(reply)[-1])[0].strip()


def clean(reply: str, first: str, second: str, reserved: Container[str] = ()) -> str:
    """`first` and `second` are the events' words; `reserved` words mean a label unless they are quoted."""
    text = _json_answer(without_thoughts(reply)[-MAX_CHARACTERS:]).lower()
    # `in` is many times faster than a pattern that opens with no literal, and chains of thought are long.
    if "confiden" in text or " sure" in text or " certain" in text:
        text = CONFIDENCE.sub("", text)
    text = text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})
    text = re.sub(r"\\boxed\{|<answer>", "\nanswer: ", text)
    text = re.sub(r"\\text\w*|</?[a-z]+>|\\|```\w*", "", text).replace("_", " ")
    text = _NAMED.sub(lambda match: "E1" if match[1] == "1" or match[2] == "one" else "E2", text)
    text = _ORDINAL.sub(lambda match: "E1" if (match[1] or match[2]) in ("first", "former") else "E2", text)
    text = _name_events(text, first.lower(), second.lower(), reserved)
    if "[" in text:
        text = re.sub(r"(?<=\w) ?\[([^\[\]\n]{0,300})\]", r" (\1)", text)
    text = re.sub(r"'(?:(?<![a-z]')|(?![a-z]))", " ", text).translate(_MARKDOWN)
    text = re.sub(r"[^\S\n](?:[^\S\n]+|(?<! ))", " ", text)
    # `event_1 ("packed")` is one mention.
    return re.sub(r"(E(?<!\wE)[12])(?: ?[(,:] ?| )(?:the )?\1\b(?: ?\))?", r"\1", text)


def _name_events(text: str, first: str, second: str, reserved: Container[str]) -> str:
    for name, word, marker in (("E1", first, "###"), ("E2", second, r"\*\*\*")):
        escaped = re.escape(word)
        # The prompt's own marker, unless it is markdown that closes again.
        text = re.sub(rf"{marker}{escaped}\b(?!\*)", name, text)
        text = re.sub(
            rf"{_at_word_start(name)}(?: ?[(,]? ?[\"']{escaped}[\"'] ?[),]?| ?\({escaped}\))",
            f"{name} ",
            text,
        )
    if first == second:
        return text
    # The longer word goes first, in case it holds the other.
    for word, name in sorted([(first, "E1"), (second, "E2")], key=lambda item: -len(item[0])):
        escaped = re.escape(word)
        text = re.sub(
            rf"[\"']{escaped}[.,]?[\"']" if word not in reserved else rf"event [\"']{escaped}[\"']",
            name,
            text,
        )
        alone = text.strip(" \n.*`") == word
        if word not in reserved and (alone or not _REPLY_WORDS.fullmatch(word)):
            text = re.sub(rf"{_at_word_start(word)}(?!\w)", name, text)
    return text


def _at_word_start(word: str) -> str:
    """With the word first, `re` searches for it as a string, and does not try every position."""
    escaped = re.escape(word)
    return rf"{escaped}(?<!\w{escaped})"


def _json_answer(text: str) -> str:
    """The answer field of the JSON object in the text, or else the text."""
    try:
        data = json.loads(text[text.index("{") : text.rindex("}") + 1])
    except (ValueError, RecursionError):
        return text
    fields = {re.sub(r"[ -]", "_", key.lower()): value for key, value in data.items()}
    for key in _ANSWER_KEYS:
        if key in fields:
            value = fields[key]
            return f"answer: event {value}" if value in (1, 2, "1", "2") else f"answer: {value}"
    return text
