"""Short texts, with what any reader would expect of their timelines. None was used in training."""

import json
from pathlib import Path

import pytest

from llm_etre import EncoderPredictor, make_timeline

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]
KNOWN_FAILURES = {
    "present-future-weekday": "the model takes the noun for the event, and not the light verb",
    "boilerplate": "the model takes a courtesy for an event",
    "respectively": "the model does not pair the two lists",
    "born-lifespan": "the model does not link a life's dates to the birth",
}


@pytest.fixture(scope="module")
def bundled():
    return EncoderPredictor(scheme="matres", dtype="float32", progress=False)  # which rounds alike everywhere


def marked(case):
    known = case["id"] in KNOWN_FAILURES
    marks = [pytest.mark.xfail(reason=KNOWN_FAILURES[case["id"]], strict=True)] if known else []
    return pytest.param(case, id=case["id"], marks=marks)


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_case(bundled, case):
    timeline = make_timeline(case["text"], bundled, date=case["doc_date"])
    events = {each.event.text: each for each in timeline.events}
    for check in case["expect"]:
        if "no_event" in check:
            assert check["no_event"] not in events
        elif "before" in check:
            first, second = (events[word].rank for word in check["before"])
            assert first < second
        else:
            event = events[check["event"]]
            assert event.factuality == check.get("factuality", event.factuality)
            if "date" in check:
                assert event.date.startswith(check["date"]) if check["date"] else not event.date
