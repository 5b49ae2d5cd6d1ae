import math
from collections import Counter
from inspect import signature
from itertools import product

import pytest
from conftest import SENTENCE, numbered_pairs, write
from mock_server import completion, prompt_of

from llm_etre import InputError, Pair, PromptPredictor, RunStopped, load_corpus
from llm_etre.backends import ModelSettings
from llm_etre.prompting.predictor import PromptSettings

QUESTIONS = ["starts first", "starts later", "ends first", "ends later"]
PAPER = [
    "classification",
    "before-first",
    "before-last",
    "no-direction",
    "cot",
    "cot-self-consistency",
    "unified",
]


def test_all_81_answer_combinations_through_tables_7_and_8(server):
    table_7 = {"12": "<", "1-": "<", "-2": "<", "21": ">", "-1": ">", "2-": ">"}
    table_8 = {"<<": "BEFORE", ">>": "AFTER", "<>": "INCLUDES", "><": "IS_INCLUDED"}
    cases = ["".join(case) for case in product("12-", repeat=4)]

    def answer(body):
        case = prompt_of(body).split("Case ")[1]
        question = next(i for i, words in enumerate(QUESTIONS) if words in prompt_of(body))
        return "Hard to say." if case[question] == "-" else f"event_{case[question]}"

    server.script = answer
    pairs = [Pair.from_marked(f"Case {case} <e1>rose</e1> and <e2>fell</e2>.") for case in cases]
    predictions = PromptPredictor("openai:m", "unified", base_url=server.url).predict(pairs)
    expected = [table_8.get(table_7.get(c[:2], "?") + table_7.get(c[2:], "?"), "VAGUE") for c in cases]
    assert [p.label for p in predictions] == expected
    assert Counter(p.status for p in predictions) == {"ok": 36, "contradictory": 28, "unparsed": 17}


def test_matres_asks_only_about_starts(ask, server):
    server.script = lambda body: "event_2" if "first" in prompt_of(body) else "event_1"
    assert ask(SENTENCE, "--scheme", "matres").column("label") == ["AFTER"]
    assert len(server.bodies) == 2


def test_the_papers_strategies_are_listed_and_rendered(cli):
    assert [line.split()[0] for line in cli("prompts", "list").out.splitlines()[1:8]] == PAPER
    assert cli("prompts", "show", "before-last").out == (
        "[user]\nRead the text. In it, ### marks event_1 and *** marks event_2.\n\n"
        'Text: She ###packed, then ***left.\n\nevent_1 is "packed" and event_2 is "left".\n'
        'What is the temporal relation from event_1 to event_2, read as "event_1 RELATION event_2"?\n'
        "Answer with one of: vague, simultaneous, is included, includes, after, before.\n\n"
    )


def test_shuffles_follow_the_pair_and_the_seed_not_the_position(server):
    pairs = [Pair.from_marked(f"Ship {i} <e1>rose</e1> and <e2>fell</e2>.") for i in range(12)]

    def orders(pairs, seed):
        predictor = PromptPredictor("openai:m", "classification", base_url=server.url, seed=seed)
        return [p.exchanges[0].messages[0][1].split("one of")[1] for p in predictor.predict(pairs)]

    assert orders(pairs, 0) == orders(pairs[::-1], 0)[::-1] != orders(pairs, 1)
    assert len(set(orders(pairs, 0))) > 6


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["after", "before", "after", "vague"], ("AFTER", "ok", "0.5")),
        (["after", "before", "before", "after"], ("VAGUE", "tie", "0.0")),
        (["hm", "hm", "hm", "before"], ("BEFORE", "ok", "1.0")),
        (["hm"] * 4, ("", "unparsed", "")),
    ],
)
def test_votes(ask, server, replies, expected):
    server.script = lambda body: completion(*replies)
    [row] = ask(SENTENCE, "-s", "cot", "--samples", 4, "--temperature", 0.9).rows
    assert (row["label"], row["status"], row["confidence"]) == expected
    assert [(body["n"], body["temperature"]) for body in server.bodies] == [(4, 0.9)]


def test_votes_weighted_by_stated_confidence(server):
    replies = ["Answer: after\nConfidence: 95%", "before (confidence: 30%)", "Before, 40% sure", "hm"]
    server.script = lambda body: completion(*replies)

    def predict(**settings):
        predictor = PromptPredictor(
            "openai:m", "cot-confidence", base_url=server.url, samples=4, store=False, **settings
        )
        return predictor.predict([Pair.from_marked(SENTENCE)])[0]

    weighted = predict()
    assert (weighted.label, weighted.confidence) == ("AFTER", pytest.approx(0.95 / 1.65))
    assert predict(vote="majority").label == "BEFORE"
    replies = ["after", "before", "before", "hm"]
    assert (predict().label, "not weighted" in predict().note) == ("BEFORE", True)


def test_votes_weighted_by_logprobs(server):
    def answer(body):
        assert body["logprobs"]
        reply = completion("after", "before", "before")
        for choice, p in zip(reply["choices"], (0.9, 0.4, 0.4), strict=True):
            own = {"token": choice["message"]["content"], "logprob": math.log(p)}
            other = {"token": "vague", "logprob": math.log(1 - p)}
            choice["logprobs"] = {"content": [own | {"top_logprobs": [own, other]}]}
        return reply

    server.script = answer
    predictor = PromptPredictor(
        "openai:m", "classification", base_url=server.url, samples=3, vote="confidence"
    )
    [prediction] = predictor.predict([Pair.from_marked(SENTENCE)])
    assert (prediction.label, prediction.reason) == ("AFTER", "weighted votes: BEFORE 0.8, AFTER 0.9")


