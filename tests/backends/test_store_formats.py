import sqlite3
from contextlib import closing
from pathlib import Path

from llm_etre.backends import Access, ModelSettings, Request, open_backend
from llm_etre.backends.estimates import CostEstimator
from llm_etre.backends.store import Store

HELLO = (("user", "hello"),)
REQUESTS = [
    Request(HELLO, max_tokens=64, logprobs=True),
    Request(HELLO, (), 256, 0.7, 5, 1),
    Request(HELLO, max_tokens=9),
]
# As version 0.1.0 keyed these requests.
KEYS = [
    "9909d2648e5be10f965545684f2d152b",
    "3767e084f1ffb2be85eef1f17f868245",
    "0ee7854838292652cf14032d10617394",
]
REPLIES = [
    '{"text": "before", "tokens": [["before", {"before": -0.1}]], "prompt_tokens": 100, "seconds": 0.5, '
    '"cost": null, "note": "ran at the server\'s own temperature"}',
    '{"text": "", "prompt_tokens": 100, "cost": 0.25}',
    '{"status": "truncated", "text": "", "problem": "the reply reached its token limit"}',
]


def test_format_1_opens_whole_and_none_of_its_replies_is_asked_again():
    Path("store").mkdir()
    with closing(sqlite3.connect("store/replies.sqlite")) as db, db:
        db.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT, reply TEXT)")
        db.executemany("INSERT INTO replies VALUES (?, 'openai:m', ?)", zip(KEYS, REPLIES, strict=True))
        db.execute("PRAGMA user_version = 1")
    settings = ModelSettings(
        model="openai:m", base_url="http://localhost:1/v1", price={"input": 10, "output": 0}
    )
    estimator = CostEstimator(open_backend(settings, Access()), Store(), set())  # it makes no call
    first, empty, cut = estimator.ask(REQUESTS)
    assert estimator.estimate.requests == 0
    assert (first.text, first.default_temperature, first.served_model, first.cost) == (
        "before",
        True,
        "",
        0.001,
    )
    assert (first.tokens, empty.text, empty.cost, cut.status) == (
        [["before", {"before": -0.1}]],
        "",
        0.25,
        "truncated",
    )
