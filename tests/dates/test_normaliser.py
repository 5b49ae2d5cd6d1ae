import random
from datetime import date, datetime, timedelta

import pytest

from llm_etre.dates.normaliser import Direction, normalise, order_in
from llm_etre.dates.periods import period

BACK, SAME, FORWARD = Direction
WEDNESDAY = "2024-03-06"


def value(words, reference=None, direction=SAME, order=None):
    time = normalise(words, reference and period(reference), direction, order)
    return time and time.value


ABSOLUTE = {
    "3 February 2019": "2019-02-03",
    "Feb.\xa03rd,\n2019": "2019-02-03",
    "the twenty-first of May, eighteen fifty-one": "1851-05-21",
    "this 24th day of July, 2018": "2018-07-24",
    "13-NOV-2023": "2023-11-13",
    "2019-02-03": "2019-02-03",
    "2019/2/3": "2019-02-03",
    "20190203": "2019-02-03",
    "31.12.1999": "1999-12-31",
    "12/31/1999": "1999-12-31",
    "03/2021": "2021-03",
    "2021-03": "2021-03",
    "mid-2014": "2014",
    "2,500 BC": "-2499",
    "44 BC": "-0043",
    "15 March 44 B.C.": "-0043-03-15",
    "AD 69\u201371": "0069/0071",
    "264-241 BC": "-0263/-0240",
    "1901\u201305": "1901/1905",
    "1998-02 to 1999-03": "1998-02/1999-03",
    "1914-18": "1914/1918",
    "the 1990s": "1990/1999",
    "the early 1870s": "1870/1873",
    "the nineteenth century": "1800/1899",
    "the 5th century BC": "-0499/-0400",
    "Q3 2021": "2021-07/2021-09",
    "the first half of 1934": "1934-01/1934-06",
    "the latter half of 1934": "1934-07/1934-12",
    "the first days of May 1934": "1934-05",
    "the closing months of 1934": "1934",
    "mid-to-late 1934": "1934",
    "the early morning hours of 3 May 1934": "1934-05-03",
    "Thursday evening, 3 May 1934": "1934-05-03",
    "the winter of 1819\u201320": "1819-12/1820-02",
    "July 8\u20139, 1892": "1892-07-08/1892-07-09",
    "28 Dec - 2 Jan 2019": "2018-12-28/2019-01-02",
    "the night of 5/6 March 1944": "1944-03-05/1944-03-06",
    "the week of 11 December 2024": "2024-12-09/2024-12-15",
    "Easter 2022": "2022-04-17",
    "Thanksgiving 2023": "2023-11-23",
    "ten days after 1 February 2024": "2024-02-11",
    "Tuesday, May 16, 2023 9:42 AM": "2023-05-16T09:42",
    "12 Apr 2023 - 10:05 AEST": "2023-04-12T10:05+10:00",
    "1437 hrs on 26 March 2022": "2022-03-26T14:37",
    "2023-12-31T23:57:02.123Z": "2023-12-31T23:57:02Z",
    "2024-03-02T09:05-05:00": "2024-03-02T09:05-05:00",
    "2024-03-02 09:05:00+05:30": "2024-03-02T09:05:00+05:30",
    "Tue, 4 Jan 2022 10:03:17 -0500": "2022-01-04T10:03:17-05:00",
    "28/Feb/2024:23:58:11 +0100": "2024-02-28T23:58:11+01:00",
    "Tue Mar  5 14:22:01 UTC 2024": "2024-03-05T14:22:01Z",
    "1 July 2024, 9am PT": "2024-07-01T09:00-07:00",
    "1 January 2024, 9am PT": "2024-01-01T09:00-08:00",
    "2 May 2024, 22:00-02:00": "2024-05-02T22:00/2024-05-03T02:00",
}


@pytest.mark.parametrize(("words", "expected"), ABSOLUTE.items())
def test_an_absolute_expression_has_one_value(words, expected):
    references = None, WEDNESDAY, "1066", "2001-01-01T10:00", "T10:00", "age 5"
    assert {value(words, reference, way) for reference in references for way in Direction} == {expected}


