import json
import math
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows, write
from mock_server import completion, error, prompt_of

from llm_etre import Corpus, Document, Event, InputError, Pair, PromptPredictor, load_corpus, load_scheme
from llm_etre.prompting.calibration import read_calibrations
from llm_etre.prompting.conversations import samples_to_settle
from llm_etre.prompting.parsing import parse_choice

CORPUS = load_corpus(DEMO_PAIRS)
ALLEN = {
    (1, 2): "BEFORE", (1, 3): "MEETS", (1, 4): "OVERLAPS", (1, 6): "FINISHED_BY", (1, 7): "CONTAINS",
    (3, 4): "STARTS", (3, 6): "EQUAL", (3, 7): "STARTED_BY", (4, 5): "DURING", (4, 6): "FINISHES",
    (4, 7): "OVERLAPPED_BY", (6, 7): "MET_BY", (7, 8): "AFTER",
}  # fmt: skip


def spanned(start, end):
    """A pair whose events are named after their intervals. The second is always 3 to 6."""
    return Pair.from_marked(f"It <e1>t{start}to{end}</e1> and <e2>u3to6</e2>.")


def with_logprobs(**probabilities):
    options = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.items()]
    best = max(options, key=lambda option: option["logprob"])
    reply = completion(best["token"])
    reply["choices"][0]["logprobs"] = {"content": [best | {"top_logprobs": options}]}
    return reply


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("strategy", ["both-orders", "cues", "unified", "table-1"])
def test_swapping_the_events_mirrors_every_prediction(tiny, strategy, calibrated):
    predictor = PromptPredictor(f"hf:{tiny('t5')}", strategy, both_orders=True)
    if calibrated:
        predictor.calibrate(CORPUS)
    mirrors, swapped = CORPUS.scheme.mirrors, predictor.predict(pair.swapped() for pair in CORPUS.pairs)
    for one, other in zip(predictor.predict(CORPUS.pairs), swapped, strict=True):
        assert (other.label, other.status) == (mirrors[one.label], one.status)
        assert other.probabilities == pytest.approx({mirrors[k]: p for k, p in one.probabilities.items()})
        assert sum(one.probabilities.values()) == pytest.approx(1)


def test_sampled_votes_mirror_too_and_stand_in_for_logprobs(server):
    server.script = lambda body: completion(
        *random.Random(body["seed"]).choices(["Before.", "After.", "Hm."], k=body.get("n", 1))
    )
    predictor = PromptPredictor("openai:m", "both-orders", base_url=server.url, samples=5)
    swapped = predictor.predict(pair.swapped() for pair in CORPUS.pairs)
    for one, other in zip(predictor.predict(CORPUS.pairs), swapped, strict=True):
        assert other.label == CORPUS.scheme.mirrors[one.label]
        assert one.probabilities["BEFORE"] == one.votes.count("BEFORE") / sum(map(bool, one.votes))


def test_both_orders_cancel_a_bias_toward_one_answer(ask, cli, server):
    server.script = lambda body: with_logprobs(
        **(
            {"before": 0.6, "after": 0.4}
            if '"packed" happen' in prompt_of(body)
            else {"before": 0.9, "after": 0.1}
        )
    )
    ask(SENTENCE, "-s", "both-orders", "-o", "p.csv")
    [row] = read_rows("p.csv")
    assert (row["label"], row["ss"], row["ee"], row["es"]) == ("AFTER", "after", "after", "")
    assert (float(row["confidence"]), row["p_INCLUDES"]) == (pytest.approx(6 / 7, abs=1e-4), "0.0")
    write("gold.csv", f'id,text,label\ntext,"{SENTENCE}",after\n')
    assert (
        json.loads(cli("score", "p.csv", "--scheme", "matres", "--gold", "gold.csv", "--json").out)["f1"]
        == 100
    )


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (("Before", "After"), ("BEFORE", "ok")),
        (('"left" happened after "packed".', "Who knows?"), ("BEFORE", "ok")),
        (("Before", "Before"), ("VAGUE", "contradictory")),
        (("Hm", "Hm"), ("VAGUE", "unparsed")),
        (("Before", completion("", finish="length")), ("", "truncated")),
    ],
)
def test_both_orders_without_logprobs(ask, server, replies, expected):
    server.script = lambda body: replies['"left" happen' in prompt_of(body)]
    [row] = ask(SENTENCE, "-s", "both-orders").rows
    assert (row["label"], row["status"], row["confidence"]) == (*expected, "")


