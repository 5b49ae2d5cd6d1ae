import json
import random
from pathlib import Path

import openpyxl
import pandas
import pytest
from conftest import read_rows, write
from labelled import Labelled
from office_files import as_html, as_pdf, as_word, mail, wrapped

from llm_etre import (
    EncoderPredictor,
    InputError,
    make_chronology,
    make_timeline,
    make_timelines,
    save_timelines,
)
from llm_etre._util.files import PACKAGE
from llm_etre.corpora.markup import read_markup


def on(day, word, position=1, factuality="h"):
    """A dated event in the markup."""
    return f"{{{word}|{position}|{position}|{factuality}|{day}}} on {{@{day}|{day}}}"


def undated(word, position=1):
    return f"{{{word}|{position}|{position}|h|}}"


def timelines(*marked, dates=None, **columns):
    model = Labelled(*marked)
    frame = pandas.DataFrame({"text": model.texts, "date": dates, **columns})
    return list(make_timelines(frame, model))


def rows(*marked, **options):
    return make_chronology(timelines(*marked, **options)).rows()


def events(*marked, **options):
    return [(row["event"], row["mentions"]) for row in rows(*marked, **options)]


def test_undated_events_stand_between_the_dated_ones_that_bound_them():
    found = rows(
        f"It {undated('drifted')}.",
        f"He {undated('packed', 1)}, {on('2024-03-02', 'left', 2)}, {undated('sailed', 3)} and "
        f"{on('2024-03-09', 'landed', 4)}.",
        f"She {on('2024-03-20', 'wrote', 2)}. She {on('2024-03-05', 'rang', 1)}. {on('1999', 'wed', 0)}.",
    )
    assert [row["event"] for row in found] == "wed packed left sailed rang landed wrote drifted".split()
    limits = {row["event"]: (row["earliest_date"], row["latest_date"]) for row in found}
    assert limits["sailed"] == ("2024-03-02", "2024-03-09")
    assert limits["packed"] == (None, "2024-03-02") and limits["drifted"] == (None, None)


def test_an_undated_event_does_not_cut_a_day_in_two():
    found = events(
        f"It {on('2024-03-02', 'rose', 1)} and {undated('drifted', 2)}.",
        f"It {on('2024-03-02T13:00', 'fell')}.",
    )
    assert [event for event, _ in found] == ["rose", "fell", "drifted"]


def test_times_in_different_zones_are_compared():
    found = events(f"It {on('2024-03-02T09:00-05:00', 'rose')}.", f"It {on('2024-03-02T13:00Z', 'fell')}.")
    assert found == [("fell", 1), ("rose", 1)]


@pytest.mark.parametrize("seed", range(5))
def test_the_order_keeps_every_date_and_every_documents_ranks(seed):
    rng, marked = random.Random(seed), []
    for document in range(5):
        days = sorted(rng.choices(range(10, 20), k=6))
        words = [(f"w{document}x{n}", n, f"2024-03-{day}") for n, day in enumerate(days)]
        own = [rng.choice((on(day, word, n), undated(word, n))) for word, n, day in words]
        marked.append(" ".join(f"It {each}." for each in rng.sample(own, 6)))
    found = rows(*marked)
    dates = [row["date"] for row in found if row["date"]]
    assert dates == sorted(dates) and len(found) == 30
    for document in range(5):
        own = [row["event"] for row in found if row["event"].startswith(f"w{document}")]
        assert own == sorted(own)


def test_mentions_of_one_event_are_one_row_and_both_documents_keep_their_order():
    day = "2024-03-02"
    found = rows(
        f"The boiler {on(day, 'leaked', 1)}. Keel {on(day, 'replaced', 2)} the valve.",
        f"Ann {on(day, 'rang', 1)}. A valve was {on(day, 'replaced', 2)} by Keel. She {on(day, 'paid', 3)}.",
    )
    assert [row["event"] for row in found] == ["leaked", "rang", "replaced", "paid"]
    assert found[2]["sources"] == "1, paragraph 1 (e2); 2, paragraph 1 (e2)" and not found[2]["disagreement"]


def test_the_models_mentions_within_a_document_are_one_row():
    assert events("It {crashed|1|1|h||#a}. The {accident|1|1|h||#a} {hurt|2|2|h|} him.") == [
        ("crashed", 2),
        ("hurt", 1),
    ]


