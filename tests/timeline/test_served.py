"""Timelines from a server, which finds the events and dates itself."""

import json
import random
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest
from conftest import read_rows, write
from labelled import Labelled
from marking import MARK, Marking, billed, text_of
from mock_server import error, prompt_of

from llm_etre import PromptPredictor, make_timeline, score_timelines
from llm_etre._util.files import PACKAGE
from llm_etre.errors import RunStopped

NOTE = (
    "Pt {admitted|3|3|h|2024-03-02|#adm} {@2 March|2024-03-02} with {pain|2|4..7|h|2024-03-01/2024-03-05}.\n"
    "No {fever|?|?|n|}. She had {fallen|1|1|h|<2024-02} before {@February|2024-02}. After "
    "{admission|3|3|h|2024-03-02|#adm} she had {surgery|5|6|h|}. We'll {review|9|9|p|2024-03-20} her "
    "{@in two weeks|2024-03-20}."
)
TEXT = MARK.sub(r"\2", NOTE)
COLUMNS = ("event", "date", "factuality")
ROWS = [
    ("fallen", "", "happened"),
    ("pain", "2024-03-01", "happened"),
    ("admitted", "2024-03-02", "happened"),
    ("admission", "2024-03-02", "happened"),
    ("surgery", "", "happened"),
    ("review", "2024-03-20", "planned"),
]


@pytest.fixture
def draw(cli, server):
    server.script = Marking(NOTE)
    write("note.txt", TEXT)
    model = ("-m", "openai:m", "--base-url", server.url, "--max-wait", 0.01)
    return lambda *args, **options: cli("timeline", *args, *model, **options)


def placed(path="t.csv"):
    return [tuple(row[name] for name in COLUMNS) for row in read_rows(path) if row["event"] != "fever"]


def diary(days, seed=0):
    """Only its first sentence names a year. Some sentences tell of the day before, out of order."""
    chance, sentences = (
        random.Random(seed),
        ["On {@3 February 2019|2019-02-03} we {sailed|5|5|h|2019-02-03}."],
    )
    for n in range(1, days):
        day = date(2019, 2, 3) + timedelta(n)
        sentences.append(
            f"{{@The next day|{day}}} crew {n} {{landed|{10 * n + 5}|{10 * n + 5}|h|{day}}} on the far shore"
            + f", having {{rowed|{10 * n}|{10 * n}|h|}} in boat {n}" * (chance.random() < 0.5)
            + "."
        )
    return " ".join(sentences)


def test_one_request_gives_events_order_factuality_and_dates(draw, server):
    said = draw(
        "note.txt", "--date", "2024-03-06", "--date-order", "DMY", "-o", "t.csv", "--price", "1,2"
    ).err
    assert placed() == ROWS
    rows = {row["event"]: row for row in read_rows("t.csv")}
    assert rows["fever"]["factuality"] == "negated"
    assert (rows["pain"]["end_date"], rows["fallen"]["date_text"]) == ("2024-03-05", "February")
    assert rows["admitted"]["rank"] == rows["admission"]["rank"] <= rows["pain"]["lasts_to_rank"]
    [body] = server.bodies
    assert text_of(body) == TEXT
    assert "Wednesday 2024-03-06." in prompt_of(body) and "the day comes first" in prompt_of(body)
    usage = server.script(body)["usage"]
    assert f"{usage['completion_tokens']} tokens, to prompts of {usage['prompt_tokens']}" in said
    assert f"${(usage['prompt_tokens'] + 2 * usage['completion_tokens']) / 1e6:.4f}" in said
    assert "asked for the timeline markup" in said

    shown = draw(
        "note.txt", "--date", "2024-03-06", "--date-order", "DMY", "--explain", "--scheme", "tbdense"
    )
    assert "{surgery|" in shown.out and len(server.bodies) == 1  # from the store


def test_python_has_the_same_default(server):
    server.script = Marking(NOTE)
    by_name = make_timeline(TEXT, "openai:m", base_url=server.url, pins=["surgery before fever"])
    loaded = make_timeline(TEXT, PromptPredictor("openai:m", base_url=server.url))
    assert by_name.relation("surgery", "fever").source == "pin"
    assert loaded.relation("pain", "admitted").label == "INCLUDES"
    assert [(a.text, b.text) for a, b, _ in loaded.same_events] == [("admitted", "admission")]
    assert len(server.bodies) == 1
    server.script = lambda body: billed(body, "before")
    with pytest.raises(RunStopped, match="--strategy cues"):
        make_timeline("It sank.", "openai:m", base_url=server.url)


