import json
import math
import random
import re
import tomllib
from itertools import combinations, product
from pathlib import Path

import pandas
import pytest
from conftest import read_rows, write
from marking import Marking
from mock_server import completion, prompt_of
from timeml_peer import tieval_relations

from llm_etre import (
    Document,
    Event,
    InputError,
    Pair,
    Prediction,
    load_corpus,
    load_scheme,
    make_consistent,
    make_timeline,
    make_timelines,
    save_timelines,
)
from llm_etre._util.files import PACKAGE
from llm_etre.algebra import POINTS, PointRelation

STORY = "She packed her bags and left. He waved. The sky was grey. Then it rained."


class Guesser:
    """A predictor that answers by `guess(pair)`: a label, and how sure it is."""

    def __init__(self, guess=lambda pair: ("BEFORE", 0.9), scheme="matres"):
        self.guess, self.scheme = guess, load_scheme(scheme)

    def predict(self, pairs):
        predictions = []
        for pair in pairs:
            label, p = self.guess(pair)
            rest = dict.fromkeys(self.scheme.labels, (1 - p) / (len(self.scheme.labels) - 1))
            predictions.append(Prediction(pair, self.scheme, label, probabilities=rest | {label: p}))
        return predictions


BACKWARDS = Guesser(lambda pair: ("AFTER", 0.99))


def marked(count):
    return " ".join(f"It <e{n}>w{n}</e{n}>{'.' * (n % 3 == 0)}" for n in range(1, count + 1))


def label_of(scheme, a, b):
    times = {point: (a[point[0] == "e"], b[point[1] == "e"]) for point in POINTS}
    signs = {point: "before" if x < y else "after" if x > y else "equal" for point, (x, y) in times.items()}
    return scheme.rules.decode({point: PointRelation(sign) for point, sign in signs.items()})


def can_all_hold(scheme, facts, count):
    """By trying intervals, with no use of the code under test."""
    intervals = list(combinations(range(2 * count), 2))
    table = {(a, b): label_of(scheme, a, b) for a, b in product(intervals, repeat=2)}

    def extend(placed):
        n = len(placed)
        return n == count or any(
            all(
                table[[*placed, new][a], [*placed, new][b]] == label
                for a, b, label in facts
                if max(a, b) == n
            )
            and extend([*placed, new])
            for new in intervals
        )

    return extend([])


def all_pairs(count):
    text = "ab " * count
    document = Document("d", text, tuple(Event.at(f"e{n}", text, 3 * n, 3 * n + 2) for n in range(count)))
    return [Pair(document, a, b) for a, b in combinations(document.events, 2)]


