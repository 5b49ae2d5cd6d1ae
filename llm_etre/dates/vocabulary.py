"""The calendar's words, and one spelling for each: "the Third of Sept." becomes "3th sep"."""

import re
import unicodedata
from collections.abc import Callable

MONTH_NAMES = "january february march april may june july august september october november december".split()
DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday".split()
MONTHS, WEEKDAYS = [name[:3] for name in MONTH_NAMES], [name[:3] for name in DAY_NAMES]
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "winter": 12}  # the first month, north of the equator
HOLIDAYS = {  # as they are spelt here
    "christmas eve": "24 dec", "christmas( day)?": "25 dec", "boxing day": "26 dec", "new year eve": "31 dec",
    "new year day": "1 jan", "new year": "jan", "(st )?valentine day": "14 feb", "st patrick day": "17 mar",
    "halloween": "31 oct", "thanksgiving( day)?": "4th thu nov", "black fri": "1 day after 4th thu nov",
    "memorial day": "last mon may", "labor day": "1th mon sep", "good fri": "2 day before easter",
    "easter mon": "1 day after easter", "easter( sun| day)?": "easter",
}  # fmt: skip

_SMALL = "one two three four five six seven eight nine ten eleven twelve".split()
_SMALL += [stem + "teen" for stem in "thir four fif six seven eigh nine".split()]
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = dict(zip(_SMALL + _TENS, [*range(1, 20), *range(20, 100, 10)], strict=True))
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINALS |= {"nine": "ninth", "twelve": "twelfth"} | {word: word[:-1] + "ieth" for word in _TENS}
_SYNONYMS = {
    "second": "seconds sec secs", "minute": "minutes min mins", "hour": "hours hr hrs h", "day": "days d",
    "night": "nights", "morning": "mornings", "evening": "evenings", "week": "weeks wk wks", "weekend": "weekends",
    "month": "months mo mos mth mths", "quarter": "quarters qtr", "year": "years yr yrs", "decade": "decades",
    "century": "centuries", "autumn": "fall autumns", "summer": "summers", "winter": "winters", "spring": "springs",
    "sep": "sept", "tue": "tues", "wed": "weds", "thu": "thur thurs", "christmas": "xmas", "age": "aged ages",
    "yesterday": "yest yday", "tomorrow": "tmrw tmr tmw morrow", "noon": "midday", "bc": "bce", "ad": "ce",
    "next": "following coming upcoming subsequent", "last": "previous preceding past", "this": "that same current",
    "after": "later afterwards afterward thereafter hence post postop postoperatively into",
    "before": "earlier ago prior previously beforehand back", "to": "till til until through thru", "and": "& or",
    "1": "a an", "": "about around approx approximately roughly some sometime circa c ca nearly almost just shortly "
    "sharp between during beginning start middle",
}  # fmt: skip
_WORDS = {word: spelling for spelling, words in _SYNONYMS.items() for word in words.split()}
_WORDS |= {name + plural: name[:3] for name in MONTH_NAMES + DAY_NAMES for plural in ("", "s")}
_WORDS |= {word: str(number) for word, number in _NUMBERS.items()}
_WORDS |= {_ORDINALS.get(word, word + "th"): f"{number}th" for word, number in _NUMBERS.items()}
_WORDS |= {word[:-1] + "ies": f"{_NUMBERS[word]}s" for word in _TENS}