@pytest.mark.parametrize(
    ("words", "reference", "back", "same", "forward"),
    [
        ("Wednesday", WEDNESDAY, WEDNESDAY, WEDNESDAY, WEDNESDAY),
        ("Friday night", WEDNESDAY, "2024-03-01", "2024-03-08", "2024-03-08"),
        ("next Friday", WEDNESDAY, "2024-03-08", "2024-03-15", "2024-03-08"),
        ("Friday 8th", WEDNESDAY, None, "2024-03-08", "2024-03-08"),
        ("8 March", "2019-02-03", "2018-03-08", "2019-03-08", "2019-03-08"),
        ("the 31st", WEDNESDAY, "2024-01-31", "2024-03-31", "2024-03-31"),
        ("January", WEDNESDAY, "2024-01", "2024-01", "2025-01"),
        ("winter", "2024-01-10", *["2023-12/2024-02"] * 3),
        ("the end of June", WEDNESDAY, "2023-06", "2024-06", "2024-06-30"),
        ("00:10", "2023-12-31T23:50Z", "2023-12-31T00:10Z", "2023-12-31T00:10Z", "2024-01-01T00:10Z"),
        ("23:50", "2024-01-01T00:10", "2023-12-31T23:50", "2024-01-01T23:50", "2024-01-01T23:50"),
        ("14:05", WEDNESDAY, "2024-03-06T14:05", "2024-03-06T14:05", "2024-03-07T14:05"),
        ("half past two", None, "T02:30", "T14:30", "T14:30"),
        ("1437", WEDNESDAY, "1437", "1437", "2024-03-06T14:37"),
        ("2014", "2024-03-06T19:50", "2014", "2014", "2024-03-06T20:14"),
        ("two weeks", WEDNESDAY, "2024-02-21", None, "2024-03-20"),
        ("POD 2", WEDNESDAY, "day 2", "2024-03-08", "2024-03-08"),
        ("the second postoperative day", WEDNESDAY, "day 2", "2024-03-08", "2024-03-08"),
        ("day 2", WEDNESDAY, "day 2", "2024-03-07", "2024-03-08"),
        ("the age of twelve", "1702-05-01", "age 12", "age 12", "1714"),
        ("12/31/30", WEDNESDAY, "1930-12-31", "2030-12-31", "2030-12-31"),
    ],
)
def test_the_direction_completes_what_the_words_leave_open(words, reference, back, same, forward):
    assert [value(words, reference, way) for way in Direction] == [back, same, forward]


@pytest.mark.parametrize(
    ("words", "reference", "expected"),
    [
        ("yesterday afternoon", WEDNESDAY, "2024-03-05"),
        ("the day before yesterday", WEDNESDAY, "2024-03-04"),
        ("the next morning", "2023-12-31T22:00", "2024-01-01"),
        ("two days prior to", WEDNESDAY, "2024-03-04"),
        ("two weeks from tomorrow", WEDNESDAY, "2024-03-21"),
        ("two to three weeks later", WEDNESDAY, "2024-03-20/2024-03-27"),
        ("2 or 3 days later", WEDNESDAY, "2024-03-08/2024-03-09"),
        ("tomorrow (Thursday)", WEDNESDAY, "2024-03-07"),
        ("Jan 2020 - present", WEDNESDAY, "2020-01/2024-03"),
        ("24:00 on Friday", WEDNESDAY, "2024-03-09T00:00"),
        ("5 to 6 pm", None, "T17:00/T18:00"),
        ("five to six pm", None, "T17:55"),
        ("Friday week", WEDNESDAY, "2024-03-15"),
        ("in 6/52", WEDNESDAY, "2024-04-17"),
        ("3/7 ago", WEDNESDAY, "2024-03-03"),
        ("four months ago", WEDNESDAY, "2023-11"),
        ("a year ago today", WEDNESDAY, "2023-03-06"),
        ("two Sundays ago", WEDNESDAY, "2024-02-25"),
        ("last March", WEDNESDAY, "2023-03"),
        ("next January", WEDNESDAY, "2025-01"),
        ("last week", WEDNESDAY, "2024-02-26/2024-03-03"),
        ("later that year", WEDNESDAY, "2024"),
        ("June of the following year", "1868", "1869-06"),
        ("the year before last", WEDNESDAY, "2022"),
        ("Feb 12-16", WEDNESDAY, "2024-02-12/2024-02-16"),
        ("Mon 4th, 11-1pm", WEDNESDAY, "2024-03-04T11:00/2024-03-04T13:00"),
        ("five the next morning", WEDNESDAY, "2024-03-07T05:00"),
        ("2310 last night", WEDNESDAY, "2024-03-05T23:10"),
        ("2 am last night", WEDNESDAY, "2024-03-06T02:00"),
        ("Friday at 7", WEDNESDAY, "2024-03-08"),
        ("Mar 11 at 10", WEDNESDAY, "2024-03-11T10:00"),
        ("Mar  5 04:17:55", WEDNESDAY, "2024-03-05T04:17:55"),
        ("half an hour later", "2023-12-31T23:45-05:00", "2024-01-01T00:15-05:00"),
        ("48 hours later", WEDNESDAY, "2024-03-08"),
        ("an hour later", WEDNESDAY, "2024-03-06"),
        ("15:00 CET", "2024-03-06T09:00-05:00", "2024-03-06T15:00+01:00"),
        ("T+40 min", "2024-03-06T09:30", "2024-03-06T10:10"),
        ("T+40 min", None, "minute 40"),
        ("T+40 min", "minute 5", "minute 40"),
        ("9/21/58", WEDNESDAY, "1958-09-21"),
        ("9/21/58", None, "1958-09-21"),
        ("the summer of '78", "1890", "1878-06/1878-08"),
        ("241", "-0263", "-0240"),
        ("7:30 in the evening", None, "T19:30"),
        ("three in the morning", None, "T03:00"),
        ("12:15 a.m.", None, "T00:15"),
        ("a quarter to one in the afternoon", None, "T12:45"),
        ("two minutes to midnight", None, "T23:58"),
        ("0641", None, "T06:41"),
        ("aged 25", None, "age 25"),
        ("three years later", "age 12", "age 15"),
        ("the fifth hospital day", None, "day 5"),
        ("a week later", "day 5", "day 12"),
    ],
)
def test_values(words, reference, expected):
    assert value(words, reference) == expected


