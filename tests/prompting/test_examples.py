import json
import random
from itertools import combinations
from pathlib import Path

import pandas
import pytest
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows, write
from mock_server import completion, prompt_of

from llm_etre import Corpus, Document, Event, InputError, Pair, PromptPredictor, export_chats, load_corpus

CORPUS = load_corpus(DEMO_PAIRS)
TABLE = """text,label,Rationale
He <e1>said</e1> that it had <e2>rained</e2>.,after,The rain is in the past perfect.
She <e1>slept</e1> while it <e2>snowed</e2>.,simultaneous,
They <e1>said</e1> it will <e2>close</e2>.,before,The closing is still to come.
We <e1>ate</e1> and then <e2>paid</e2>.,before,One pays afterwards.
"""


@pytest.fixture
def shown(server):
    """The examples before a pair, as (prompt, reply)."""

    def show(strategy="classification", text=SENTENCE, **settings):
        predictor = PromptPredictor("openai:m", strategy, base_url=server.url, **settings)
        texts = [text for _, text in next(predictor.render([Pair.from_marked(text)])).messages]
        return list(zip(texts[:-1:2], texts[1::2], strict=True))

    return show


def test_examples_may_be_a_file_a_corpus_or_a_frame(shown):
    assert shown(examples=DEMO_PAIRS) == shown(examples=CORPUS) == shown(examples=pandas.read_csv(DEMO_PAIRS))
    with pytest.raises(InputError, match="no labels in the scheme matres"):
        shown(examples=CORPUS, scheme="matres")
    assert len(shown("unified", examples=CORPUS, scheme="matres")) == 6


def test_the_seed_draws_the_labels_too(shown):
    def labels(**settings):
        return frozenset(reply for _, reply in shown(examples=CORPUS, shots=2, **settings))

    drawn = [labels(seed=seed) for seed in range(20)]
    assert {len(each) for each in drawn} == {2}
    assert frozenset().union(*drawn) == set(CORPUS.scheme.words.values())
    assert drawn[0] == labels(seed=7, selection="scheme") == {"before", "after"}


def test_fixed_examples_keep_their_order_and_show_their_rationales(shown, caplog):
    table = write("t.csv", TABLE)
    assert [reply for _, reply in shown(examples=table, selection="fixed")] == [
        "after",
        "simultaneous",
        "before",
        "before",
    ]
    assert [reply for _, reply in shown("cot-rationales", examples=table, selection="fixed", shots=2)] == [
        "The rain is in the past perfect.\nAnswer: after",
        'event_1 ("slept") starts at the same time as event_2 ("snowed") starts.\n'
        'event_1 ("slept") ends at the same time as event_2 ("snowed") ends.\nAnswer: simultaneous',
    ]
    assert len(shown("both-orders", examples=table, selection="fixed")) == 3
    assert "left out of the examples: 1 pair of t.csv" in caplog.text


def test_the_most_similar_example_stands_last_and_is_never_from_the_pairs_own_text(shown):
    settings = {"examples": write("t.csv", TABLE), "selection": "similar", "shots": 2}
    past, future = (
        [reply for _, reply in shown(text=f"Al <e1>said</e1> the ship {words}.", **settings)]
        for words in ("had <e2>sailed</e2>", "will <e2>sail</e2>")
    )
    assert (past, future) == (["before", "after"], ["after", "before"])
    backwards = shown(text="Al <e2>said</e2> the ship had <e1>sailed</e1>.", **settings)
    assert [reply for _, reply in backwards] == ["after", "before"]
    assert "He ***said that it had ###rained." in backwards[-1][0]
    own = shown(text="We <e1>ate</e1> and then <e2>paid</e2>.", **settings | {"shots": 4})
    assert len(own) == 3
    assert not any("paid" in prompt for prompt, _ in own)


def test_retrieval_runs_mirrors_and_replays_on_a_real_model(cli, tiny):
    model, table = f"hf:{tiny('t5')}", write("t.csv", TABLE)
    predictor = PromptPredictor(model, "entailment", examples=table, selection="similar", shots=1)
    pairs = CORPUS.pairs[:6]
    for one, other in zip(*map(predictor.predict, (pairs, [p.swapped() for p in pairs])), strict=True):
        assert one.probabilities["BEFORE"] == pytest.approx(other.probabilities["AFTER"])
    write(
        "experiment.toml",
        f'input = "{numbered_pairs(3)}"\nmodels.m.model = "{model}"\nstrategy = "classification"\n'
        'examples = "t.csv"\nshots = 2\nseed = 1\ngrid.selection = ["similar", "balanced", "fixed"]',
    )
    cli("run", "experiment.toml")
    assert read_rows("summary.csv")[0]["labelled_data"] == "2 retrieved examples of t.csv"
    cli("bundle", "experiment.toml", "-o", "run.zip")
    cli("replay", "run.zip", "-o", "again")
    assert read_rows("again/summary.csv") == read_rows("summary.csv")


