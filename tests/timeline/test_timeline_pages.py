import json
import re
from pathlib import Path

import pytest
from browser import PHONE, printed, scrolls_sideways, visit
from conftest import write
from labelled import Labelled

from llm_etre import make_timeline, make_timelines, save_timelines

CASE = {
    "letter": "The boiler {leaked|1|1|h|2024-03-02} on {@2 March|2024-03-02}, and Ann {rang|2|2|h|} "
    "the office. Nobody {came|3|3|n|}.\n\n"
    "The kitchen ceiling {collapsed|4|4|h|2024-03-09} on {@9 March|2024-03-09}, she says. "
    "Keel will {pay|5|5|p|2024-05} in {@May|2024-05}.",
    "report": "Her kitchen ceiling {collapsed|1|1|h|2024-03-08} on {@8 March|2024-03-08}. "
    "The café {shut|2|2|h|2024-03-12T14:05} at {@14:05 on 12 March|2024-03-12T14:05}.",
}
INDEX, LETTER = "out/index.html", "out/documents/1-letter.html"
WORDS = ["leaked", "rang", "came", "collapsed", "shut", "pay"]


def run(case=CASE, **options):
    model = Labelled(*case.values())
    for name, text in zip(case, model.texts, strict=True):
        write(f"case/{name}.txt", text)
    timelines = list(make_timelines("case", model, date="2024-04-01", **options))
    save_timelines(timelines, "out")
    return timelines


def show(page, marked, **options):
    model = Labelled(marked)
    save_timelines(make_timeline(model.texts[0], model, **options), "one.html")
    visit(page, "one.html")


def words(page):
    return page.locator("#events .quote b").all_inner_texts()


def details(page, word):
    if (button := page.get_by_label(f"Details of “{word}”")).get_attribute("aria-expanded") == "false":
        button.click()
    return " ".join(page.inner_text(".details").split())


def correct(page, word, **fields):
    details(page, word)
    for name, value in fields.items():
        control = page.locator(f".editor [name={name}]")
        if name == "other":
            value = control.locator("option", has_text=re.compile(f"^{value}:")).first.get_attribute("value")
        (control.fill if name in ("date", "until") else control.select_option)(value)
    page.get_by_role("button", name="Apply" if fields else "Remove this event").click()


def save(page, name=None):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save corrections").click()
    download.value.save_as(path := Path("case", name or download.value.suggested_filename))
    return path


def test_the_index_reads_as_a_chronology_and_links_both_ways(page):
    run()
    visit(page, INDEX)
    assert page.locator("#events h2").all_inner_texts() == [
        *("Saturday 2 March 2024", "Between 2 and 9 March 2024", "Saturday 9 March 2024"),
        *("Tuesday 12 March 2024", "May 2024"),
    ]
    assert words(page) == WORDS and page.locator(".event.guessed b").all_inner_texts() == ["rang", "came"]
    assert page.inner_text("#summary") == "2 documents, 6 events, dated 2 March to May 2024."
    assert "the sources disagree: also 8 March 2024 letter.txt, paragraph 2; report.txt" in page.inner_text(
        "main"
    )
    assert "Model: " in page.inner_text("footer") and "Model: " not in page.inner_text("main")
    page.get_by_role("link", name="letter.txt, paragraph 2").first.click()
    assert page.inner_text(".event.chosen .quote b") == page.inner_text("mark.chosen") == "collapsed"
    page.locator("mark").first.click()
    assert page.inner_text(".event.chosen .quote b") == "leaked"
    page.get_by_role("link", name="All documents").click()
    assert words(page) == WORDS


def test_filters_live_in_the_address_and_back_undoes_each(page):
    run()
    visit(page, INDEX)
    page.get_by_label("Search").press_sequentially("CAFE 12")
    assert words(page) == ["shut"]
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("From").fill("2024-03-09")
    page.get_by_label("To", exact=True).fill("2024-05-01")
    assert words(page) == ["rang", "came", "collapsed", "shut", "pay"]
    page.select_option("[name=document]", label="letter.txt")
    page.select_option("#filters [name=factuality]", label="planned")
    page.reload()
    assert words(page) == ["pay"]
    assert page.inner_text("#count").startswith(
        "1 of 6 events, from 9 March 2024, to 1 May 2024, in letter.txt"
    )
    page.go_back()
    assert (words(page), page.input_value("#filters [name=factuality]")) == (
        ["rang", "came", "collapsed", "pay"],
        "",
    )
    for _ in range(4):
        page.go_back()
    assert (words(page), page.input_value("[name=search]"), page.input_value("[name=from]")) == (
        ["shut"],
        "CAFE 12",
        "",
    )
    page.go_back()
    assert words(page) == WORDS
    page.goto(page.url + "#from=soon&document=9&part=x&event=nothing&factuality=__proto__")
    assert words(page) == WORDS