@pytest.mark.parametrize(
    ("words", "reference"),
    [
        *((words, WEDNESDAY) for words in (
            "", "30 February 2024", "29 February 2023", "March 32", "13/13/2020", "2024-13-01", "2024-02-30",
            "25:00", "Monday 5 March 2024", "04/11/2019", "4/11", "a few days later", "fiscal 2020",
            "days later", "weeks earlier", "the months before",
            "two working days later", "the day after the battle", "shortly before 1945", "not Monday",
            "May 2020 to 1990", "three hours later", "9999 years later", "a Friday", "day -2",
            "yesterday, 1 March", "March " * 500,
        )),
        ("yesterday", None),
        ("Sunday", "2024-03"),
        ("three days later", "2024"),
        ("March", "1990/1999"),
        ("two years later", "1990/1999"),
        ("a month later", "day 5"),
        ("noon", "2024"),
    ],
)  # fmt: skip
def test_no_value_rather_than_a_wrong_one(words, reference):
    assert [value(words, reference, way) for way in Direction] == [None] * 3


@pytest.mark.parametrize(
    ("expressions", "expected"),
    [
        (["04/11/2019", "25/11/2019 at 10:00"], "DMY"),
        (["4/11", "3/31"], "MDY"),
        (["25.11.19", "09/22"], "DMY"),
        (["25/11/2019", "11/25/2019"], None),
        (["04/11/2019", "2019-11-25", "12/13 March", "10.30", "10-24 Aug"], None),
    ],
)
def test_one_date_settles_the_order(expressions, expected):
    assert order_in(expressions) == expected


def test_the_order_reads_only_ambiguous_dates():
    orders = "DMY", "MDY", "YMD"
    assert [value("04/11/19", order=order) for order in orders] == ["2019-11-04", "2019-04-11", "2004-11-19"]
    assert {value("25/11/2019", order=order) for order in orders} == {"2019-11-25"}


def days(count):
    generator = random.Random(0)
    return [date(1800, 1, 1) + timedelta(generator.randrange(100_000)) for _ in range(count)]


def test_what_strftime_writes_is_read_back():
    for day in days(100):
        for form in ("%d %B %Y", "%A, %b %d, %Y", "%Y-%m-%d", "%d/%m/%Y", "%d-%b-%Y", "%d.%m.%Y"):
            assert value(day.strftime(form), order="DMY") == str(day)
        time = datetime(day.year, day.month, day.day) + timedelta(minutes=day.toordinal() * 7 % 1440)
        for form in ("%I:%M %p on %d %B %Y", "%B %d, %Y at %H:%M", "%Y-%m-%dT%H:%M", "%d %b %Y %H%M hrs"):
            assert value(time.strftime(form)) == time.isoformat(timespec="minutes")


def test_offsets_and_directions_agree_with_datetime():
    for count, day in enumerate(days(200), 1):
        assert value(f"{count} days earlier", str(day)) == str(day - timedelta(count))
        for form, reach in (("%A", 7), ("%d %B", 365)):
            other = day + timedelta(count % reach)
            assert value(other.strftime(form), str(day), FORWARD) == str(other)
            assert value(day.strftime(form), str(other), BACK) == str(day)


def test_an_unknown_word_anywhere_leaves_no_value():
    for words in ABSOLUTE:
        tokens = words.split()
        for place in range(len(tokens) + 1):
            assert value(" ".join([*tokens[:place], "lunar", *tokens[place:]]), WEDNESDAY) is None


def test_any_jumble_gives_a_valid_value_or_none():
    generator = random.Random(0)
    tokens = " ".join(ABSOLUTE).split()
    tokens += "last next ago later 0 00 12 99 0th day week weekend end night to - half age".split() * 4
    references = None, WEDNESDAY, "-0043", "9999-12-31T23:59", "T23:00/T01:00", "day 2/day 5", "1990/1999"
    for _ in range(2000):
        words = " ".join(generator.choices(tokens, k=generator.randint(1, 4)))
        for reference in references:
            found = value(words, reference, generator.choice(list(Direction)))
            assert found is None or period(found).start < period(found).end