def test_events_with_the_same_word_get_different_names(server):
    predictor, rng = PromptPredictor("openai:m", "both-orders", base_url=server.url), random.Random(0)

    def names(text):
        variables = predictor.renderer.variables(Pair.from_marked(text))
        return variables["name1"], variables["name2"]

    assert names("Al <e1>said</e1> yes. Bo <e2>said</e2> no.") == ('"Al said yes"', '"Bo said no"')
    assert names("He <e2>ran</e2>. He <e1>ran</e1>.") == ('"ran" (mention 2)', '"ran" (mention 1)')
    for _ in range(300):
        words = rng.choices(["ran", "Ran", "he", "ran.", "outran"], k=6)
        for number, place in enumerate(rng.sample(range(6), 2), 1):
            words[place] = f"<e{number}>ran</e{number}>"
        assert len(set(names(" ".join(words)))) == 2


@pytest.mark.parametrize("both_orders", [False, True])
def test_table_1_gives_all_of_allens_relations_and_unknown(server, both_orders):
    def answer(body):
        one, a, order, other, b = re.search(
            r'the (\w+) of "(\w+)" be (\w+) than the (\w+) of "(\w+)"', prompt_of(body)
        ).groups()
        t1, t2 = (int(name[1:].split("to")[point == "end"]) for name, point in ((a, one), (b, other)))
        return "Yes, it could." if not t1 * t2 or (t1 < t2 if order == "earlier" else t1 > t2) else "No."

    server.script = answer
    predictor = PromptPredictor(
        "openai:m", "table-1", scheme="allen", base_url=server.url, both_orders=both_orders
    )
    predictions = predictor.predict([*(spanned(*interval) for interval in ALLEN), spanned(0, 0)])
    assert [(p.label, p.status) for p in predictions] == [
        (label, "ok") for label in [*ALLEN.values(), "VAGUE"]
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**Yes.**", "yes"),
        ("No, it did not happen before.", "no"),
        ("Yes, it could.", "yes"),
        ("True", "yes"),
        ("The answer is yes. Wait, no.", "no"),
        ("Answer: no. Wait, actually yes.", "yes"),
        ("It came later, so the answer is no.", "no"),
        ('{"answer": "yes"}', "yes"),
        ("<think>no</think>Yes", "yes"),
        ("There is no way to tell.", None),
        ("It is not true.", None),
        ("Yes or no?", None),
    ],
)
def test_yes_and_no_are_read(reply, expected):
    assert parse_choice(reply, ("yes", "no")) == expected


def test_a_scheme_that_needs_other_points_gets_a_strategy_that_can_answer(ask, cli, server):
    assert "table-1" in ask(SENTENCE, "-s", "cues", "--scheme", "allen", code=2).err
    assert PromptPredictor("openai:m", scheme="allen", base_url=server.url).name == "classification"


def ship_answer(body):
    """Leans toward `after`, and knows nothing about every third ship."""
    ship, is_docked = int(re.search(r"Ship (\d+)", prompt_of(body))[1]), '"docked" happen' in prompt_of(body)
    p = 0.3 if ship % 3 == 0 else 0.1 if is_docked == (ship % 3 == 1) else 0.4
    return with_logprobs(before=p + ship / 1e4 * is_docked, after=1 - p)