def test_a_row_says_where_its_sources_disagree():
    [row] = rows(
        f"The kitchen ceiling {on('2023-02-12', 'collapsed')}, she says.",
        f"The kitchen ceiling {on('2023-02-11', 'collapsed')}.",
        f"Her kitchen ceiling {on('2023-02-11', 'collapsed')}.",
        dates=["2023-03-01"] * 3,
    )
    assert (row["date"], row["mentions"]) == ("2023-02-11", 3)
    assert row["disagreement"] == "2023-02-11 in 2, paragraph 1; 2023-02-12 in 1, paragraph 1"


@pytest.mark.parametrize(
    "texts",
    [
        (f"Pump 2 {on('2024-03-02', 'tripped')}.", f"Pump 3 {on('2024-03-02', 'tripped')}."),
        (f"We {on('2024-03-02', 'called')} Brightway.", f"We {on('2024-03-02', 'called')} Norcott."),
        (f"The alarm {on('2024-03-02', 'rang')}.", f"The alarm never {on('2024-03-02', 'rang', 1, 'n')}."),
        (f"The surveyor {on('2024-03-02', 'came')}.", f"Our surveyor {on('2024-03-20', 'came')}."),
        (f"The surveyor {on('2024-03-02', 'came')}.", f"Our surveyor {on('2024-03-03', 'came')}."),
        (f"The patient {undated('slept')} well.", f"The patient {undated('slept')} well. "),
        (f"The pump {on('2024-03-02', 'tripped')}. The pump {on('2024-03-02', 'tripped', 2)} again.",),
    ],
)
def test_look_alike_events_stay_apart(texts):
    assert [count for _, count in events(*texts)] == [1, 1]


def test_a_mention_that_fits_two_events_joins_neither():
    found = events(
        f"The surveyor {on('2024-03-02', 'inspected')} the flat.",
        f"The surveyor {on('2024-03-20', 'inspected')} the flat.",
        f"Our surveyor {undated('inspected')} the flat.",
    )
    assert found == [("inspected", 1)] * 3


def test_the_development_cases_have_no_wrong_merge_where_the_reading_is_right():
    merged = 0
    for path in (PACKAGE.parent / "corpus" / "cases" / "dev").glob("*.txt"):
        texts = read_markup(path)
        for entry in make_chronology(timelines(*texts)).entries:
            ids = {texts[m.document].labels[int(m.row["event_id"][1:]) - 1].id for m in entry.mentions}
            assert len(entry.mentions) == 1 or (len(ids) == 1 and ids != {""}), entry
            merged += len(entry.mentions) - 1
    assert merged >= 30


@pytest.mark.parametrize(
    ("text", "quote", "speaker"),
    [
        (
            "It rained. Ann said that Bo did\nnot {go|1|1|n|} home. Fine.",
            "Ann said that Bo did not go home.",
            None,
        ),
        ('Hi. "I {left|1|1|h|}. It was late," said Bo. Bye.', '"I left. It was late," said Bo.', None),
        ("ANN: Why?\nBO: No idea. I {left|1|1|h|}.\nANN: Oh.", "I left.", "BO"),
        ("From: Ann Lee <a@b.example>\n\nI {left|1|1|h|}.", "I left.", "Ann Lee"),
        (
            "From: Ann\n\nNo.\n\nOn 3 May 2024 at 10:05, Bo Ng wrote:\n> Hi. I {left|1|1|h|}.",
            "I left.",
            "Bo Ng",
        ),
        ("From: Ann\n\nOn 3 May 2024, Bo wrote:\n> Why?\n\nI {left|1|1|h|}.", "I left.", "Ann"),
    ],
)
def test_a_row_quotes_its_whole_sentence_and_names_its_speaker(text, quote, speaker):
    [entry] = make_chronology(timelines(text)).entries
    [mention] = entry.mentions
    assert (mention.quote, mention.row["speaker"]) == (quote, speaker)
    assert mention.quote[slice(*mention.span)] == mention.row["event"]


def test_an_endless_sentence_is_cut_at_words():
    [mention] = (
        make_chronology(timelines("word " * 500 + undated("fell") + " word" * 500)).entries[0].mentions
    )
    assert set(mention.quote.split()) == {"\u2026", "word", "fell"} and len(mention.quote) < 1020
    assert mention.quote[slice(*mention.span)] == "fell"