def test_each_explanation_names_who_decided(page):
    marked = (
        "It {rose|3|3|h|2024-03-01} on {@1 March|2024-03-01}. "
        "It {fell|1|1|h|2024-03-02} on {@2 March|2024-03-02}, and {broke|5|5|h|}. "
        "It {sank|6|6|h|} {@that week|} and {rusted|7|7|h|2024-03-20} on {@20 March|2024-03-20}."
    )
    show(page, marked, date="2024-03-10")
    said = details(page, "fell")
    assert "2 March 2024. The model tied it to the words “2 March”." in said
    assert (
        "Starts after rose. Their dates decided. The model's own answer for these two was overruled." in said
    )
    assert "Starts before broke. The model decided, and was 99% sure." in said
    assert "Between 2 and 10 March 2024. That follows from" in details(page, "broke")
    assert "Planned. Its date lies after the document was written." in details(page, "rusted")

    show(page, marked, pins=["fell before rose"])
    assert "Starts before rose. You decided." in details(page, "fell")
    assert "your order or a surer date contradicts that" in details(page, "fell") + details(page, "rose")
    show(page, "It {rose|?|?|h|} and {fell|?|?|h|}.")
    assert "Is listed near fell. No date and no answer of the model settles their order." in details(
        page, "rose"
    )