def test_a_calibration_is_fitted_saved_and_applied_only_where_it_matches(ask, cli, server):
    server.script = ship_answer
    rows = (f"Ship {i} <e1>docked</e1> and <e2>sailed</e2>.,{'vab'[i % 3]}\n" for i in range(1, 121))
    write("dev.csv", "text,label\n" + "".join(next(rows) for _ in range(60)))
    write("new.csv", "text,label\n" + "".join(rows))
    model = ("-m", "openai:mock", "--base-url", server.url, "-s", "both-orders")
    for _ in range(2):
        cli("calibrate", "dev.csv", *model, "-o", "cal.json")
    assert len(read_calibrations(Path("cal.json"))) == 1
    plain, calibrated = (
        cli("predict", "new.csv", *model, *more) for more in ([], ["--calibration", "cal.json"])
    )
    assert calibrated.column("label") == calibrated.column("gold") != plain.column("label")
    assert {*plain.column("labelled_data"), *calibrated.column("labelled_data")} == {
        "none",
        "calibrated on dev.csv",
    }
    assert "optimistic" in cli("predict", "dev.csv", *model, "--calibration", "cal.json").err

    write("mine/both-orders.jinja", "{{ text }} {{ name1 }}?")
    changes = {
        "model": ["-m", "openai:other"],
        "templates": ["--prompts", "mine"],
        "scheme": ["--scheme", "matres"],
    }
    for part, change in changes.items():
        assert (
            f"its {part};"
            in cli("predict", SENTENCE, *model, "--calibration", "cal.json", *change, code=2).err
        )
    assert "holds no calibrations" in cli("calibrate", "dev.csv", *model, "-o", "new.csv", code=2).err


def test_nothing_is_calibrated_on_a_test_set(cli, corpora, server):
    cli("data", "export", "tbdense:test", "-o", "copy.csv")
    for source in ("tbdense:test", "copy.csv"):
        result = cli("calibrate", source, "-m", "openai:m", "--base-url", server.url, "-o", "c.json", code=2)
        assert "test set" in result.err
    assert not server.bodies


@pytest.mark.parametrize("scheme", ["tbdense", "matres"])
@pytest.mark.parametrize("model", ["hf:flan-t5-base", "hf:google/flan-t5-large"])
def test_the_presets_carry_calibrations_for_the_default_strategy(model, scheme):
    assert PromptPredictor(model, scheme=scheme, method="score").calibration.fitted_on.startswith(
        f"{scheme}:dev"
    )
    assert PromptPredictor(model, scheme=scheme, method="score", context=2).calibration is None


def test_cues_are_asked_once_an_event_and_only_with_a_calibration(server):
    text = " ".join(f"w{i}" for i in range(8))
    events = tuple(Event.at(f"e{i}", text, 3 * i, 3 * i + 2) for i in range(8))
    pairs = [Pair(Document("d", text, events), a, b) for a in events for b in events if a.start < b.start]
    predictor = PromptPredictor("openai:m", "cues", base_url=server.url)
    predictor.predict(pairs)
    assert len(server.bodies) == 2 * 28
    predictor.calibrate(Corpus("mine", load_scheme("tbdense"), pairs, ["BEFORE"] * 28))
    cues = len(predictor.strategy.cues)
    assert len(server.bodies) == sum(p.usage.requests for p in predictor.predict(pairs)) == 2 * 28 + cues * 8


def test_examples_are_balanced_seeded_and_shared(ask, server):
    server.script = lambda body: completion("before", usage={"prompt_tokens": 1000})

    def shown(*options):
        server.bodies.clear()
        ask(numbered_pairs(3), "-s", "classification", "--examples", DEMO_PAIRS, "--no-store", *options)
        [prefix] = {json.dumps(body["messages"][:-1]) for body in server.bodies}
        return json.loads(prefix)

    assert sorted(m["content"] for m in shown("--shots", 12)[1::2]) == sorted(
        [*CORPUS.scheme.words.values()] * 2
    )
    assert shown() == shown() != shown("--seed", 1)
    assert "need examples" in ask(SENTENCE, "--shots", 2, code=2).err
    assert "--allow-leak" in ask(DEMO_PAIRS, "--examples", DEMO_PAIRS, code=2).err


