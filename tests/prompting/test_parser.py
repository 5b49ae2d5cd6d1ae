import random

import pytest

from llm_etre import load_scheme
from llm_etre.prompting.parsing import EventParser, LabelParser

SCHEME = load_scheme("tbdense")
PARSER = LabelParser(SCHEME, SCHEME.words)
LABELS = {
    "BEFORE": [
        "before",
        "**BEFORE**.",
        "`Before`",
        "B) before",
        '{"reason": "not after", "Relation": "before"}',
        '```json\n{"answer": "BEFORE"}\n```',
        "<think>after? includes?</think>\nBefore",
        "it could be after</think>before",
        "event_2 happened after event_1.",
        "Event 2 occurs AFTER Event 1",
        '"left" happened after "packed"',
        "She packed before she left.",
        "After event_1, event_2 happened.",
        "Not after, but before.",
        "It is before, not after.",
        "event_1 is not after event_2; it is before.",
        "Before. She left after the packing was done.",
        "Answer: before, because event_2 comes after it.",
        "The temporal relation from event_1 to event_2 is **before**.",
        "The temporal relation between event_1 and event_2 is BEFORE",
        "The relation between event_2 and event_1 is after.",
        "event_1 ends before event_2 starts.",
        "event_1 is followed by event_2",
        "So the answer is $\\boxed{\\text{before}}$",
        "Answer: after. Wait, that is wrong. Final answer: before",
        "### Answer\nbefore",
        "**Answer:**\n\nBefore",
        'event_1 ("packed") occurs before event_2 ("left").',
        "The first event precedes the second event.",
        "Before\n\nExplanation: the word 'then' shows that event_2 follows event_1.",
    ],
    "AFTER": [
        "The options are before, after, includes, is included, simultaneous and vague.\nAnswer: AFTER.",
        "event_2 happened before event_1",
        "If it were before, we would know. Therefore, event_1 happened after event_2.",
        "event_1 is before event_2. Actually, event_1 is after event_2.",
        "Is it before? No. After.",
        "1. before: no\n2. includes: no\nI choose after.",
        "event_1 happened later than event_2",
    ],
    "INCLUDES": [
        "Includes",
        "event_2 is included in event_1",
        "event_2 happened during event_1",
        "event_1 starts before event_2. event_1 ends after event_2. event_1 includes event_2.",
    ],
    "IS_INCLUDED": [
        "IS_INCLUDED",
        "is-included",
        "Included in",
        "event_2 includes event_1",
        "The answer is is included.",
    ],
    "SIMULTANEOUS": [
        "simultaneous",
        "event_1 and event_2 happened at the same time.",
        "They are simultaneous.",
    ],
    "VAGUE": ["Vague", "The order cannot be determined.", "Answer: vague (it could be before or after)"],
    None: [
        "",
        "I don't know.",
        "before or after",
        "before, after, includes, is included, simultaneous, vague",
        "Answer: before or after",
        "Answer: before/after",
        "It is not before.",
        "The answer is not before.",
        "event_1 did not happen before event_2.",
        "Neither before nor after.",
        "<think>the answer is before",
        "He went home after the war.",
        "She packed after the storm.",
        "event_1 is before event_2. event_1 is after event_2.",
        "Is event_1 before event_2?",
        "It might be before.",
        "event_1 starts before event_2.",
        "beforehand",
        '{"answer": null, "options": ["before"]}',
    ],
}
FIRST = {
    "event_1": [
        "Event_1",
        "**event_1**",
        "event 1.",
        "1",
        '{"answer": "event_1"}',
        "packed",
        "###packed",
        'The event "packed" starts first.',
        "event_2 happened after event_1",
        "event_2 starts later.",
        "event_1 starts first, and event_2 starts later.",
        "event_2 does not start first; event_1 does.",
        "Not event_2 but event_1.",
        "event_1 starts first but event_2 ends first.",
        "event_1 ends before event_2 starts.",
        "The event that starts first is event_1.",
        "Between event_1 and event_2, event_1 starts first.",
        "<think>event_2?</think>event_1",
        "event_2 is mentioned last, and event_1 is packing. Answer: event_1",
    ],
    "event_2": [
        "EVENT_2",
        "***left",
        "Before event_1, event_2 starts.",
        'event_2 ("left")',
        "The second event.",
    ],
    None: [
        "",
        "neither",
        "Both start at the same time.",
        "event_1 or event_2",
        "not event_1",
        "event_1 ends first.",
        "event_12",
        "Answer: event_1 and event_2",
        "event_1\nevent_2",
    ],
}


@pytest.mark.parametrize(
    ("label", "reply"), [(label, r) for label, replies in LABELS.items() for r in replies]
)
def test_labels(label, reply):
    assert PARSER.parse(reply, "packed", "left") == label


@pytest.mark.parametrize(
    ("event", "reply"), [(event, r) for event, replies in FIRST.items() for r in replies]
)
def test_events(event, reply):
    assert EventParser("starts", "first").parse(reply, "packed", "left") == event


@pytest.mark.parametrize(
    ("reply", "event"),
    [
        ("event_2", "event_2"),
        ("event_2 happened after event_1", "event_2"),
        ("event_2 ends first", "event_1"),
    ],
)
def test_the_question_sets_the_direction(reply, event):
    assert EventParser("ends", "later").parse(reply, "packed", "left") == event


def test_event_words_that_could_mislead():
    first = EventParser("starts", "first")
    assert first.parse("said", "said", "said") is None
    assert first.parse("***said", "said", "said") == "event_2"
    assert first.parse("event_1 started first", "rained", "started") == "event_1"
    assert PARSER.parse("Answer: includes", "includes", "left") == "INCLUDES"


def test_starts_before_settles_a_start_point_scheme():
    matres = load_scheme("matres")
    assert LabelParser(matres, matres.words).parse("event_2 starts before event_1.", "a", "b") == "AFTER"


def test_any_reply_gives_a_label_or_nothing():
    rng = random.Random(0)
    pieces = [word for replies in LABELS.values() for reply in replies for word in reply.split(" ")] + [
        "\ud800",
        "İ",
    ]
    for _ in range(2000):
        reply, words = (
            " ".join(rng.choices(pieces, k=rng.randrange(12))),
            rng.choices([*pieces[:9], "(", "\\"], k=2),
        )
        assert PARSER.parse(reply, *words) in (*SCHEME.labels, None)
        assert EventParser("ends", "first").parse(reply, *words) in (
            "event_1",
            "event_2",
            None,
        )
