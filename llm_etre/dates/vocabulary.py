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
    "night": "nights", "morning": "mornings", "evening": "evenings", "week": "weeks wk wks",
    "weekend": "weekends", "month": "months mo mos mth mths", "quarter": "quarters qtr",
    "year": "years yr yrs", "decade": "decades", "century": "centuries", "autumn": "fall autumns",
    "summer": "summers", "winter": "winters", "spring": "springs", "sep": "sept", "tue": "tues",
    "wed": "weds", "thu": "thur thurs", "christmas": "xmas", "age": "aged ages", "noon": "midday",
    "yesterday": "yest yday", "tomorrow": "tmrw tmr tmw morrow", "bc": "bce", "ad": "ce",
    "next": "following coming upcoming subsequent", "last": "previous preceding past latest final",
    "this": "that same current", "before": "earlier ago prior previously beforehand back",
    "after": "later afterwards afterward thereafter hence post postoperatively into",
    "this month": "inst instant", "last month": "ult ultimo", "next month": "prox proximo",
    "to": "till til until through thru", "and": "& or",
    "": "about around approx approximately roughly some sometime circa c ca nearly almost just sharp "
    "between during beginning start middle very",
}  # fmt: skip
_WORDS = {word: spelling for spelling, words in _SYNONYMS.items() for word in words.split()}
_WORDS |= {name + plural: name[:3] for name in MONTH_NAMES + DAY_NAMES for plural in ("", "s")}
_WORDS |= {word: str(number) for word, number in _NUMBERS.items()}
_WORDS |= {_ORDINALS.get(word, word + "th"): f"{number}th" for word, number in _NUMBERS.items()}
_WORDS |= {word[:-1] + "ies": f"{_NUMBERS[word]}s" for word in _TENS}

_MARKS = str.maketrans("\u2010\u2012\u2013\u2014\u2212\u2018\u2019`", "-----'''", "\xad\u200b")
_TOKEN = re.compile(r"\d+(?:th|s)\b|\d+(?:[:./]\d+)*|[^\W\d]+|[^\s,.()\[\]]")
_UNIT = "(?:second|minute|hour|day|night|week|month|quarter|year|decade|century)"
_DIGIT = "|".join(f"{word}|{_ORDINALS.get(word, word + 'th')}" for word in _SMALL[:9])
_Spellings = list[tuple[str, str | Callable[[re.Match[str]], str]]]
# Substitutions, made in order: these on the plain words, and the next on the tokens once each is respelt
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
    (
        rf"\b({'|'.join(_SMALL[12:])})[- ]([2-9]\d|\w+ty|\w+ties)\b",
        lambda m: _WORDS[m[1]] + _WORDS.get(m[2], m[2]),
    ),
    (r"\b(a|one) second\b", "1 sec"),
    (r"(?<!the)(?<!this) past\b", " + "),
    (r"^(earlier|later)( on| in)? ", ""),
    (r"\bprior to\b", "before"),
    (r"\b(?:first|last|opening|closing|final|early) (?:few )?(?:days|weeks|months) of\b", ""),
    (r"^(?:the )?(?=(?:day|week|month|year)s (?:later|earlier|before|after|ago)\b)", "few "),  # not one
    (r"\b(early|mid)[- ]to[- ](?=mid|late)", ""),
    (r"\b(morning|afternoon|evening) hours\b", r"\1"),
    (r"\b(\d\d?),(\d{3})\b", r"\1\2"),
    (r"\b(\d\d?) to (?=\d)", r"\1 - "),  # "5 to 6" is a range, and "five to six" a time
    (r"\ban hour and a half\b", "90 minutes"),
    (r"^this time (?=last|next)", ""),
    (r"\b(?:just|shortly) before midnight", "night"),
    (r"^(?:just|shortly|soon) (?:after|before) (?!(?:1\d|20)\d\d$)", "near "),  # only a clock may follow
    (r"\b(?:on or about|(?:more|less) than|^over|at least|(?:whole|rest|remainder) of)\b", ""),
    (r"\bto-(?=day|morrow|night)", "to"),
    (r"\bpost-?op(?:erative)?\b( day\b)?", lambda m: "pod" if m[1] else "after"),
    (r"\ba couple(?: of)?\b", "2"),
    (r"^(.+) to the day$", r"exactly \1"),
    (r"\bh([12])\b", r"\1th half"),
    (r"\b(?:eod|cob|end of (?:the )?day|close of business|first thing)\b(?= \w)", ""),
    (r"\bw/c\b|\bweek (?:commencing|beginning|starting)\b", "week"),
]
_AFTER_WORDS: _Spellings = [
    (r"\b(\d+) hundred(?: and)?(?: (\d\d?))?\b", lambda m: str(int(m[1]) * 100 + int(m[2] or 0))),
    (rf"\b(mid|early|late) -|(?<=\w) - (?=(?:{_UNIT}|before|old)\b)", r"\1 "),
    (r"\b(?:(?:early|small) hour|dawn|daybreak|sunrise)\b", "morning"),
    (r"\b(?:dusk|sunset|nightfall)\b", "evening"),
    (r"\b(?:latter|last)(?= half (?!(?:1 )?hour))", "2th"),
    (rf"\ban?(?= (?:{_UNIT}|fortnight)\b)", "1"),
    (r"\b24:?00\b(?! bc| year)", "midnight"),
    (r"\b(?:mid|early|late|latter)\b(?: part\b)?(?! (?:' )?\d+s)", ""),
    (r"\b(\d\d)([0-5]\d) (?:hour(?! after| before)|l|lt|local(?: time)?)\b", r"\1:\2"),
    (r"\bat (\d\d)([0-5]\d)\b", r"\1:\2"),
    (r"(?<=[:.]\d\d) (?:hour|l|lt)\b| local(?: time)?\b", ""),
    (r"\bat (\d\d?)(?= [a-z]|$)(?! [ap]m| oclock| to| \+)|^(\d\d?|\d{4}) (?=on |the )", r"\1\2 oclock "),
    (r"\b(\d\d?)/52\b", r"\1 week"),  # clinical shorthand
    (r"\b(\d\d?)/(7|12)(?= before$| after$)", lambda m: f"{m[1]} {'day' if m[2] == '7' else 'month'}"),
    (r"\bhalf (?:1 )?hour\b", "30 minute"),
    (rf"^({'|'.join(WEEKDAYS)}) week\b(?! \w)|^({'|'.join(WEEKDAYS)}) week(?= \d+[:.])", r"1 week \1\2"),
    (r"\bthis ([ap])m\b", lambda m: "this morning" if m[1] == "a" else "this afternoon"),
    (rf"^within (\d+ {_UNIT}) of\b", r"\1 after"),
    (r"\b(\d+) fortnights?\b", lambda m: f"{int(m[1]) * 2} week"),
    (
        rf"^(?:in|within|after) (\d+ {_UNIT})(?: time)?$|^(\d+ {_UNIT}) (?:on|in|time|from now)$",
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
    text = re.sub(r"^(\d{4})\u2013(\d\d)$", r"\1 to \2", text)  # years, whereas 1901-05 is a month
    return text.translate(_MARKS).replace("--", "-")


def respell(text: str) -> str:
    """Tokens with a space between them, less those that change no value, such as "the" and "about"."""
    for pattern, spelling in _BEFORE_WORDS:
        text = re.sub(pattern, spelling, text)
    text = " ".join(_WORDS.get(token, token) for token in _TOKEN.findall(text))
    for pattern, spelling in _AFTER_WORDS:
        text = re.sub(pattern, spelling, " ".join(text.split()))
    return " ".join(text.split())