@pytest.mark.parametrize("strategy", ["unified", "both-orders", "cues", "table-1"])
def test_examples_answer_point_questions_rightly(server, strategy):
    intervals = {
        "before": (1, 2),
        "after": (7, 8),
        "includes": (1, 7),
        "is included": (4, 5),
        "simultaneous": (3, 6),
    }
    rows = (f"{i} {spanned(*span).marked()},{label}\n" for label, span in intervals.items() for i in range(8))
    write("examples.csv", "text,label\n" + "".join(rows))
    predictor = PromptPredictor("openai:m", strategy, base_url=server.url, examples="examples.csv", shots=16)
    messages = predictor.predict([Pair.from_marked(SENTENCE)])[0].exchanges[0].messages
    for (_, question), (_, answer) in zip(messages[:-1:2], messages[1::2], strict=True):
        times = [int(time) for time in re.search(r"t(\d)to(\d)", question).groups()]
        last = question.splitlines()[-1]
        t1, t2 = (
            times[bool(re.search(r"ends|end of .t", last))],
            (3, 6)[bool(re.search(r"ends|end of .u", last))],
        )
        assert (answer in ("event_1", "before", "yes")) == (t1 > t2 if "later" in last else t1 < t2), question


def test_no_dev_or_test_document_becomes_an_example(corpora, server):
    def documents(source, scheme, shots):
        predictor = PromptPredictor(
            "openai:m", "classification", base_url=server.url, scheme=scheme, examples=source, shots=shots
        )
        return {pair.document.id for pair in predictor.recording([]).examples}

    held = {pair.document.id for split in ("dev", "test") for pair in load_corpus(f"tbdense:{split}").pairs}
    assert not documents("matres:train", "matres", 400) & held
    with pytest.raises(InputError, match="would leak"):
        documents("tbdense:dev", "tbdense", 2)


def story(count, seed=0):
    """Events that are named after their intervals, three a sentence, and their nearby pairs."""
    rng = random.Random(seed)
    words = [f"t{(start := rng.randrange(6))}to{start + rng.randrange(1, 4)}" for _ in range(count)]
    text = " ".join(f"Then {' and '.join(words[i : i + 3])} took place." for i in range(0, count, 3))
    events = tuple(Event.at(f"e{i}", text, *m.span()) for i, m in enumerate(re.finditer(r"t\dto\d", text)))
    document = Document("story", text, events)
    return [
        Pair(document, events[i], events[j])
        for i in range(count)
        for j in range(i + 1, count)
        if j // 3 - i // 3 < 2
    ]


def known_intervals(body):
    marked = re.findall(r"<(e\d+)>.(\d)to(\d)<", prompt_of(body))
    return {name: {"start": int(start), "end": int(end)} for name, start, end in marked}


def passage_reply(text, finish="stop"):
    """With a token count that fits the prompt, or the server would seem to have cut it."""
    return completion(text, finish=finish, usage={"prompt_tokens": 400})


def tbdense_label(pair):
    (s, e), (t, f) = (map(int, event.text[1:].split("to")) for event in (pair.first, pair.second))
    cases = {"SIMULTANEOUS": (s, e) == (t, f), "BEFORE": e <= t, "AFTER": f <= s}
    cases |= {"INCLUDES": s <= t and f <= e, "IS_INCLUDED": t <= s and e <= f, "VAGUE": True}
    return next(label for label, holds in cases.items() if holds)


