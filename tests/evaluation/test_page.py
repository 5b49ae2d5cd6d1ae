"""The report page, in Chromium."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from browser import PHONE, printed, scrolls_sideways, visit
from conftest import read_rows, write
from mock_server import MockServer, completion, prompt_of

from llm_etre import run_experiment, write_report
from llm_etre._util.tables import escape

RESULTS = Path(__file__).parents[2] / "results"
IDS = ["007", "NA", "=1+1", "<script>", "50% & #x=é", '@a,"b"', "-5", "'+x"]
GOLDS = ["BEFORE", "AFTER", "INCLUDES"]
PAIRS = 130  # more than a page of the list
REPLY = "</script><script>document.title = 'run'</script><img src=x>\n" + "Hm.\n" * 60 + "Answer: after"
VOTING, POINTS, BOTH = "m.cot-self-consistency", "m.unified", "m.both-orders"


def answer(body):
    """Its points are consistent on even ships. On odd ones "sailed" starts both first and later."""
    prompt = prompt_of(body)
    if "n" in body:
        return completion(*[REPLY] * body["n"])
    if "which event" not in prompt:
        return "before"
    is_odd = int(re.search(r"Ship (\d+)", prompt)[1]) % 2
    return "event_1" if prompt.endswith("first?") or (is_odd and "starts" in prompt) else "event_2"


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """A finished run with its report, on two test sets, and the requests that it made."""
    root = tmp_path_factory.mktemp("page")
    rows = [
        (IDS[n % 8], f"🙂 Ship {n} <e2>docked</e2> and {IDS[n % 8]} then <e1>sailed</e1>.", GOLDS[n % 3])
        for n in range(PAIRS)
    ]
    (root / "data").mkdir()
    with (root / "data" / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text", "label"), *((escape(id), *rest) for id, *rest in rows)])
    with MockServer() as server, pytest.MonkeyPatch.context() as patch:
        for name in ("STORE", "CONFIG", "OUTPUTS"):
            patch.setenv(f"LLM_ETRE_{name}", str(root / name))
        server.script = answer
        model = f'models.m = {{model = "openai:m", base_url = "{server.url}"}}'
        grid = '[grid]\nstrategy = ["unified", "cot-self-consistency", "both-orders"]'
        folder = run_experiment(write(root / "exp.toml", f'input = "data/pairs.csv"\n{model}\n{grid}')).folder
        write(folder / "small.csv", "doc_id,gold,label\na,BEFORE,AFTER\nb,AFTER,AFTER\n")
        return write_report(folder), server.bodies


@pytest.fixture
def report(experiment, page):
    visit(page, experiment[0].page)
    return page


def column(page, table, heading):
    number = page.locator(f"{table} th").all_inner_texts().index(heading) + 1
    return page.locator(f"{table} td:nth-child({number})").all_inner_texts()


def choose(page, ship):
    page.fill("#search", f"ship {ship} ")
    page.locator("#pairs button").first.click()


def exported(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def data_of(report):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report.page.read_text())[1])


def passages(report):
    data = data_of(report)
    found = [pair[-1] for pair in data["sets"][0]["pairs"]]
    return [
        each and (data["texts"][each[0]], *(data["texts"][each[0]][a:b] for a, b in each[1:]))
        for each in found
    ]


def test_back_forward_and_reload_restore_the_whole_view(report):
    def seen():
        controls = report.eval_on_selector_all("select, input", "all => all.map(each => each.value)")
        return report.url, controls, report.inner_text("main")

    steps = [
        lambda: report.locator("#table-leaderboard").get_by_role("button", name="tokens").click(),
        lambda: report.click("#later"),
        lambda: report.select_option("#run", BOTH),
        lambda: report.select_option("#other", POINTS),
        lambda: report.select_option("#show", "losses"),
        lambda: report.select_option("#gold", "BEFORE"),
        lambda: report.select_option("#label", "VAGUE"),
        lambda: report.select_option("#status", "contradictory"),
        lambda: report.locator("#search").press_sequentially("& #x"),
        lambda: report.locator("#pairs button").first.click(),
        lambda: report.click("#next"),
        lambda: report.select_option("#set", "set (2 pairs)"),
    ]
    views = [seen()]
    for step in steps:
        step()
        report.mouse.move(0, 0)
        report.evaluate("document.activeElement.blur()")
        views.append(seen())
    assert len({text + str(controls) for _, controls, text in views}) == len(views)
    assert "5 of 130 pairs" in views[-2][2]
    for view in views[-2::-1]:
        report.go_back()
        assert seen() == view
    for view in views[1:]:
        report.go_forward()
        report.reload()
        assert seen() == view


def test_an_address_from_another_report_is_named_and_ignored(report):
    report.goto(report.url + "#run=<b>gone&show=wins&gold=AFTER&page=-3&pair=x&sort.leaderboard=no")
    assert "no run “<b>gone” and no show “wins” and no pair “x”" in report.inner_text("#unknown")
    assert report.inner_text("#count") == "43 of 130 pairs"


def test_the_keyboard_reaches_a_pair_and_leaves_the_list(report):
    def focused():
        return report.evaluate("document.activeElement.id || document.activeElement.textContent")

    report.focus("#export")
    for key in ("Tab", "End", "Home", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        report.keyboard.press(key)
    second = report.locator("#pairs button").nth(1)
    assert (focused(), second.get_attribute("aria-current")) == (second.text_content(), "true")
    assert second.locator("small").inner_text() in report.inner_text("#detail")
    stops = []
    for _ in range(6):
        report.keyboard.press("Tab")
        stops.append(focused())
    assert stops == ["earlier", "later", "What the columns mean", "previous", "next", "detail"]

    report.locator("#table-leaderboard").get_by_role("button", name="recall").focus()
    assert "whose gold label is not Vague" in report.locator("#tip:visible").inner_text()
    for falls in (True, False):
        report.keyboard.press("Enter")
        recalls = list(map(float, column(report, "#table-leaderboard", "recall")))
        assert recalls == sorted(recalls, reverse=falls) != sorted(recalls, reverse=not falls)
    report.keyboard.press("Escape")
    assert report.is_hidden("#tip")


def test_two_runs_stand_side_by_side_with_their_rules_and_clashes(report):
    report.select_option("#run", POINTS)
    report.select_option("#other", BOTH)
    assert report.inner_text("#count") == "65 of 130 pairs"
    assert f"{POINTS} gets 22 right, {BOTH} gets 0, and neither 43" in report.inner_text("#agreement")
    choose(report, 0)
    left, right = report.locator(".runs > section").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    rule = "BEFORE if sailed starts before docked starts and sailed ends before docked ends"
    assert (left.locator(".rule").inner_text(), left.locator(".clashes").count()) == (rule, 0)
    clash = "Asked “order”, it answered before; asked “order, swapped”, it answered before"
    assert right.locator(".clashes").inner_text() == clash

    report.select_option("#other", "")
    choose(report, 1)
    clash = "Asked “starts first”, it answered sailed; asked “starts later”, it answered sailed"
    assert report.inner_text(".clashes") == clash
    assert report.locator(".points li").all_inner_texts() == [
        "the answers disagree on whether sailed starts before docked starts",
        "sailed ends before docked ends",
    ]


def test_a_csv_alone_is_explained_only_as_far_as_it_shows(page):
    rows = {
        "INCLUDES,ok,equal,after,before,after,": "INCLUDES if (a starts no later than b starts and a ends "
        "after b ends) or (a starts before b starts and a ends no earlier than b ends)",
        "AFTER,ok,before,before,,,": "the label follows from the probabilities, not from these orders",
        "VAGUE,ok,vague,before,,,": "VAGUE if the orders fit no other label",
        "VAGUE,tie,vague,vague,,,BEFORE ? AFTER": "votes: BEFORE 1, no answer 1, AFTER 1",
        "VAGUE,repaired,before,before,,,": None,
        "BEFORE,ok,<,,,,": None,
        ",error,,,,,": None,
    }
    lines = (f"{n},a,b,BEFORE,{row}" for n, row in enumerate(rows))
    write("runs/r.csv", "\n".join(["doc_id,event1,event2,gold,label,status,ss,ee,se,es,votes", *lines]))
    visit(page, write_report("runs").page)
    for rule in rows.values():
        page.click("#next" if page.is_visible("#next") else "#pairs button")
        assert page.locator(".rule").all_inner_texts() == [rule] * bool(rule)
    assert "the call failed" in page.inner_text("#detail") and "--input" in page.inner_text("#detail")


def test_prompts_and_replies_stay_text_and_each_pair_opens_at_its_top(experiment, report):
    assert experiment[0].page.read_text().count("Ship 3 ") == 1
    report.select_option("#run", VOTING)
    report.fill("#search", "<script>")
    report.locator("#pairs button").first.click()
    assert report.inner_text("#passage") == "🙂 Ship 3 docked and <script> then sailed."
    assert [report.inner_text(f"#passage .event{n}") for n in (1, 2)] == ["sailed", "docked"]
    assert report.inner_text(".rule") == "votes: AFTER 5"
    report.get_by_text("sample 1").click()
    sent = next(prompt_of(body) for body in experiment[1] if "n" in body and "Ship 3 " in prompt_of(body))
    assert (report.inner_text("pre.prompt"), report.inner_text("pre.reply")) == (sent, REPLY)
    assert report.title() == "llm-etre: exp"

    report.set_viewport_size({"width": 1280, "height": 300})
    assert report.evaluate("$('detail').scrollTop = 90, $('detail').scrollTop") == 90
    report.click("#next")
    assert ("Ship 11 " in report.inner_text("#passage"), report.evaluate("$('detail').scrollTop")) == (
        True,
        0,
    )


def test_exports_hold_the_whole_view_and_no_formula(report):
    report.select_option("#run", POINTS)
    rows = exported(report, "Export pairs as CSV")
    assert (len(rows), {row["doc_id"] for row in rows}) == (PAIRS, set(map(escape, IDS)))
    report.select_option("#other", VOTING)
    report.select_option("#show", "losses")
    rows = exported(report, "Export pairs as CSV")
    assert [(row["gold"], row["other_label"]) for row in rows] == [("AFTER", "AFTER")] * 43
    assert "🙂 Ship 1 <e2>docked</e2> and NA then <e1>sailed</e1>." in [row["passage"] for row in rows]

    report.locator("#table-leaderboard").get_by_role("button", name="run", exact=True).click()
    rows = exported(report, "Export as CSV: Leaderboard")
    for name, heading in (("run", "run"), ("difference", "difference"), ("p_holm", "p (Holm)")):
        assert [row[name] for row in rows] == column(report, "#table-leaderboard", heading)


def test_a_phone_shows_the_chosen_pair_and_axe_finds_nothing_serious(report, axe):
    for summary in report.locator("#tables > details > summary").all():
        summary.click()
    report.select_option("#other", POINTS)
    report.locator("#pairs button").first.click()
    report.get_by_text("starts first:").click()
    assert axe() == []
    report.set_viewport_size(PHONE)
    report.locator("#pairs button").nth(1).click()
    assert 0 < report.locator("#passage").bounding_box()["y"] < PHONE["height"] / 2
    assert not scrolls_sideways(report)
    assert report.evaluate("$('pairs').scrollWidth <= $('pairs').clientWidth")
    assert axe() == []
    report.click("#to-list")
    assert 0 <= report.locator("#pairs .chosen").bounding_box()["y"] < PHONE["height"]


def test_paper_has_every_column_pair_and_reply(experiment, report):
    report.select_option("#run", VOTING)
    report.locator("#pairs button").first.click()
    text, board = printed(report), experiment[0].tables["leaderboard"]
    assert text.count("sailed / docked") == PAIRS
    assert text.count("Answer: after") == 5
    tested = [row for row in board if row["p_holm"] and row["tokens"]]
    assert len(tested) == 3 and all(f"{row['difference']:.1f} {row['p_holm']:.4f}" in text for row in tested)
    assert all(f" {row['tokens']} " in text for row in board if row["tokens"])
    assert "Confusion matrices" in text and "Export" not in text
    assert report.locator("#detail details[open]").count() == 0


def test_findings_effects_and_costs_stand_above_the_pairs(experiment, report):
    assert report.locator("#findings p").all_inner_texts() == experiment[0].findings
    for name, heading, key in (("effects", "difference", "difference"), ("cost", "F1", "f1")):
        expected = [f"{row[key]:.1f}" for row in experiment[0].tables[name]]
        assert (column(report, f"#table-{name}", heading), len(expected)) == (expected, 3)
        assert report.is_visible(f"#table-{name} img")
    report.locator("#jumps").get_by_role("button", name="Pairs").press("Enter")
    report.keyboard.press("Tab")
    assert report.evaluate("document.activeElement.id") == "run"


def test_every_column_is_explained(experiment, tmp_path):
    for report in (experiment[0], write_report(RESULTS / "table3", tmp_path / "three")):
        tables = [table for each in data_of(report)["sets"] for table in each["tables"]]
        assert [(t["name"], c["name"]) for t in tables for c in t["columns"] if not c["meaning"]] == []


def test_passages_come_from_the_input_unless_it_has_changed(experiment, cli):
    root = experiment[0].folder.parents[1]
    shutil.copytree(root / "data", "data")
    shutil.copytree(
        root / "exp", "exp", ignore=shutil.ignore_patterns("details", "report", "small.csv", ".*")
    )
    whole = passages(experiment[0])
    assert passages(write_report("exp")) == whole and all(whole)

    write("data/pairs.csv", Path("data/pairs.csv").read_text().replace("Ship 8 ", "Boat 8 "))
    assert passages(write_report("exp")) == [None if "Ship 8 " in each[0] else each for each in whole]

    Path("lone").mkdir()
    shutil.copy(f"exp/{POINTS}.csv", "lone")
    assert "no-such.csv" in cli("report", "lone", "--input", "no-such.csv", code=2).err
    assert passages(write_report("lone", input=root / "data" / "pairs.csv")) == whole


def test_another_systems_file_gets_its_benchmarks_passages(corpora):
    rows = read_rows(RESULTS / "table5" / "flan-t5-base.unified.csv")[:50]
    lines = sorted(
        (row["doc_id"], row["event2_id"], row["event1_id"], row["event2"], row["event1"]) for row in rows
    )
    header = "doc_id,event1_id,event2_id,gold,label\n"
    write("runs/theirs.csv", header + "".join(f"{','.join(line[:3])},INCLUDES,AFTER\n" for line in lines))
    assert [each[1:] for each in passages(write_report("runs"))] == [line[3:] for line in lines]
