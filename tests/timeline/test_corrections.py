import json
import random
import textwrap
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import DEMO_PAIRS, read_rows, write
from labelled import Labelled

from llm_etre import InputError, Prediction, load_scheme, make_chronology, make_timeline, make_timelines
from llm_etre.corpora.corrections import Anchor
from llm_etre.documents import Document, Event
from llm_etre.encoder.inputs import Inputs
from llm_etre.encoder.recipe import Recipe
from llm_etre.encoder.targets import UNKNOWN, passage_targets
from llm_etre.experiments.training_data import gather
from llm_etre.timeline.anchors import AnchorSearch, anchors_of
from llm_etre.timeline.pins import Pin
from llm_etre.timeline.quotes import Quoter

STORY = (
    "Ann {packed|1|1|h|} her bags and {left|2|2|h|2024-03-02} the flat on {@2 March|2024-03-02}. "
    "Her brother {waved|3|3|h|} from the gate. It {rained|4|4|h|2024-03-05} on {@5 March|2024-03-05}."
)
PACKED = "Ann [packed] her bags and left the flat on 2 March."
LEFT = "Ann packed her bags and [left] the flat on 2 March."
WAVED, RAINED = "Her brother [waved] from the gate.", "It [rained] on 5 March."


def anchor(quote):
    return dict(zip(("prefix", "exact", "suffix"), quote.replace("]", "[").split("["), strict=True))


def change(quote, other=None, document="text", **what):
    return {"document": document, "event": anchor(quote), **what} | (
        {"other": anchor(other)} if other else {}
    )


def save(*changes, name="text.corrections.json"):
    return write(name, json.dumps({"format": 1, "corrections": changes}))


def corrected(*changes, marked=STORY, **options):
    model = Labelled(marked)
    return make_timeline(model.texts[0], model, corrections=save(*changes), **options)


def seen(timeline, *columns):
    return [tuple(row[column] for column in columns) for row in timeline.event_rows()]


def test_a_removed_event_leaves_the_others_their_ids_dates_and_order():
    timeline = corrected(change(PACKED, remove=True), change(WAVED, remove=True))
    assert seen(timeline, "event_id", "date") == [("e2", "2024-03-02"), ("e4", "2024-03-05")]
    assert timeline.relation("e2", "e4").label == "BEFORE"


def test_a_date_moves_its_event_and_outranks_the_model():
    timeline = corrected(change(WAVED, date="2024-02", end_date="2024-04"), change(RAINED, date=""))
    rows = [row for row in seen(timeline, "event", "date", "end_date", "corrected") if row[0] != "packed"]
    assert rows == [
        ("waved", "2024-02", "2024-04", "date"),
        ("left", "2024-03-02", None, None),
        ("rained", None, None, "date"),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([], "planned"),
        ([change(RAINED, date="2024-03-03")], "happened"),
        ([change(RAINED, factuality="happened")], "happened"),
        ([change(RAINED, factuality="negated")], "negated"),
    ],
)
def test_factuality_is_the_users_or_follows_the_corrected_date(changes, expected):
    assert dict(seen(corrected(*changes, date="2024-03-04"), "event", "factuality"))["rained"] == expected


def test_an_order_is_a_pin_on_the_starts():
    timeline = corrected(change(PACKED, LEFT, order="after"))
    relation = timeline.relation("packed", "left")
    assert (relation.source, relation.label, timeline.events[0].event.text) == ("pin", "AFTER", "left")


def test_a_table_of_pins_finds_its_events_by_their_quotes_too():
    model = Labelled("Cy {left|1|1|h|}. Bo {left|2|2|h|} at noon. Ann {waved|3|3|h|}.")
    evidence = "Bo <e1>left</e1> at noon. Ann <e2>waved</e2>."
    pin = Pin("e1", "after", "e2", words=("left", "waved"), evidence=evidence)
    timeline = make_timeline(model.texts[0], model, pins=[pin])
    assert [(r.first.id, r.second.id) for r in timeline.judged if r.source == "pin"] == [("e2", "e3")]


def test_what_contradicts_a_later_correction_is_listed_and_stops_nothing(caplog):
    timeline = corrected(
        change(PACKED, LEFT, order="after"),
        change(LEFT, WAVED, order="after"),
        change(PACKED, WAVED, order="before"),
        change(PACKED, date="2024-05"),
        change(WAVED, date="2024-04"),
    )
    problems = [each.problem for each in timeline.corrections]
    assert problems[:3] == ["that contradicts a pin or a later correction", "", ""]
    assert sorted(problems[3:]) == ["", "that date contradicts an order that you set"]
    assert caplog.text.count("contradicts") == 2