@pytest.mark.parametrize(
    "style",
    [
        json.dumps,
        lambda found: f"Sure:\n```json\n{json.dumps(found, indent=1, sort_keys=True)}```",
        lambda found: "\n".join(f"- **{k}**: {v['start']}-{v['end']}" for k, v in found.items()),
    ],
)
def test_a_passage_gives_every_pair_from_known_intervals(server, style):
    server.script = lambda body: passage_reply(style(known_intervals(body)))
    pairs = story(60)
    pairs += [pair.swapped() for pair in pairs[:9]] + [
        Pair(pairs[0].document, pairs[0].first, pairs[-1].second)
    ]
    predictions = PromptPredictor("openai:m", "passage", base_url=server.url).predict(pairs)
    assert [p.label for p in predictions] == list(map(tbdense_label, pairs))
    assert sum(p.usage.requests for p in predictions) == len(server.bodies) <= 7
    for body in server.bodies:
        assert body["response_format"]["json_schema"]["schema"]["required"] == list(known_intervals(body))


def test_a_passage_run_is_decoded_anew_by_all_four_points(ask, cli, server):
    server.script = lambda body: passage_reply(json.dumps(known_intervals(body)))
    write("gold.csv", f"text,label\n{spanned(1, 4).marked()},vague\n{spanned(3, 6).marked()},simultaneous")
    ask(
        write("t.csv", f"text\n{spanned(1, 4).marked()}\n{spanned(3, 6).marked()}"),
        "-s",
        "passage",
        "--scheme",
        "allen",
        "-o",
        "p.csv",
    )
    assert (
        json.loads(cli("score", "p.csv", "--scheme", "tbdense", "--gold", "gold.csv", "--json").out)[
            "accuracy"
        ]
        == 100
    )


@pytest.mark.parametrize(
    ("spoil", "finish", "expected"),
    [
        (lambda text: text[: text.index(', "e6"')] + "}", "stop", (None, "unparsed")),
        (lambda text: text[: text.index(', "e6"')] + ', "e6": null}', "stop", ("VAGUE", "ok")),
        (
            lambda text: text[: text.index(', "e6"')] + ', "e6": {"start": 3, "end": 1}}',
            "stop",
            (None, "unparsed"),
        ),
        (lambda text: text[:-2], "length", (None, "truncated")),
    ],
)
def test_a_missing_event_affects_only_its_own_pairs(server, spoil, finish, expected):
    server.script = lambda body: passage_reply(spoil(json.dumps(known_intervals(body))), finish=finish)
    for p in PromptPredictor("openai:m", "passage", base_url=server.url).predict(story(6)):
        assert (p.label, p.status) == (
            expected if p.pair.second.id == "e5" else (tbdense_label(p.pair), "ok")
        )


@pytest.mark.parametrize(
    ("second", "label"),
    [
        ('{"start": "30..40", "end": "35..50"}', "BEFORE"),
        ('{"start": [30, 40], "end": [35, 50]}', "BEFORE"),
        ('{"start": "30-40", "end": 50}', "BEFORE"),
        ('{"start": "-5..-3", "end": "-2..5"}', "AFTER"),
        ('{"start": "5..30", "end": "5..30"}', "VAGUE"),
        ('{"start": "0..5", "end": "25..90"}', "IS_INCLUDED"),
        ('{"start": 15, "end": 15}', "INCLUDES"),
        ('{"start": 30, "end": "?"}', "VAGUE"),
        ("30..40 to 50", "BEFORE"),
    ],
)
def test_a_passage_reads_ranges_and_moments(server, second, label):
    server.script = lambda body: passage_reply(f'{{"e1": {{"start": 10, "end": 20}}, "e2": {second}}}')
    [prediction] = PromptPredictor("openai:m", "passage", base_url=server.url).predict([spanned(1, 2)])
    assert (prediction.label, prediction.status) == (label, "ok")


def test_a_passage_shows_the_date_and_on_request_the_whole_document(server):
    pair = story(30)[0]
    dated = replace(pair, document=replace(pair.document, date="1998-02-13"))

    def shown(strategy, *pairs):
        prompts = PromptPredictor("openai:m", strategy, base_url=server.url).render(pairs)
        return [prompt.messages[0][1] for prompt in prompts]

    assert ["written on 1998-02-13" in text for text in shown("passage", pair, dated)] == [False, True]
    assert [shown(name, pair)[0].count("took place") for name in ("passage", "passage-document")] == [1, 10]