def test_a_plain_list_of_labels_is_a_scheme_for_classification(cli, ask, server):
    server.script = lambda body: "event_2 happened before event_1" if "overlap" in prompt_of(body) else "hm"
    model = ("-m", "openai:m", "--base-url", server.url, "--scheme", "before,after,overlap")
    assert cli("predict", SENTENCE, *model).column("label") == ["AFTER"]
    assert "use classification" in cli("predict", SENTENCE, *model, "-s", "unified", code=2).err


def test_every_setting_has_a_keyword_and_none_is_dropped(server):
    assert {*ModelSettings.model_fields, *PromptSettings.model_fields} <= {
        *signature(PromptPredictor.__init__).parameters
    }
    with pytest.raises(InputError, match="did you mean 'samples'"):
        PromptPredictor(sample=3)
    backend = PromptPredictor("openai:m", base_url=server.url).backend
    assert PromptPredictor(backend, max_tokens=7).describe()["max_tokens"] == 7
    for setting in ({"max_cost": 0}, {"api_key": "k"}, {"timeout": 5}):
        with pytest.raises(InputError, match=f"takes no {min(setting)}"):
            PromptPredictor(backend, **setting)


def test_rendered_prompts_are_those_that_are_sent(server):
    pairs = load_corpus(numbered_pairs(3)).pairs
    for strategy in ("unified", "cues", "cot-self-consistency", "passage"):
        server.bodies.clear()
        predictor = PromptPredictor("openai:m", strategy, base_url=server.url)
        rendered = [prompt.messages[-1][1] for prompt in predictor.render(pairs)]
        assert not server.bodies
        predictor.predict(pairs)
        assert sorted(rendered) == sorted(map(prompt_of, server.bodies))


def test_more_samples_reuse_the_earlier_ones(ask, server):
    for samples in (3, 5):
        ask(SENTENCE, "-s", "cot", "--samples", samples)
    assert [body["n"] for body in server.bodies] == [3, 2]


def test_a_users_own_strategy_with_turns_and_words(ask, server):
    settings = 'system = "role.jinja"\nearlier_turns = ["think.jinja"]\ntemplate = "pick.jinja"'
    write(
        "mine/strategies.toml",
        f'[two]\n{settings}\nlabel_order = "scheme"\nwords = {{ after = "subsequent" }}',
    )
    write("mine/role.jinja", "Be brief.")
    write("mine/think.jinja", "Retell: {{ text }}")
    write("mine/pick.jinja", "You said {{ replies[0] }}. {{ labels[:2] | join('/') }}?")
    server.script = lambda body: "<think>hm</think>{{ 7*7 }}" if len(body["messages"]) == 2 else "Subsequent."
    assert ask("{{ 1+1 }} <e1>a</e1> <e2>b</e2>", "-s", "two", "--prompts", "mine").column("label") == [
        "AFTER"
    ]
    assert [m["content"] for m in server.bodies[-1]["messages"]] == [
        "Be brief.",
        "Retell: {{ 1+1 }} ###a ***b",
        "{{ 7*7 }}",
        "You said {{ 7*7 }}. before/subsequent?",
    ]


def test_an_edited_template_is_never_served_an_old_reply(cli, ask, server):
    cli("prompts", "export", "mine")
    for _ in range(2):
        ask(numbered_pairs(2), "--prompts", "mine")
    assert len(server.bodies) == 8
    write("mine/_passage.jinja", "Story: {{ text }}\n")
    ask("pairs.csv", "--prompts", "mine")
    assert len(server.bodies) == 16
    assert "differs" in cli("prompts", "export", "mine", code=2).err


def test_explain(ask, server):
    decided = ("starts first?", "ends later?")
    server.script = lambda body: (
        "\x1b[2J\nAnswer: event_1" if prompt_of(body).endswith(decided) else "no idea"
    )
    out = ask(SENTENCE, "--explain").out
    for part in (
        "She ###packed",
        "\\x1b[2J",
        "ss before, ee after",
        "rule: INCLUDES: ss < and ee >",
        "label: INCLUDES",
    ):
        assert part in out


def test_explain_shows_the_servers_reasoning(ask, server):
    server.script = lambda body: completion("before", reasoning="packing comes first")
    out = ask(SENTENCE, "-s", "cot", "--explain").out
    assert "reasoning:\n    packing comes first\nreply:\n    before" in out


def test_max_cost_holds_for_a_users_own_backend():
    class Mine:
        identity, asked = "mine", 0

        def complete(self, requests):
            self.asked += len(requests)
            return ["before"] * len(requests)

    settings = {"price": {"input": 1000, "output": 1000}, "store": False}
    pairs, backend = [Pair.from_marked(SENTENCE)], Mine()
    with pytest.raises((InputError, RunStopped), match="max-cost"):
        PromptPredictor(backend, "classification", max_cost=0.001, **settings).predict(pairs)
    assert backend.asked == 0
    assert (
        PromptPredictor(backend, "classification", max_cost=1, **settings).predict(pairs)[0].label == "BEFORE"
    )