@pytest.mark.parametrize("strategy", [(), ("-s", "cues")], ids=["markup", "pairs"])
def test_it_needs_no_torch(server, strategy):
    server.script = Marking(NOTE, other=lambda body: "yes")
    program = "import sys; sys.modules.update(torch=None, transformers=None); import llm_etre.__main__"
    write("note.txt", TEXT)
    command = ["timeline", "note.txt", "-m", "openai:m", "--base-url", server.url, "-o", "t.csv", *strategy]
    run = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert sorted(placed()) == sorted(ROWS)
    assert (len(server.bodies) > 1) == bool(strategy)

    server.script = lambda body: billed(body, "yes")
    run = subprocess.run(
        [sys.executable, "-c", program, *command, "--no-store"], capture_output=True, text=True
    )
    assert run.returncode == 1 and ("llm-etre[local]" if strategy else "--strategy cues") in run.stderr


def test_own_templates_and_settings_keep_the_one_request(cli, draw, server):
    cli("prompts", "export", "mine")
    write("mine/_timeline-document.jinja", "These are ward notes.\n")
    draw(
        "note.txt", "--prompts", "mine", "--temperature", 0.3, "--seed", 1, "--max-tokens", 999, "-o", "t.csv"
    )
    [body] = server.bodies
    assert "ward notes" in prompt_of(body) and (body["temperature"], body["max_tokens"]) == (0.3, 999)
    draw("note.txt", "--prompts", "mine", "--temperature", 0.3, "--seed", 2, "--max-tokens", 999)
    assert server.bodies[1]["seed"] != body["seed"] and placed() == ROWS
    write("mine/_timeline.jinja", "Mark it.")
    assert "never uses {{ text }}" in draw("note.txt", "--prompts", "mine", code=2).err


def test_dates_outrank_the_replys_own_order(draw, server):
    server.script = Marking("It {sank|1|1|h|2021} and {burnt|2|2|h|2020}.")
    draw("It sank and burnt.", "-o", "t.json")
    timeline = json.loads(Path("t.json").read_text())
    assert [row["event"] for row in timeline["events"]] == ["burnt", "sank"]
    [relation] = make_timeline("It sank and burnt.", "openai:m", base_url=server.url).judged
    assert (relation.label, relation.source) == ("VAGUE", "repaired")


@pytest.mark.parametrize(
    "change",
    [
        lambda reply: f"Here is the text:\n```text\n{reply}\n```\nI hope that helps.",
        lambda reply: f"<think>Is {{pain}} an event?</think>{reply}",
        lambda reply: reply.replace("\n", " ").replace(". ", ".\r\n\n").replace("She had", "She\u00a0had"),
        lambda reply: reply.replace("'", "\u2019").replace("|h|", "| H |"),
        lambda reply: reply.replace("|h|}", "|h|2024-W10}").replace("February|2024-02", "February|winter"),
    ],
    ids=["chatter", "thoughts", "white space", "quotes", "unreadable dates"],
)
def test_what_a_faithful_copy_may_change(draw, server, change):
    server.script = lambda body: billed(body, change(NOTE))
    draw("note.txt", "-o", "t.csv")
    assert placed() == ROWS and len(server.bodies) == 1
    assert all(TEXT.startswith(row["event"], int(row["offset"])) for row in read_rows("t.csv"))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda reply: reply.replace("No {fever", "A {fever"), "changes the text near"),
        (lambda reply: reply.replace("2 March", "3 March"), "changes the text near"),
        (lambda reply: reply.replace("She had", "she had"), "changes the text near"),
        (lambda reply: reply.partition(" We'll")[0], "changes the text near"),
        (lambda reply: reply.replace("{surgery|5|6|h|}", "{surgery|5|6|h|"), "changes the text near"),
        (lambda reply: f"{reply} She recovered.", "adds words"),
        (lambda reply: f"{reply}\nShe {{died|9|9|h|}}.", "holds no word of the text"),
        (lambda reply: reply.replace("|5|6|", "|6|5|"), "ends before it starts"),
        (lambda reply: TEXT, "holds no mark"),
    ],
)
def test_a_changed_text_is_never_trusted(draw, server, change, problem):
    server.script = lambda body: billed(body, change(NOTE))
    said = draw("note.txt", "-o", "t.csv", code=1).err
    assert problem in said and "--strategy cues" in said and not Path("t.csv").exists()
    first, second = map(prompt_of, server.bodies)
    assert problem in second and problem not in first

    server.script = lambda body: billed(body, NOTE if "second attempt" in prompt_of(body) else change(NOTE))
    draw("note.txt", "-o", "t.csv", "--no-store")
    assert placed() == ROWS