def test_a_server_without_structured_output_still_answers(server):
    refusal = "response_format is not supported"
    server.script = lambda body: (
        error(400, refusal) if "response_format" in body else passage_reply(json.dumps(known_intervals(body)))
    )
    [prediction] = PromptPredictor("openai:m", "passage", base_url=server.url).predict([spanned(1, 2)])
    assert prediction.label == "BEFORE"


def test_passages_take_a_twentieth_of_the_requests_and_a_fifth_of_the_tokens(corpora, server):
    pairs = load_corpus("tbdense:test").pairs
    passage, unified = (
        PromptPredictor("openai:m", s, base_url=server.url).estimate(pairs) for s in ("passage", "unified")
    )
    assert passage.requests * 20 < unified.requests
    assert (passage.prompt_tokens + passage.max_completion_tokens) * 5 < unified.prompt_tokens


def test_a_vote_is_settled_exactly_when_no_remaining_sample_can_change_it():
    rng = random.Random(0)
    for _ in range(500):
        samples = rng.randrange(1, 9)
        votes = rng.choices(["A", "A", "B", "C", None], k=rng.randrange(samples))
        first, second = sorted(map(votes.count, "ABC"))[:0:-1]
        leader, wanted = max("ABC", key=votes.count), samples_to_settle(votes, samples)
        assert (wanted == len(votes)) == (first - second > samples - len(votes))
        assert samples_to_settle(votes + [leader] * (wanted - len(votes)), samples) == wanted


@pytest.mark.parametrize("strategy", ["cot", "unified"])
def test_early_stopping_gives_the_full_votes_labels(cli, server, strategy):
    def answer(body):
        words = (
            ["before", "before", "after", "hm"] if strategy == "cot" else ["event_1", "event_1", "event_2"]
        )
        return random.Random(body["seed"]).choice(words)

    server.script = answer
    write(
        "experiment.toml",
        f'input = "{numbered_pairs(30)}"\nstrategy = "{strategy}"\nsamples = 7\n'
        "grid.early_stop = [true, false]\n"
        f'models.m = {{model = "openai:m", base_url = "{server.url}", omit = ["n"]}}',
    )
    cli("run", "experiment.toml", "--only", "early_stop=True", "--no-store")
    asked = len(server.bodies) // (1 if strategy == "cot" else 4)
    cli("run", "experiment.toml", "--only", "early_stop=False", "--no-store")
    early, full = (read_rows(f"m.{strategy}.early_stop-{value}.csv") for value in (True, False))
    assert [row["label"] for row in early] == [row["label"] for row in full]
    cli("report", ".")
    saved = {row["run"]: row["samples_saved"] for row in read_rows("report/leaderboard.csv")}
    assert int(saved[f"m.{strategy}.early_stop-True"]) == 30 * 7 - asked > 10


def test_variants_with_examples_and_a_calibration_run_and_replay(cli, tiny):
    model = f"hf:{tiny('gpt2')}"
    cli("calibrate", DEMO_PAIRS, "-m", model, "-s", "both-orders", "-o", "lab/cal.json")
    write("lab/examples.csv", DEMO_PAIRS.read_text())
    write(
        "lab/experiment.toml",
        f'input = "../{numbered_pairs(9)}"\nmodels.m = {{model = "{model}", sample = 4}}\n[variants]\n'
        'fitted = {strategy = "both-orders", calibration = "cal.json"}\n'
        'shown = {strategy = "both-orders", examples = "examples.csv", shots = 2}',
    )
    cli("run", "lab/experiment.toml")
    rows = read_rows("lab/summary.csv")
    assert [(row["variant"], row["pairs"], row["labelled_data"]) for row in rows[:2]] == [
        ("fitted", "4", "calibrated on pairs.csv"),
        ("shown", "4", "2 examples of examples.csv"),
    ]
    cli("bundle", "lab/experiment.toml", "-o", "run.zip")
    cli("replay", "run.zip", "-o", "again")
    assert read_rows("again/summary.csv") == rows
