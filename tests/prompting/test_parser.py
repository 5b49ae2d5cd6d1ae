import random

import pytest

from llm_etre import load_scheme
from llm_etre.prompting.parsing import EventParser, LabelParser, stated_confidence

SCHEME = load_scheme("tbdense")
PARSER = LabelParser(SCHEME, SCHEME.words)
LABELS = {
    "BEFORE": [
        "The answer is after. Wait, no: before.",
        "Answer: after\nActually, it is before.",
        "Answer: after. No, sorry, before.",
        "Answer: after. Hmm, wait. event_1 happened before event_2.",
        "The answer is after - wait, no, before.",
        "After. I mean before.",
        "Answer: after\nCorrection: before",
        "Answer: after. Scratch that: before",
        "Answer: before\nExplanation: from event_2's side, the relation is after.",
        "Answer: before\n\nSeen from event_2, the relation is after.",
        "Answer: before. The relation of event_2 to event_1 is after.",
        "Answer: before. Conversely, event_2's relation is after.",
        "Answer: before\nExplanation: event_2 is later, so the relation is after from its point of view.",
        "Answer: before. For event_2, the answer would be after.",
        "Answer: before\nShe left after packing, so event_2 is after.",
        "Answer: before. The inverse relation is after.",
        "Answer: before\nThe leaving is the result: after the packing.",
        "Answer: before\nExplanation: the relation is after for event_2.",
        "Before. From event_2's perspective, it is after.",
        "From event_2's point of view, the relation is after.",
        "Answer: before. However, one could argue that it is vague.",
        "Answer: before. In fact, event_2 happened long after event_1.",
        "Answer: before. However, the text is unclear about the exact timing.",
        "Answer: before. Wait, is it after? No, before.",
        "Answer: before. Actually she left after the storm.",
        "BEFORE(event_1, event_2)",
        "AFTER(event_2, event_1)",
        "before(packed, left)",
        "(event_1, BEFORE, event_2)",
        "Answer: AFTER(e2,e1)",
        "event_1 --BEFORE--> event_2",
        "before (she left after)",
        "Before (not after)",
        "Before [the trip includes both]",
        "Answer: before (it includes a pause)",
        "before (event_2 is after)",
        "BEFORE (i.e., the leaving comes later)",
        "Before (as opposed to after)",
        "before (they are not simultaneous, and the order is not vague)",
        "[before]",
        "Answer: (before)",
        "Before (confidence: 80%)",
        "Answer: before\nConfidence: 80%",
        "before, 90% sure",
        "The relation is after. Hmm, on second thought, the relation is before.",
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
        "Includes (event_1 starts before and ends after event_2)",
        "includes (starts before, ends after)",
        "IS_INCLUDED(event_2, event_1)",
        "Includes",
        "event_2 is included in event_1",
        "event_2 happened during event_1",
        "event_1 starts before event_2. event_1 ends after event_2. event_1 includes event_2.",
    ],
    "IS_INCLUDED": [
        "Is included (it starts after and ends before)",
        "Answer: is included [starts after, ends before]",
        "IS_INCLUDED",
        "is-included",
        "Included in",
        "event_2 includes event_1",
        "The answer is is included.",
    ],
    "SIMULTANEOUS": [
        "They happen at the same time.",
        "Both events occur simultaneously.",
        "The two events take place at the same time",
        "They both happened at roughly the same time.",
        "SIMULTANEOUS(event_1, event_2)",
        "These events are concurrent.",
        "Simultaneous (neither is before or after)",
        "simultaneous",
        "event_1 and event_2 happened at the same time.",
        "They are simultaneous.",
    ],
    "VAGUE": [
        "Vague (could be before or after)",
        "vague (before or after)",
        "Their order is unclear.",
        "Vague",
        "The order cannot be determined.",
        "Answer: vague (it could be before or after)",
    ],
    None: [
        "before (or after)",
        "Answer: after. Wait, no.",
        "They do not happen at the same time.",
        "They might happen at the same time.",
        "The answer is after. Wait, no: before or includes.",
        "Answer: before (or maybe after)",
        "The bombs went off at the same time as the parade.",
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
        "The answer is event_2. Wait, no: event_1.",
        "event_1 (not event_2)",
        "Event 1 (it causes event_2)",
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


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        ("Answer: before\nConfidence: 80%", 0.8),
        ("**Confidence:** 0.75", 0.75),
        ('{"answer": "before", "confidence": 65}', 0.65),
        ("Before. Confidence: 7/10", 0.7),
        ("Confidence: 20%. No, I am 90% sure.", 0.9),
        ("Confidence: 1%", 0.01),
        ("Confidence: high", None),
        ("Confidence: 120%", None),
        ("Prices rose 5% before.", None),
    ],
)
def test_a_stated_confidence(reply, confidence):
    assert stated_confidence(reply) == confidence