@pytest.mark.parametrize("scheme", ["tbdense", "matres", "allen"])
def test_a_repair_leaves_no_contradiction(scheme):
    rng, scheme, repaired = random.Random(0), load_scheme(scheme), 0
    for _ in range(25):
        guessed = Guesser(lambda pair: (rng.choice(scheme.labels), rng.uniform(0.4, 1)), scheme).predict(
            all_pairs(4)
        )
        fixed = make_consistent(guessed)
        facts = [
            (p.pair.first.start // 3, p.pair.second.start // 3, p.label) for p in fixed if p.label != "VAGUE"
        ]
        assert can_all_hold(scheme, facts, 4)
        assert all(
            (a.label != b.label) == (b.status == "repaired") for a, b in zip(guessed, fixed, strict=True)
        )
        assert make_consistent(guessed[::-1]) == fixed[::-1]
        repaired += fixed != guessed
    assert repaired > 5


@pytest.mark.parametrize("scheme", ["tbdense", "matres", "allen"])
def test_consistent_relations_come_through_unchanged(scheme):
    rng, scheme = random.Random(1), load_scheme(scheme)
    for _ in range(60):
        times = [sorted(rng.sample(range(7), 2)) for _ in range(9)]

        def guess(pair, times=times):
            return label_of(scheme, times[pair.first.start // 3], times[pair.second.start // 3]), rng.random()

        predictions = Guesser(guess, scheme).predict(all_pairs(9))
        assert make_consistent(predictions) == predictions


@pytest.mark.parametrize("scheme", ["tbdense", "matres"])
def test_no_timeline_contradicts_itself_and_its_direct_edges_say_it_all(scheme):
    rng = random.Random(2)
    for _ in range(25):
        guesser = Guesser(lambda pair: (rng.choice(load_scheme(scheme).labels), rng.uniform(0.4, 1)), scheme)
        text = "\n".join(
            f"{rng.choice(['', '', f'2024-03-0{rng.randrange(1, 4)}: '])}"
            f"It <e{n}>rose</e{n}>, it <e{n + 1}>fell</e{n + 1}>."
            for n in range(1, 12, 2)
        )
        timeline = make_timeline(text, guesser)
        placed = {each.event: each for each in timeline.events}
        for a, b in combinations(timeline.events, 2):
            assert a.earliest <= a.rank <= min(a.latest, a.lasts_to)
            assert not (a.date and b.date) or a.date <= b.date
            expected = {"before": a.rank < b.rank, "equal": a.rank == b.rank, None: True}
            assert expected.get(timeline.relation(a.event, b.event).points.get("ss"))
        definite = [r for r in timeline.judged if r.label != "VAGUE"]
        assert all(
            r.points.get("ee") != "before" or placed[r.first].lasts_to <= placed[r.second].lasts_to
            for r in definite
        )

        def pinned(relations, text=text):
            pins = [f"{r.first.id} {r.label} {r.second.id}" for r in relations]
            return make_timeline(
                re.sub(r"2024\S+ ", "", text), Guesser(lambda pair: ("VAGUE", 1), scheme), pins=pins
            )

        rebuilt, dropped = pinned(timeline.relations), rng.choice(timeline.relations)
        fewer = pinned([r for r in timeline.relations if r is not dropped])

        def follows(timeline, r):
            return (
                r.points.items()
                <= timeline.order.relations(int(r.first.id[1:]) - 1, int(r.second.id[1:]) - 1).items()
            )

        assert all(follows(rebuilt, r) for r in definite)
        assert not follows(fewer, dropped)


def test_the_weakest_edge_of_a_cycle_gives_way():
    answers = {("w1", "w2"): ("BEFORE", 0.9), ("w2", "w3"): ("BEFORE", 0.6), ("w1", "w3"): ("AFTER", 0.8)}
    timeline = make_timeline(marked(3), Guesser(lambda pair: answers[pair.first.text, pair.second.text]))
    assert [(each.event.text, each.rank) for each in timeline.events] == [("w3", 1), ("w1", 2), ("w2", 3)]
    assert [(r.first.id, r.label, r.second.id) for r in timeline.relations] == [
        ("e1", "BEFORE", "e2"),
        ("e1", "AFTER", "e3"),
    ]
    assert [(r.label, r.source) for r in timeline.judged if r.first.id == "e2"] == [("VAGUE", "repaired")]
    assert (timeline.relation("e3", "w2").label, timeline.relation("e3", "w2").source) == (
        "BEFORE",
        "inferred",
    )


def test_distant_pairs_are_inferred_and_open_ones_stay_open():
    far = make_timeline(marked(12), Guesser()).relation("e12", "e1")
    assert (far.label, far.source, far.confidence) == ("AFTER", "inferred", None)
    vague = make_timeline(marked(12), Guesser(lambda pair: ("VAGUE", 0.9)))
    assert (vague.relation("e1", "e12").label, vague.relations, {e.rank for e in vague.events}) == (
        "VAGUE",
        [],
        {1},
    )


def test_pins_outrank_the_model_and_contradictory_ones_are_named():
    timeline = make_timeline(STORY, Guesser(), pins=["rained before packed"])
    ranks = {each.event.text: each.rank for each in timeline.events}
    assert (ranks["rained"] < ranks["packed"], timeline.relation("e4", "e1").source) == (True, "pin")
    with pytest.raises(InputError, match=r"other: e1 before e2; e2 includes e3; e3 before e1$"):
        make_timeline(
            STORY, Guesser(), pins=["e1 before e2", "e4 after e1", "e2 includes e3", "e3 before e1"]
        )


def found(text, **options):
    return [event.text for event in make_timeline(text, Guesser(), **options).document.events]


def test_marks_and_terms_win():
    assert found(STORY) == ["packed", "left", "waved", "rained"]
    assert found(STORY.replace("grey", "<e7>grey</e7>")) == ["grey"]
    assert found(STORY, terms=["PACKED her  bags", "packed", "sky", "rain"]) == ["packed her bags", "sky"]
    assert found(STORY, terms=["packed her bags"], also_detect=True) == [
        "packed her bags",
        "left",
        "waved",
        "rained",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She [left] early.", "happened"),
        ("She not only [left], she ran.", "happened"),
        ("He did not stay but [left].", "happened"),
        ("They managed to [escape].", "happened"),
        ("He was forced to [resign].", "happened"),
        ("No one knew that he [left].", "happened"),
        ("The [surgery] went well.", "happened"),
        ("She did not [leave].", "negated"),
        ("She didn\u2019t [leave].", "negated"),
        ("The pump was never [repaired].", "negated"),
        ("No one was [injured].", "negated"),
        ("He failed to [appear].", "negated"),
        ("They were not able to [land].", "negated"),
        ("She left without [paying].", "negated"),
        ("There was no [explosion].", "negated"),
        ("The [meeting] was cancelled.", "negated"),
        ("He did not eat or [drink].", "negated"),
        ("He denied [taking] it.", "negated"),
        ("She will [leave] soon.", "planned"),
        ("They plan to [rebuild] it.", "planned"),
        ("It will be drained and [cleaned].", "planned"),
        ("He is going to [resign].", "planned"),
        ("The [surgery] is scheduled for May.", "planned"),
        ("She [leaves] tomorrow.", "planned"),
        ("If it [rains], we stay.", "hypothetical"),
        ("If it rains, the river could [flood].", "hypothetical"),
        pytest.param(
            "He would have [died].",
            "hypothetical",
            marks=pytest.mark.xfail(reason="the model reads that he did not die, so: negated", strict=True),
        ),
        ("Had she [left], we would know.", "hypothetical"),
        ("Did he [leave]?", "hypothetical"),
        ("They fear that the ship [sank].", "hypothetical"),
    ],
)
def test_what_did_not_happen(text, expected):
    word = re.search(r"\[(\w+)\]", text)[1]
    timeline = make_timeline(re.sub(r"[\[\]]", "", text), Guesser(), date="2024-03-06")
    assert {each.event.text: each.factuality for each in timeline.events}.get(word) == expected


@pytest.mark.parametrize(
    ("text", "written", "expected"),
    [
        ("It [sank] on 5 March 2021.", None, "2021-03-05"),
        ("On Friday, March 5th, 2021, the ship [sank].", None, "2021-03-05"),
        ("It [sank] at 9:30 p.m. on 13/04/2021.", None, "2021-04-13T21:30"),
        ("It [sank] on 03/04/2021.", None, ""),
        ("It [sank] on 2021-13-04.", None, ""),
        ("It [sank] on 30 February 2021.", None, ""),
        ("It [sank] in 1998.", None, "1998"),
        ("It [sank] in March 1998.", None, "1998-03"),
        ("It [sank] yesterday.", None, ""),
        ("It [sank] on March 5.", None, ""),
        ("It [sank] yesterday.", "2024-03-06", "2024-03-05"),
        ("It [sank] on Wednesday.", "2024-03-06", "2024-03-06"),
        ("It [sank] on Friday.", "2024-03-06", "2024-03-01"),
        ("It will [sail] on Friday.", "2024-03-06", "2024-03-08"),
        ("It [sank] on December 30.", "2024-01-02", "2023-12-30"),
        ("It [sank] two years ago.", "2024-03-06", "2022"),
        ("It [sank] in July last year.", "2024-10-06", "2023-07"),
        ("It [sails] every Friday.", "2024-03-06", ""),
        ("On Friday it left to [find] help.", "2024-03-06", ""),
        ("On Friday it [left] to find help.", "2024-03-06", "2024-03-01"),
        ("It [sank] at 14:05.", "2024-03-06", "2024-03-06T14:05"),
        ("It [sank] before 5 March 2021.", None, ""),
        ("It [sank] with 1998 tons.", None, ""),
        ("It sailed on 1 May 2020 and [sank] on 2 May 2020.", None, "2020-05-02"),
        ("On 1 May 2020 he said that it [sank].", None, ""),
        ("2020-05-01: It arrived. It had [leaked].", None, ""),
        ("2020-05-01: It [leaked] yesterday.", "2024-03-06", "2020-04-30"),
        ("## 1 May 2020\n\n- 08:15 pump [failed]", None, "2020-05-01T08:15"),
        ("\n\n  It [sank] on 5 March 2021.", None, "2021-03-05"),
        ("Date of birth: 2 May 1950\nShe [fell].", None, ""),
        ("Date: 2 May 2020\nShe [fell] yesterday.", None, "2020-05-01"),
        ("Date: 2 May 2020\nShe [fell].\nDate: 3 May 2020\nShe left.", None, "2020-05-02"),
        ("Yesterday, Ann left. Today she [returned].", "2024-03-06", "2024-03-06"),
        ("Yesterday:\nAnn left. Today she [returned].", "2024-03-06", "2024-03-06"),
        ("2020-05-01: She reported pain and was [admitted].", None, "2020-05-01"),
        ("03/04/2021\n08:15 pump [failed]", "2024-03-06", ""),
        ("[2020-05-01 08:15:02] ERROR pump [failed]", None, "2020-05-01T08:15:02"),
    ],
)
def test_dates(text, written, expected):
    timeline = make_timeline(
        re.sub(r"\[([a-z]+)\]", r"<e1>\1</e1>", text), Guesser(), date=written, also_detect=True
    )
    assert {each.event.id: each.date for each in timeline.events}["e1"] == expected


@pytest.mark.parametrize("guesser", [Guesser(), BACKWARDS])
@pytest.mark.parametrize(
    "stamps",
    [
        ["2024-03-01:", "2024-03-02:", "2024-11-20:"],
        ["- 9 Dec 2023 -", "- 1 Jan 2024 -", "- 2 Feb 2024 -"],
        ["On March 9, 2021,", "On April 1, 2021,", "In June 2021,"],
        ["March 9:", "April 1:", "April 20:"],
        ["08:15", "11:00", "2:30 pm"],
        ["2024-03-01T09:00Z", "2024-03-01 05:00 EST", "2024-03-01 12:00 CET"],
        ["# 1 May 2020\n\n", "# 2 May 2020\n\n", "# 1 May 2021\n\n"],
    ],
)
def test_dated_entries_come_out_in_date_order_whatever_the_model_says(stamps, guesser):
    subject = "The pump" if stamps[0].endswith("\n") else " the pump"
    entries = [
        f"{stamp}{subject} {verb}." for stamp, verb in zip(stamps, ("failed", "burned", "sank"), strict=True)
    ]
    timeline = make_timeline("\n".join(entries[i] for i in (1, 2, 0)), guesser)
    assert [(each.event.text, each.rank) for each in timeline.events] == [
        ("failed", 1),
        ("burned", 2),
        ("sank", 3),
    ]


def test_times_that_may_pass_midnight_are_left_to_the_model():
    timeline = make_timeline("23:50 pump failed\n00:10 crew arrived", Guesser())
    assert [each.event.text for each in timeline.events] == ["failed", "arrived"]
    assert make_timeline("It sank on 03/04/2021.", Guesser(), date_order="DMY").events[0].date == "2021-04-03"


@pytest.fixture
def draw(cli, server):
    """`timeline` with a server for which the text tells events in their order."""

    def answer(body):
        passage, _, question = prompt_of(body).rpartition("\n")
        first, second = (passage.find(name) for name in re.findall('"(.*?)"', question)[:2])
        word = "yes" if first < second else "no"
        reply, options = (
            completion(word),
            [{"token": t, "logprob": math.log(0.8 if t == word else 0.2)} for t in ("yes", "no")],
        )
        reply["choices"][0]["logprobs"] = {
            "content": [{"token": word, "logprob": math.log(0.8), "top_logprobs": options}]
        }
        return reply

    server.script = Marking(
        re.sub(r"packed|left|waved|rained", r"{\g<0>|1|1|h|}", STORY),
        "She did not {return|1|1|n|2020-05-05} on {@5 May 2020|2020-05-05} \x1b[2J.",
        "She will {return|1|1|p|2030-05-05} on {@5 May 2030|2030-05-05}.",
        "It {sank|1|1|h|2024-03-05} {@yesterday|2024-03-05}.",
        "🙂 </script><img src=x onerror=alert(1)> She {packed|1|1|h|} her bags and {left|1|1|h|}.",
        other=answer,
    )
    return lambda *args, **options: cli(
        "timeline", *args, "-s", "cues", "-m", "openai:m", "--base-url", server.url, **options
    )


def test_every_output(cli, draw):
    write("story.txt", f"{STORY} She did not return on 5 May 2020 \x1b[2J.")
    view = draw("story.txt", "--ask", "e1,rained").out
    assert re.findall(r"^\d +e\d +(\w+) .*\|(.*)\|", view, re.MULTILINE)[3:] == [
        ("rained", "   # "),
        ("return", "    x"),
    ]
    for part in (
        'e1 "packed" BEFORE e4 "rained" (inferred)',
        "openai:m",
        "not been measured",
        "--sheet",
        "\\x1b",
    ):
        assert part in view

    draw("story.txt", "-o", "t.csv", "--relations", "r.csv")
    assert Path("t.csv").read_text().startswith("doc_id,event_id,event,offset,rank,date,factuality,")
    assert [tuple(row.values())[:7] for row in read_rows("t.csv")][::4] == [
        ("story", "e1", "packed", "4", "1", "", "happened"),
        ("story", "e5", "return", "86", "5", "2020-05-05", "negated"),
    ]
    chain = [(f"e{n}", f"e{n + 1}") for n in range(1, 5)]
    assert [(row["event1_id"], row["event2_id"]) for row in read_rows("r.csv")] == chain

    draw("story.txt", "-o", "t.json")
    relation = json.loads(Path("t.json").read_text())["relations"][0]
    assert (relation["confidence"], relation["evidence"]) == (
        0.9412,
        "She <e1>packed</e1> her bags and <e2>left</e2>.",
    )
    draw("story.txt", "-o", "story.tml")
    assert [(pair.first.id, pair.second.id) for pair in load_corpus("story.tml").pairs] == chain
    assert sorted(row[-1] for row in tieval_relations([Path("story.tml")])) == ["BEFORE"] * 4 + [
        "IS_INCLUDED"
    ]
    assert "also an input" in draw("story.tml", "-o", "story.tml", code=2).err


def test_a_sheet_is_seeded_and_can_be_scored_and_is_never_overwritten(cli, draw):
    write("story.txt", STORY)
    for name, seed in (("a.csv", 0), ("b.csv", 0), ("c.csv", 1)):
        draw("story.txt", "--sheet", name, "--sheet-size", 2, "--seed", seed)
    assert read_rows("a.csv") == read_rows("b.csv") != read_rows("c.csv")
    pandas.read_csv("a.csv").assign(gold=["before", "after"]).to_csv("a.csv", index=False)
    assert json.loads(cli("score", "a.csv", "--json").out)["f1"] == 50
    assert "may hold labels" in draw("story.txt", "--sheet", "a.csv", code=2).err


def test_a_table_gives_one_events_table_and_an_index(draw):
    write(
        "notes.csv",
        f"id,text,date,ward\n<b>,{STORY},,A\nbad,It <e1>fell.,,B\n"
        "<b>,It sank yesterday.,2024-03-06,C\nx,Hi.,,D\n",
    )
    assert "line 3: unbalanced" in draw("notes.csv", "-o", "out", code=1).err
    assert [(row["ward"], row["date"]) for row in read_rows("out/events.csv")][3:] == [
        ("A", ""),
        ("C", "2024-03-05"),
    ]
    assert len(read_rows("out/relations.csv")) == 3
    links = re.findall(r'href="(documents/.*?)">(.*?)<', Path("out/index.html").read_text())
    assert [(Path("out", link).is_file(), name) for link, name in links] == [(True, "&lt;b&gt;")] * 2 + [
        (True, "x")
    ]
    assert "--limit" in draw("notes.csv", "-o", "out", "--limit", 1, code=2).err
    draw("notes.csv", "-o", "all.json", code=1)
    assert [len(each["events"]) for each in json.loads(Path("all.json").read_text())] == [4, 1, 0]


def test_python_has_the_same_reach():
    frame = pandas.DataFrame(
        {"text": [STORY, "It sank today."], "date": [None, pandas.Timestamp("2024-03-06")]}
    )
    first, second = make_timelines(frame, Guesser())
    assert (list(first.events_frame()["rank"]), list(second.events_frame().date)) == (
        [1, 2, 3, 4],
        ["2024-03-06"],
    )
    assert list(first.relations_frame().event2) == ["left", "waved", "rained"]
    save_timelines([first, second], "out")
    save_timelines(first, "one.json")
    assert (len(read_rows("out/events.csv")), json.loads(Path("one.json").read_text())["doc_id"]) == (5, "1")


@pytest.mark.parametrize(
    ("text", "options", "problem"),
    [
        ("word " * 200_001, [], "more than 200,000 words"),
        (" \n", [], "empty"),
        (STORY, ["--date", "03/04/2021"], "YYYY-MM-DD"),
        ("It <e1>sank</e1>.", ["--pin", "e1 before e9"], "unknown event 'e9'"),
        (STORY, ["-o", "t.pdf"], ".html"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused_before_anything_is_asked(draw, server, text, options, problem):
    assert problem in draw(write("t.txt", text), *options, code=2).err
    assert not server.bodies


def test_predict_repairs_a_run_with_probabilities(ask, server, tiny, cli):
    assert "no probabilities" in ask(marked(3), "--consistent", code=2).err
    rows = cli("predict", marked(12), "-m", f"hf:{tiny('t5')}", "-s", "both-orders", "--consistent").rows
    labels = {(row["event1"], row["event2"]): row["label"] for row in rows}
    assert "repaired" in {row["status"] for row in rows}
    for (a, b), (c, d) in product(labels, repeat=2):
        if b == c and labels[a, b] == labels[b, d] != "VAGUE":
            assert labels.get((a, d), "VAGUE") in (labels[a, b], "VAGUE")


def test_the_scores_that_timelines_quote_are_those_in_the_results():
    rows = read_rows(PACKAGE.parent / "results" / "prompts" / "summary.csv")
    results = {(row["model"], row["input"]): row["f1"] for row in rows if row["variant"] == "cues"}
    measured = tomllib.loads((PACKAGE / "prompting" / "measured.toml").read_text())
    assert len(measured) == 4
    for name, figure in measured.items():
        assert round(float(results[re.search(r"flan[\w-]+", name)[0], figure["input"]]), 1) == figure["f1"]