def intervals_corpus(seed):
    """Every pair of eight events with known intervals, with its TB-Dense label."""
    rng, text = random.Random(seed), " ".join(f"w{i}" for i in range(8))
    events = tuple(Event.at(f"e{i}", text, 3 * i, 3 * i + 2) for i in range(8))
    times = {event: sorted(rng.sample(range(7), 2)) for event in events}
    pairs = [Pair(Document("d", text, events), a, b) for a, b in combinations(events, 2)]

    def label(pair):
        (s, e), (t, f) = times[pair.first], times[pair.second]
        cases = {"SIMULTANEOUS": (s, e) == (t, f), "BEFORE": e < t, "AFTER": f < s}
        cases |= {"INCLUDES": s < t and f < e, "IS_INCLUDED": t < s and e < f, "VAGUE": True}
        return next(label for label, holds in cases.items() if holds)

    return Corpus("known", CORPUS.scheme, pairs, list(map(label, pairs)))


@pytest.mark.parametrize(
    ("strategy", "labels"),
    [
        ("classification", CORPUS.scheme.labels),
        ("cot-rationales", CORPUS.scheme.labels),
        ("unified", ["BEFORE", "AFTER"]),
        ("cues", ["BEFORE", "AFTER"]),
        ("table-1", ["SIMULTANEOUS"]),
        ("passage", CORPUS.scheme.labels[:-1]),
    ],
)
def test_a_model_that_learnt_the_exported_chats_gives_the_gold_labels(server, strategy, labels):
    replies, checked = {}, 0
    server.script = lambda body: completion(replies.get(prompt_of(body), "hm"), usage={"prompt_tokens": 400})
    for seed in range(8 if strategy == "passage" else 2):
        corpus = intervals_corpus(seed)
        count = export_chats(corpus, "chats.jsonl", strategy, overwrite=True)
        chats = [json.loads(line)["messages"] for line in Path("chats.jsonl").read_text().splitlines()]
        assert (len(chats), {tuple(m["role"] for m in chat) for chat in chats}) == (
            count,
            {("user", "assistant")},
        )
        replies = {question["content"]: reply["content"] for question, reply in chats}
        predictor = PromptPredictor("openai:m", strategy, base_url=server.url, store=False)
        for prediction, gold in zip(predictor.predict(corpus.pairs), corpus.labels, strict=True):
            if gold in labels:
                assert prediction.label == gold
                checked += 1
    assert checked


def test_the_chats_command_replaces_nothing_unasked(cli):
    table = write("t.csv", TABLE)
    assert len(cli("prompts", "chats", table).out.splitlines()) == 4
    write("mine.jsonl", "mine")
    assert "--overwrite" in cli("prompts", "chats", table, "-o", "mine.jsonl", code=2).err
    assert "also an input" in cli("prompts", "chats", table, "-o", table, "--overwrite", code=2).err
    assert (Path("mine.jsonl").read_text(), table.read_text()) == ("mine", TABLE)
    assert "no labels" in cli("prompts", "chats", SENTENCE, code=2).err


def test_an_earlier_turn_is_exported_with_the_rationale_as_its_reply(cli):
    write("mine/strategies.toml", '[two]\nextend = "classification"\nearlier_turns = ["why.jinja"]')
    write("mine/why.jinja", "Why? {{ text }}")
    command = ("prompts", "chats", "t.csv", "-s", "two", "--prompts", "mine")
    write("t.csv", TABLE)
    assert "`rationale` column" in cli(*command, code=2).err
    write("t.csv", "\n".join(TABLE.splitlines()[:2]))
    messages = json.loads(cli(*command).out)["messages"]
    assert [m["content"] for m in messages[1::2]] == ["The rain is in the past perfect.", "after"]


def test_no_dev_or_test_document_is_exported_unasked(cli, corpora):
    assert "--allow-leak" in cli("prompts", "chats", "tbdense:dev", code=2).err
    out = cli("prompts", "chats", "tbdense:dev", "--allow-leak").out
    assert len(out.splitlines()) == len(load_corpus("tbdense:dev"))