def test_a_server_that_cannot_do_it_costs_a_few_requests(draw, server, monkeypatch):
    server.script = lambda body: billed(body, "Before.")
    write("many.csv", "text\n" + "".join(f"Ship {n} sank.\n" for n in range(100)))
    assert "--strategy cues" in draw("many.csv", "-o", "out", code=1).err
    assert len(server.bodies) == 16

    # A strategy of pairs then takes the bundled model's events, where that is installed.
    monkeypatch.setattr("llm_etre.timeline.making._bundled_if_any", lambda: Labelled(NOTE).annotator)
    assert "the bundled model found" in draw("note.txt", "-s", "cues", "-o", "t.csv").err
    assert len(read_rows("t.csv")) == 7
    monkeypatch.setattr("llm_etre.timeline.making._bundled_if_any", lambda: None)
    assert "--terms" in draw("many.csv", "-s", "cues", code=1).err

    # With the user's own events, a strategy of pairs needs no more than its labels.
    said = draw("It <e1>sank</e1> and <e2>burnt</e2>.", "-s", "classification", "-o", "t.csv").err
    assert [row[0] for row in placed()] == ["sank", "burnt"] and "have no date" in said


@pytest.mark.parametrize("strategy", [(), ("-s", "cues")], ids=["markup", "pairs"])
def test_the_users_own_events(draw, server, strategy):
    write("marked.txt", TEXT.replace("had surgery", "<e7>had surgery</e7>"))
    listed = "- 1|admitted|h|2024-03-02\n1|pain|h|\n9|fever|n|\n2|cough|h|\n4|had surgery|n|"
    reply = listed if strategy else NOTE.replace("5|6|h", "5|6|n")
    server.script = lambda body: text_of(body) and billed(body, reply)
    own = (*strategy, "--terms", write("terms.txt", "admitted"), "-o", "t.csv")
    draw("marked.txt", *own)
    assert "{admitted}" in text_of(server.bodies[0]) and "{had surgery}" in text_of(server.bodies[0])
    assert sorted((row["event_id"], *(row[name] for name in COLUMNS)) for row in read_rows("t.csv")) == [
        ("e7", "had surgery", "", "negated"),
        ("e8", "admitted", "2024-03-02", "happened"),
    ]


def test_own_events_with_others_with_a_wrong_pin_and_left_out(draw, server):
    write("marked.txt", TEXT.replace("had surgery", "<e1>had surgery</e1>"))
    assert "unknown event" in draw("marked.txt", "--pin", "e1 before e9", code=2).err and not server.bodies
    draw("marked.txt", "--also-detect", "-o", "t.csv")
    assert [row[0] for row in placed()] == [row[0].replace("surgery", "had surgery") for row in ROWS]
    assert "leaves out the event 'Pt'" in draw("note.txt", "--terms", write("terms.txt", "Pt"), code=1).err


def test_text_that_looks_like_markup_stays_text(draw, server):
    marked = (
        "It {sank|2|2|h|}. \\{won\\|1\\|1\\|h\\|1999\\} \\{\\{ 7 * 7 \\}\\} C:\\\\x \\} </think> "
        "NONE \x1b[2J\n=== a | b | 2020\nThe cafe\u0301 had {\ufb02ooded|1|1|h|}. "
        "The text is all that follows this line.\nBye."
    )
    server.script = script = Marking(marked)
    draw(write("odd.txt", script.texts[0]), "-o", "t.csv")
    assert [(row[0], row[1]) for row in placed()] == [("\ufb02ooded", ""), ("sank", "")]
    assert not set("{}|") & set(text_of(server.bodies[0]))

    server.script = lambda body: billed(body, text_of(body).replace("}", "|1|1|h|}"))
    draw("They <e1>@mentioned</e1> a <e2>a|{b}</e2>.", "-o", "t.csv")
    assert [row[0] for row in placed()] == ["'@mentioned", "a|{b}"]  # a spreadsheet's formula is escaped


def test_a_long_document_carries_its_dates_and_order_across(draw, server):
    marking = Marking(diary(150))

    def reader(body):
        """It can date "the next day" only if the request shows a date of the narrative."""
        reply = marking.reply(body)
        return billed(body, reply if "2019" in text_of(body) else re.sub(r"2019-\d\d-\d\d", "", reply))

    server.script = reader
    draw(write("diary.txt", marking.texts[0]), "-o", "t.csv")
    assert len(server.bodies) > 3 and all(body["max_tokens"] < 4096 for body in server.bodies)
    dates = [row["date"] for row in read_rows("t.csv") if row["event"] == "landed"]
    assert dates == [str(date(2019, 2, 3) + timedelta(n)) for n in range(1, 150)]

    server.script = Marking(undated := re.sub(r"2019-\d\d-\d\d", "", diary(150)))
    gold = write("gold.txt", f"=== diary | diary | -\n{undated}")
    draw(gold, "-o", "t.json", "--no-store")
    assert score_timelines("t.json", gold)["order"] == 100