def test_the_keyboard_alone_corrects_and_saves(page):
    run()
    visit(page, LETTER)

    def tab_to(name, key="Tab"):
        for _ in range(40):
            page.keyboard.press(key)
            if (
                page.evaluate("(e => e.ariaLabel || e.name || e.id || e.textContent)(document.activeElement)")
                == name
            ):
                return
        raise AssertionError(f"the keyboard does not reach {name}")

    tab_to("Details of “rang”")
    page.keyboard.press("Enter")
    tab_to("date")
    page.keyboard.type("3 mar 2024 9:05\n")
    assert (
        "Sunday 3 March 2024" in page.inner_text("#events") and page.inner_text(".chosen .clock") == "09:05"
    )
    page.keyboard.press("Escape")
    assert page.locator(".details").count() == 0
    assert page.evaluate("document.activeElement.ariaLabel") == "Details of “rang”"
    tab_to("The text, with its events marked")
    tab_to("save", "Shift+Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    [record] = json.loads(Path(download.value.path()).read_text())["corrections"]
    name = download.value.suggested_filename
    assert (name, record["date"]) == (
        "out.corrections-1-letter.json",
        "2024-03-03T09:05",
    )


def test_corrections_make_the_round_trip_and_outlast_an_edit(page, caplog):
    run()
    visit(page, LETTER)
    correct(page, "came", factuality="happened", order="before", other="rang")
    assert words(page)[:3] == ["leaked", "came", "rang"]
    page.get_by_role("link", name="All documents").click()
    correct(page, "leaked")
    correct(page, "collapsed", date="8 March 2024")
    correct(page, "pay", date="", factuality="hypothetical")
    correct(page, "shut")
    page.get_by_role("button", name="Undo: “shut” removed").click()
    page.reload()
    assert page.inner_text("#saved") == "7 changes not saved."
    path = save(page)
    saved = json.loads(path.read_text())["corrections"]
    assert (path.name, len(saved), page.inner_text("#saved")[:6]) == ("out.corrections.json", 7, "Saved.")
    assert [(each.get("date_text"), each.get("wrong_date_text")) for each in saved if "date" in each] == [
        *((None, None), ("8 March", None), (None, "May")),
    ]

    edited = CASE | {"letter": "Dear Sir,\n\n" + CASE["letter"].replace("Keel will", "Nothing makes them")}
    letter, _ = run(edited)
    assert [(e.event.id, e.event.text, e.date, e.factuality) for e in letter.events][:3] == [
        *(("e3", "came", "", "happened"), ("e2", "rang", "", "happened")),
        ("e4", "collapsed", "2024-03-08", "happened"),
    ]
    assert caplog.text.count("Keel will [pay] in May.") == 2
    visit(page, INDEX)
    assert page.is_hidden("#saving") and "disagree" not in page.inner_text("#events")
    assert "Starts before rang. You decided." in details(page, "came")
    assert "8 March 2024. You decided." in details(page, "collapsed")
    page.get_by_text("7 corrections, of which 2 could not be applied").click()
    page.get_by_role("button", name="Undo: “leaked” removed").click()
    correct(page, "came", factuality="planned")
    save(page, "out.corrections (1).json")
    letter, _ = run(edited)
    found = {each.event.text: each.factuality for each in letter.events}
    assert ("leaked" in found, found["came"], sum(bool(e.problem) for e in letter.corrections)) == (
        True,
        "planned",
        2,
    )


def test_dates_are_read_as_people_type_them_and_a_wrong_one_is_refused(page):
    show(page, "It {fell|1|1|h|}.")
    typed = {
        "2024": "2024",
        "2024-3-2": "2024-03-02",
        "March 2nd, 2024": "2024-03-02",
        "sept 2024": "2024-09",
    }
    typed |= {
        "2 March 2024, 14:05": "2024-03-02T14:05",
        "2024-03-02T14:05:09": "2024-03-02T14:05:09",
        " ": "",
    }
    typed |= dict.fromkeys(
        ["03/04/2024", "30 February 2024", "2 March", "2024-13", "2024 14:05", "2 Mai 2024"]
    )
    assert page.evaluate("all => all.map(readDate)", list(typed)) == list(typed.values())
    spelt = {
        "-0043-03-15": "15 March 44 BC",
        "1990/1999": "1990 to 1999",
        "2024-03-02T14Z": "2 March 2024, 14:00 UTC",
    }
    assert page.evaluate("all => all.map(spellDate)", list(spelt)) == list(spelt.values())
    for fields in ({"date": "03/04/2024"}, {"date": "2024", "until": "2023"}):
        correct(page, "fell", **fields)
        assert page.is_hidden("#saving") and page.locator(".editor input:invalid").count() == 1


def test_text_stays_text(page):
    text = "🙂 </script><img src=x onerror=alert(1)> <b>It</b> {fell\nover|1|1|h|} & 🙂 {rose|2|2|h|}."
    [timeline] = run({"<i>#?%": text})
    visit(page, INDEX)
    page.get_by_role("link", name="<i>#?%.txt", exact=True).click()
    assert (page.text_content("#text"), page.locator("img").count()) == (timeline.document.text, 0)
    correct(page, "rose")
    save(page)
    assert [each.event.text for each in run({"<i>#?%": text})[0].events] == ["fell over"]


@pytest.mark.parametrize("path", [INDEX, LETTER])
def test_a_phone_cuts_nothing_off_and_axe_finds_nothing_serious(page, axe, path):
    run(CASE | {"w" * 90: "It {fell|1|1|m|} at " + "w" * 90 + "."})
    visit(page, path)
    correct(page, "leaked")
    correct(page, "collapsed", date="2024-03-07 10:00")
    page.click("#corrections summary")
    assert axe() == []
    page.set_viewport_size(PHONE)
    cut = page.locator("main :is(h2, .clock, .quote, dd, input, select, button)").evaluate_all(
        """all => all.filter((e) => e.getBoundingClientRect().right > innerWidth
            || (!e.name && e.scrollWidth > e.clientWidth + 1)).map((e) => e.outerHTML)"""
    )
    assert (cut, scrolls_sideways(page)) == ([], False)


def test_a_long_list_comes_in_parts_and_paper_gets_all_of_it(page):
    show(
        page, "\n".join(f"Pump {n} {{tripped|{n}|{n}|{'hn'[n == 209]}|}}." for n in range(210)) + "\nThe end."
    )
    assert len(words(page)) == 200
    page.get_by_role("button", name="Later").click()
    assert page.locator(".quote").first.inner_text() == "Pump 200 tripped."
    paper = printed(page)
    assert [paper.count(f"Pump {n} tripped") for n in (0, 209)] == [2, 2] and len(words(page)) == 10
    assert all(
        part in paper for part in ("No date", "did not happen", "the model's guess", "The end.", "Model:")
    )
    assert "Details" not in paper
    page.go_back()
    assert len(words(page)) == 200
    page.get_by_label("Search").fill("pump 209")
    assert "1 of 210 events, with “pump 209”" in printed(page)