def test_of_several_files_the_latest_change_holds_even_an_undo():
    early, late = "2025-01-01T10:00:00Z", "2025-01-01T11:30:00+01:00"
    model = Labelled(STORY)
    write("story.txt", model.texts[0])
    save(
        change(PACKED, remove=True, made=late, undone=True),
        change(WAVED, date="2024-03-04", made=late),
        name="story.corrections (1).json",
    )
    save(
        change(PACKED, remove=True, made=early),
        change(WAVED, date="2024-03-03", made=early),
        change(RAINED, remove=True),
        name="story.corrections.json",
    )
    save(change(LEFT, remove=True), name="other.corrections.json")
    assert seen(make_timeline("story.txt", model), "event", "date") == [
        *(("packed", None), ("left", "2024-03-02"), ("waved", "2024-03-04")),
    ]
    assert len(make_timeline("story.txt", model, corrections=[]).events) == 4


def test_a_corrected_date_leads_its_row_and_rows_that_share_an_id_share_no_complaint(caplog):
    model = Labelled(STORY, "Bo {rang|1|1|h|2024-03-03} on {@3 March|2024-03-03}.")
    frame = pandas.DataFrame({"id": "a", "text": model.texts})
    path = save(change("Bo [rang] on 3 March.", document="a", date="2024-03-09"))
    rows = make_chronology(make_timelines(frame, model, corrections=path)).rows()
    assert (rows[-1]["event"], rows[-1]["corrected"], caplog.text) == ("rang", "date", "")


def follow(before, after):
    """Where the anchor of the bracketed word in `before` lies in `after`, shown with brackets."""
    text, event = before.replace("[", "").replace("]", ""), (before.index("["), before.index("]") - 1)
    words = text[slice(*event)]
    events = [Event.at("", text, *span) for span in AnchorSearch(text).places(words)]
    made = anchors_of(Quoter(Document("", text), "", []), events)[[e.span for e in events].index(event)]
    plain = after.replace("[", "").replace("]", "")
    span = AnchorSearch(plain).find(Anchor(**made.model_dump()))
    return f"{plain[: span[0]]}[{words}]{plain[span[1] :]}" if span else plain


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Bo left. Then Ann [left] too.", "Cy left early. Bo left. It was dark. Then Ann [left] too."),
        ("Bo left. Then Ann [left] too.", "Then Ann [left] too. Bo left."),
        ("Bo left. Then Ann [left] too.", "Then Ann [left] too."),
        ("Bo left. Then Ann [left] too.", "Bo left."),
        ('"We [left] at once," he said.', "> \u201cWe\r\n> [left] at once\u201d, he said."),
        ("The pumpp [stopped] in the night.", "The old pump suddenly [stopped] in the night."),
        ("The pump [stopped] in the night.", "A fan stopped, and nobody knew why."),
        ("The pump did [stop] in the night.", "The pump did stopple in the night."),
        ("The pump [stopped] at 9 in the night.", "The pump stopped at 11 in the night."),
        (
            "The left pump [stopped] at noon. The right pump stopped at noon.",
            "The right pump stopped at noon.",
        ),
        ("He [left]. He then left home.", "She left. He then left home."),
        (
            "1 May\n\nSlept well.\n\n2 May\n\n[Slept] well.",
            "1 May\n\nSlept well.\n\n2 May\n\n[Slept] well.\n\nSlept well.",
        ),
        ("1 May\n\nSlept well.\n\n2 May\n\n[Slept] well.", "1 May\n\nSlept well."),
        ("It rang. " * 60 + "It [rang]. It rang.", "Hi. " + "It rang. " * 60 + "It [rang]. It rang."),
        ("It rang. " * 60 + "It [rang]. It rang.", "It rang. " * 63),
        ("It was re[built] in May.", "We built it. It was re[built] in May."),
    ],
)
def test_an_anchor_follows_its_words_and_never_takes_a_look_alike(before, after):
    assert follow(before, after) == after


@pytest.mark.parametrize("seed", range(30))
def test_anchors_survive_added_moved_and_deleted_sentences_and_wrapping(seed):
    rng = random.Random(seed)
    pool = [
        f"{who} {verb} the {what} {when}."
        for who in ("Ann", "The crew")
        for verb in ("checked", "sold")
        for what in ("pump", "old valve")
        for when in ("today", "at 9")
    ]
    own, *others = rng.sample(pool, 9)
    marked = own.replace("checked", "[checked]").replace("sold", "[sold]")
    before = " ".join(rng.sample([marked, *others[:5]], 6))
    moved = textwrap.fill(" ".join(rng.sample([marked, *others[2:]], 7)), 40)
    deleted = " ".join(others[:5])
    assert (follow(before, moved), follow(before, deleted)) == (moved, deleted)