_TOKEN = re.compile(r"\d+(?:th|s)\b|\d+(?:[:./]\d+)*|[^\W\d]+|[^\s,.()\[\]]")
_UNIT = "(?:second|minute|hour|day|night|week|month|quarter|year|decade|century)"
_DIGIT = "|".join(f"{word}|{_ORDINALS.get(word, word + 'th')}" for word in _SMALL[:9])
_Spellings = list[tuple[str, str | Callable[[re.Match[str]], str]]]
_BEFORE_WORDS: _Spellings = [
    (r"(?<=\d)(st|nd|rd)\b", "th"),
    (r"(?<=0)'s\b", "s"),
    (r"'s\b|(?<=s)'|'(?=[a-z]+ty)", ""),
    (r"(?<![a-z])([ap])\. ?m\b", r"\1m"),
    (r"\b(b)\.(c)\b(?:\.e\b)?|\b(a)\.(d)\b", r"\1\2\3\4"),
    (r"o' ?clock|(?<=\d)-?ish", " oclock"),
    (r"(?<=\d{4}):(?=\d\d:)|(?<=\d)t(?=\d\d:)", " "),  # a web server's log, and ISO 8601
    (r"(:\d\d:\d\d)[.,]\d+", r"\1"),
    (r"\b(\d\d?)h(\d\d)\b", r"\1:\2"),
    (rf"\b({'|'.join(_TENS)})[- ]({_DIGIT})\b", lambda m: _WORDS[m[1]][0] + _WORDS[m[2]]),
    (r"\b(a|one) second\b", "1 sec"),
    (r"\b(half|quarter|\w+|\d+)( minutes)? past\b(?<!the past)(?<!this past)", r"\1 + "),
    (r"\b(earlier|later)( on| in)? (?=th|today|tonight)", ""),
    (r"\b(prior to)\b", "before"),
    (r"\b(?:(?:just|shortly|soon) (?:after|before)|on or about|(?:more|less) than|^over|at least)\b", ""),
    (r"\b(?:eod|cob|end of (?:the )?day|close of business|first thing)\b(?= \w)", ""),
    (r"\bw/c\b|\bweek (?:commencing|beginning|starting)\b", "week"),
]
_AFTER_WORDS: _Spellings = [
    (r"\b(\d+) hundred(?: and)?(?: (\d\d?))?\b", lambda m: str(int(m[1]) * 100 + int(m[2] or 0))),
    (rf"\b(mid|early|late) -|(?<=\w) - (?={_UNIT}\b)", r"\1"),
    (r"\b(?:mid|early|late|latter)\b(?! \d+s)", ""),
    (
        r"\b(\d\d)([0-5]\d) (?:hour(?! after| before)|l|lt|local(?: time)?)\b|\bat (\d\d)([0-5]\d)\b(?! hour)",
        r"\1\3:\2\4",
    ),
    (r"(?<=[:.]\d\d) (?:hour|l|lt)\b| local(?: time)?\b", ""),
    (r"\bat (\d\d?)(?= [a-z]|$)(?! [ap]m| oclock| to| \+)|^(\d\d?) (?=on\b)", r"\1\2 oclock "),
    (r"\bhalf (?:1 )?hour\b", "30 minute"),
    (r"\b(\d+) fortnights?\b", lambda m: f"{int(m[1]) * 2} week"),
    (
        rf"^(?:in|within|after) (\d+ {_UNIT}|\d+/\d+)(?: time)?$|^(\d+ {_UNIT}) (?:on|in|time|from now)$",
        r"\1\2 after",
    ),
    (rf"(?<=\d )({_UNIT}) (?:from|on|next(?= |$))\b", r"\1 after"),
    (r"(?<=th) day of(?! life)|\b(?:the year|year of)(?= (?:ad )?\d{3})", ""),
    (r"\b(?:the|of|on|at|in|from)\b|@", ""),
    (r"\bthis (?=next|last|this)", ""),
    (r"\btonight\b", "this night"),
    *((rf"\b{name}\b", date) for name, date in HOLIDAYS.items()),
]


def plain(words: str) -> str:
    """Lower case, with one kind of space, dash and apostrophe."""
    text = " ".join(unicodedata.normalize("NFKC", words).lower().split())
    return re.sub(
        "[\u2010-\u2015\u2212]|--", "-", re.sub("[\u2018\u2019`]", "'", re.sub("[\xad\u200b]", "", text))
    )


def respell(text: str) -> str:
    """Tokens with a space between them. Words that change no value, such as "the" and "about", are left out."""
    for pattern, spelling in _BEFORE_WORDS:
        text = re.sub(pattern, spelling, text)
    text = " ".join(_WORDS.get(token, token) for token in _TOKEN.findall(text))
    for pattern, spelling in _AFTER_WORDS:
        text = re.sub(pattern, spelling, " ".join(text.split()))
    return " ".join(text.split())