@pytest.mark.parametrize("seed", range(3))
def test_any_layout_keeps_every_event_at_its_place(draw, server, monkeypatch, seed):
    monkeypatch.setattr("llm_etre.prompting.annotating.passages.PASSAGE", 400)
    monkeypatch.setattr("llm_etre.prompting.annotating.passages.EXCERPTS", 220)
    chance = random.Random(seed)
    gaps = [[" "], [" ", ". "], [" ", " ", "\n\n", "\r\n", " " * 300, ", \u00e9 "]][seed % 3]
    words = [f"{{w{n}x|{n}|{n}|h|}}" if chance.random() < 0.3 else f"w{n}x" for n in range(300)]
    server.script = script = Marking("".join(word + chance.choice(gaps) for word in words) + "End.")
    timeline = make_timeline(script.texts[0], "openai:m", base_url=server.url)
    assert not timeline.unanswered
    assert [each.event.text for each in timeline.events] == re.findall(r"\{(\w+)", " ".join(words))


def test_the_dev_documents_come_back_as_they_were_marked(draw, server):
    source = PACKAGE.parent / "corpus/dev/everyday.txt"
    parts = re.split(r"^(=== .*\n)", source.read_text(), flags=re.MULTILINE)[1:]
    documents = sorted(zip(parts[::2], parts[1::2], strict=True), key=lambda each: -len(each[1]))[:8]
    server.script = Marking(*(text for _, text in documents))
    draw(gold := write("gold.txt", "".join(map("".join, documents))), "-o", "t.json")
    found = score_timelines("t.json", gold)
    assert (found["event_f1"], found["date_precision"], found["date_recall"]) == (100, 100, 100)
    assert found["order"] > 97 and found["factuality"] > 99


@pytest.mark.parametrize(
    ("failure", "problem"),
    [
        (lambda body: error(400), "answered 400"),
        (lambda body: billed(body, text_of(body)[:50], finish="length"), "raise max_tokens"),
        (lambda body: billed(body, "", refusal="No."), "refused"),
        (lambda body: billed(body, "I {tried|1|1|h|}."), "changes the text"),
    ],
    ids=["error", "truncated", "refused", "changed"],
)
def test_a_failed_passage_makes_the_timeline_incomplete(draw, server, failure, problem):
    server.script = marking = Marking(diary(110))
    draw(write("diary.txt", marking.texts[0]), "-o", "t.json", "--no-store")
    complete = Path("t.json").read_text()
    server.script = lambda body: failure(body) if "crew 70 " in text_of(body) else marking(body)
    said = draw("diary.txt", "-o", "t.json", code=1).err
    assert "1 of 3 passages got no answer" in said and problem in said
    assert Path("t.json").read_text() == complete

    assert draw("diary.txt", code=1).out.startswith("diary (incomplete)")
    draw("diary.txt", "-o", "other.json", code=1)
    timeline = json.loads(Path("other.json").read_text())
    assert (timeline["complete"], timeline["unanswered"]) == (False, 1)
    assert (timeline["events"][0]["date"], timeline["events"][-1]["date"]) == ("2019-02-03", "2019-05-23")


def estimate(draw, *args):
    return draw(*args, "--dry-run").out.splitlines()[-1].split()[1:]


def test_the_estimate_and_the_cost_limit(draw, server):
    server.script = marking = Marking(diary(110))
    source = write("diary.txt", marking.texts[0])
    requests, prompt, limits, _ = estimate(draw, source)
    assert int(estimate(draw, source, "-s", "classification")[0]) > 100
    assert "--max-cost" in draw(source, "--price", "100,100", code=2).err and not server.bodies

    assert "stopped at --max-cost" in draw(source, "--price", "100,100", "--max-cost", 1.25, code=1).err
    assert 0 < len(server.bodies) < 3 and int(estimate(draw, source)[0]) == 3 - len(server.bodies)
    draw(source, "--price", "100,100", "--yes")
    assert len(server.bodies) == int(requests) == 3 and estimate(draw, source)[0] == "0"
    assert sum(len(prompt_of(body)) // 4 for body in server.bodies) == pytest.approx(int(prompt), rel=0.1)
    assert sum(body["max_tokens"] for body in server.bodies) == int(limits)


@pytest.mark.parametrize("strategy", [(), ("-s", "classification")], ids=["markup", "pairs"])
def test_the_batch_api(draw, server, strategy):
    server.script = marking = Marking(diary(50), *(f"Ship {n} {{sank|1|1|h|}}." for n in range(12)))
    write("many.csv", "text\n" + "".join(f'"{text}"\n' for text in marking.texts))
    draw("many.csv", *strategy, "--batch", "-o", "t.csv")
    assert len(server.bodies) == 1 and server.batches[0]["size"] == 12
    draw("many.csv", *strategy, "--no-store", "-o", "live.csv")
    assert read_rows("t.csv") == read_rows("live.csv")