def test_the_same_command_applies_a_folders_corrections_after_an_edit_and_lists_the_rest(cli):
    write("case/b.txt", "Bo rang.")
    write("case/a.txt", "Hello. The old pump stopped on\n5 May 2020. The crew mended it.")
    save(
        change("The pump [stopped] on 5 May 2020.", document="a", date="2020-05-06"),
        change("The crew [mended] it.", document="a", remove=True),
        change("[The] crew mended it.", document="a", factuality="hypothetical"),
        change("The fan [broke].", document="a", remove=True),
        change("It [fell].", document="gone", remove=True),
        name="case/case.corrections(2).json",
    )
    said = cli("timeline", "case", "-o", "out").err
    for part in (
        "3 of 5 corrections match",
        'a: "The fan [broke]." is removed, but',
        "no such document",
        "no longer an event",
    ):
        assert said.count(part) == 1
    rows = {row["event"]: row for row in read_rows("out/chronology.csv")}
    assert (rows["stopped"]["date"], rows["stopped"]["corrected"]) == ("2020-05-06", "date")
    assert "mended" not in rows and "skipped" not in said


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("{", "not valid JSON"),
        ("[]", "no corrections file"),
        ('{"format": 2, "corrections": []}', "upgrade llm-etre"),
        ([change(LEFT)], "correction 1: give exactly one of remove, date"),
        ([change(LEFT, date="2 March")], "'2 March' is no time"),
        ([change(LEFT, date="T14:00")], "is no date"),
        ([change(LEFT, date="2024", end_date="2023")], "ends before it starts"),
        ([change(LEFT, order="before")], "order and other go together"),
        ([change(LEFT, factualty="negated")], "factuality"),
        ([change("It [ ] fell.", remove=True)], "event.exact"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, problem):
    path = write("text.corrections.json", content) if isinstance(content, str) else save(*content)
    with pytest.raises(InputError, match=problem):
        make_timeline("Ann left.", Labelled("Ann left."), corrections=path)


LESSONS = (
    change(PACKED, remove=True),
    change(PACKED, factuality="planned"),
    change(WAVED, factuality="negated"),
    change(RAINED, remove=True, undone=True),
    change(RAINED, date="1999"),
    change("On 1 May he [wrote] of 2 May.", date="2024-05-01", date_text="1 May", wrong_date_text="2 May"),
    change(LEFT, WAVED, order="after"),
    change("Bo [ate] and ran.", "Bo ate and [ran].", order="equal"),
)


def test_training_takes_only_what_the_user_changed_as_gold(tiny):
    from transformers import AutoTokenizer

    data, _ = gather([save(*LESSONS)], [DEMO_PAIRS], None, Path())
    [pairs] = data.train
    assert [(pair.marked(), label) for pair, label in zip(pairs.pairs, pairs.labels, strict=True)] == [
        (
            "Ann packed her bags and <e1>left</e1> the flat on 2 March. "
            "Her brother <e2>waved</e2> from the gate.",
            "AFTER",
        ),
        ("Bo <e1>ate</e1> and <e2>ran</e2>.", "EQUAL"),
    ]
    inputs, known = Inputs(AutoTokenizer.from_pretrained(tiny("bert")), 128, Recipe()), []
    for text, tokenised in zip(data.texts, inputs.tokenise([t.document for t in data.texts]), strict=True):
        [(_, targets)] = passage_targets(text, tokenised, inputs)
        assert not (targets.references.any() or len(targets.states) or np.any(targets.timex_tags != UNKNOWN))
        known.append([each[each != UNKNOWN].tolist() for each in (targets.event_tags, targets.links)])
    assert known == [[[0], []], [[2], []], [[], [1, 0]]]


def test_corrections_alone_need_dev_data_and_a_model_that_finds_events(cli, tiny):
    command = ("train", save(*LESSONS), "--base", tiny("bert"), "-o", "model")
    assert "give --dev" in cli(*command, code=2).err
    assert "add markup" in cli(*command, "--dev", DEMO_PAIRS, code=2).err


def test_the_bundled_model_learns_from_corrections(cli):
    text = "The pump stopped, and the crew mended it."
    assert {"stopped", "mended"} <= {each.event.text for each in make_timeline(text).events}
    path = save(change("The pump stopped, and the crew [mended] it.", remove=True))
    dev = write("dev.csv", 'text,label\n"She <e1>packed</e1>, and then she <e2>left</e2>.",before\n')
    cli("train", path, "--dev", dev, "--epochs", 8, "--patience", 8, "-o", "mine")
    assert "mended" not in {each.event.text for each in make_timeline(text, "encoder:mine").events}


def test_a_predictor_of_pairs_is_not_asked_about_a_removed_event_and_keeps_its_scheme():
    class InTextOrder:
        scheme = load_scheme("tbdense")

        def predict(self, pairs):
            assert not any("waved" in (pair.first.text, pair.second.text) for pair in pairs)
            return [Prediction(pair, self.scheme, "BEFORE", probabilities={"BEFORE": 0.9}) for pair in pairs]

    path = save(change(WAVED, remove=True), change(PACKED, LEFT, order="after"))
    terms = ["packed", "left", "waved", "rained"]
    timeline = make_timeline(Labelled(STORY).texts[0], InTextOrder(), terms=terms, corrections=path)
    assert seen(timeline, "event_id") == [("e2",), ("e1",), ("e4",)]
    relation = timeline.relation("e1", "e2")  # whether one includes the other, the user has not said
    assert (relation.source, relation.points["ss"], relation.label) == ("pin", "after", "VAGUE")
