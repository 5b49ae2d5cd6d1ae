"""From a model's references to values, whatever the model."""

import re

import pytest

from llm_etre.annotations import DOCUMENT_DATE as WRITTEN
from llm_etre.annotations import Reference, Timex
from llm_etre.dates.normaliser import Direction
from llm_etre.dates.periods import period
from llm_etre.timeline.values import resolve

BACK, SAME, FORWARD = Direction.BACK, Direction.SAME, Direction.FORWARD
ANY = [(WRITTEN, BACK, 1)]


def values(marked, *references, written=None):
    spans = [match.span(1) for match in re.finditer(r"\[(.*?)\]", marked)]
    timexes = [
        Timex(s, None, [Reference(*w) for w in ways]) for s, ways in zip(spans, references, strict=True)
    ]
    return [t.value and t.value.value for t in resolve(marked, timexes, written and period(written), None)]


def test_a_doubt_about_one_value_leaves_the_later_ones():
    ways = [(0, BACK, 0.3), (0, SAME, 0.35), (0, FORWARD, 0.35)]
    found = values("[May 1944] [the end of 1944] [10 March]", ANY, ways, [(1, FORWARD, 1)])
    assert found[1].startswith("1944") and found[2] == "1945-03-10"


def test_after_words_with_no_value_a_day_keeps_its_year_and_an_offset_gets_none():
    text = "[3 May 1940] [a few days later] [10 June] [the next day]"
    after = [(1, FORWARD, 1)]
    assert values(text, ANY, [(0, FORWARD, 1)], after, after) == ["1940-05-03", None, "1940-06-10", None]


def test_the_full_dates_around_outweigh_an_unsure_reference():
    ways = [(WRITTEN, BACK, 0.6), (0, SAME, 0.4)]
    assert values("[May 1941] [July] [1942]", ANY, ways, ANY, written="2009-12-19")[1] == "1941-07"
    ways = [(WRITTEN, BACK, 0.95), (0, SAME, 0.05)]
    assert values("[May 1941] [July]", ANY, ways, written="2009-12-19")[1] == "2009-07"


def test_what_counts_from_an_unknown_day_has_no_value():
    assert values("[3 May 1950] [yesterday]", ANY, [(WRITTEN, BACK, 0.9), (0, BACK, 0.1)])[1] is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from [3] to [7 June 2021]", "2021-06-03"),
        ("on [3] and [7 June]", "2021-06-03"),
        ("from [2] to [4 pm]", "2021-07-01T14:00"),
    ],
)
def test_a_number_alone_opens_the_range_that_follows(text, expected):
    assert values(text, ANY, [(WRITTEN, SAME, 1)], written="2021-07-01")[0] == expected


def test_days_of_an_unknown_year_get_no_year():
    assert values("[March 9] [Apr 1 08:15] [last May]", ANY, ANY, ANY) == ["--03-09", "--04-01T08:15", None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Date: [2 May 2020]\nShe fell [yesterday].", "2020-05-01"),
        ("Dear diary.\n\n## [2 May 2020]\r\nShe fell [yesterday].", "2020-05-01"),
        ("Date of birth: [2 May 1950]\nShe fell [yesterday].", None),
        ("[2 May 1950] was wet. She fell [yesterday].", None),
    ],
)
def test_a_dateline_stands_in_for_the_documents_date(text, expected):
    assert values(text, ANY, ANY)[1] == expected


def test_a_time_after_one_of_which_only_the_day_is_known_stays_on_that_day():
    found = values("[4 March 2024] [an hour later] [21:40]", ANY, [(0, FORWARD, 1)], [(1, FORWARD, 1)])
    assert found[1:] == ["2024-03-04", "2024-03-04T21:40"]