def test_a_folder_gets_the_chronology_as_csv_and_as_a_workbook():
    every = timelines(
        f"=1+1 {on('2024-03-09', 'fell')}.", f"<r>It {on('2024-03-02', 'rose')}</r>", mentions=["a", "b"]
    )
    for _ in range(2):
        save_timelines(every, "out")
        Path("out/.llm-etre.json").unlink()  # so that the files are known by their content
    assert sorted(path.name for path in Path("out").iterdir()) == [
        *("chronology.csv", "chronology.xlsx", "documents", "events.csv", "index.html", "relations.csv"),
    ]
    table, columns = read_rows("out/chronology.csv"), list(read_rows("out/events.csv")[0])
    assert list(table[0])[: len(columns)] == columns and len(table[0]) == len(columns) + 6
    assert [(row["event"], row["mentions"]) for row in table] == [("rose", "b"), ("fell", "a")]
    assert table[1]["quote"] == "'=1+1 fell on 2024-03-09."
    book = openpyxl.load_workbook("out/chronology.xlsx")
    assert [(cell.value.strip(), cell.data_type) for cell in book["Chronology"]["E"]] == [
        *(("quote", "s"), ("<r>It rose on 2024-03-02</r>", "s"), ("=1+1 fell on 2024-03-09.", "s")),
    ]
    book.save("out/chronology.xlsx")
    with pytest.raises(InputError, match=r"chronology\.xlsx exists"):
        save_timelines(every, "out")


@pytest.fixture(scope="module")
def bundled():
    return EncoderPredictor(scheme="matres", dtype="float32", progress=False)


def test_one_text_gives_the_same_events_and_dates_in_every_format(bundled):
    text = (
        "On 6 February 2023 a pipe burst in the loft, and water flooded the kitchen of the flat below. "
        "A plumber replaced the pipe on 9 February.\n\n"
        "The ceiling collapsed two days later. "
        "The landlord never answered, and the tenant moved out in March."
    )
    files = {"a.txt": text.encode(), "b.txt": wrapped(text).encode(), "c.docx": as_word(text)}
    files |= {"d.pdf": as_pdf(text, 2), "e.html": as_html(text), "f.eml": bytes(mail(wrapped(text)))}
    Path("case").mkdir()
    for name, data in files.items():
        Path("case", name).write_bytes(data)
    day = "2023-05-16"  # the mail's own
    every = {timeline.file: timeline.event_rows() for timeline in make_timelines("case", bundled, date=day)}
    found = [
        sorted((row["event"], row["date"] or "", row["factuality"]) for row in own) for own in every.values()
    ]
    assert found == [found[0]] * 6 and ("burst", "2023-02-06", "happened") in found[0]
    places = [row["location"] for own in every.values() for row in own if row["event"] == "moved"]
    assert places == ["paragraph 2"] * 3 + ["page 3"] + ["paragraph 2"] * 2
    assert make_timeline("case/f.eml", bundled).date == day


def test_a_term_in_a_mails_subject_is_an_event(bundled):
    (message := mail("I left."))["Subject"] = "The boiler burst"
    Path("a.eml").write_bytes(bytes(message))
    rows = make_timeline("a.eml", bundled, terms=["burst", "left"]).event_rows()
    assert {row["event"]: row["location"] for row in rows} == {"burst": "headers", "left": "paragraph 1"}


def test_a_folder_names_once_what_it_cannot_read(cli):
    write("case/a.log", "Job began.\nJob failed.\n")
    write("case/b.txt", "Le patient a été admis le 3 mars et il est sorti le lendemain matin.")
    write("case/c.pdf", "no PDF")
    write("case/d.jpg", "")
    message = mail("I left.")
    message.add_attachment(b"", "image", "png", filename="photo.png")
    message.add_attachment(as_word("The roof fell."), "application", "octet-stream", filename="e.docx")
    Path("case/m.eml").write_bytes(bytes(message))
    result = cli("timeline", "case", "-o", "out", code=1)
    said = ("b.txt: it seems to be French", "c.pdf: it is damaged", "d.jpg", "attachment photo.png")
    assert [result.err.count(each) for each in said] == [1] * 4
    places = {row["event"]: (row["file"], row["location"]) for row in read_rows("out/chronology.csv")}
    assert (places["failed"], places["fell"]) == (("a.log", "line 2"), ("m.eml/e.docx", "paragraph 1"))
    cli("timeline", "case/a.log", "-o", "a.json")
    assert [json.loads(Path("a.json").read_text())[key] for key in ("format", "file")] == [2, "a.log"]


@pytest.mark.parametrize(("day", "mentions"), [("2024-03-02", [2]), ("2024-03-20", [1, 1])])
def test_a_date_in_its_sentence_counts_where_the_model_links_none(day, mentions):
    words = "Our surveyor {} the kitchen ceiling"
    found = rows(
        f"{words.format(undated('inspected'))} again on {{@{day}|{day}}}.",
        f"{words.format(on('2024-03-02', 'inspected'))}.",
    )
    assert [row["mentions"] for row in found] == mentions
    assert [row["date"] for row in found if row["date"]] == ["2024-03-02"]
