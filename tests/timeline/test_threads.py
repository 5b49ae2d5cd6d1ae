"""A quoted message has its own date and sender, whichever date the model took for it."""

from dataclasses import replace

import pytest
from labelled import Labelled

from llm_etre import make_timeline
from llm_etre.annotations import DOCUMENT_DATE, LinkKind, Reference, TimeLink
from llm_etre.dates.normaliser import Direction

OWN = "I {paid|2|2|h|2023-05-15} {@yesterday|2023-05-15}."
QUOTED = "It {failed|1|1|h|2023-04-30} {@yesterday|2023-04-30}. I {called|1|1|h|}."
SENT = "{@1 May 2023 09:00|2023-05-01T09:00}"


class Confused(Labelled):
    """Counts each "yesterday" from the other message's date, and puts every event on the document's."""

    def annotator(self, documents, detect):
        [annotation] = super().annotator(documents, detect)
        starts = [timex.span[0] for timex in annotation.timexes]
        sent, quoted = (starts.index(self.texts[0].index(w)) for w in ("1 May", "yesterday. I called"))
        times = [DOCUMENT_DATE if n in (sent, quoted) else sent for n in range(len(starts))]
        timexes = [
            replace(timex, value=None, references=[Reference(time, Direction.SAME, 1.0)])
            for timex, time in zip(annotation.timexes, times, strict=True)
        ]
        wrong = [TimeLink(n, DOCUMENT_DATE, LinkKind.STARTS_IN, 0.99) for n in range(len(annotation.events))]
        return [replace(annotation, timexes=timexes, links=[*annotation.links, *wrong])]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        f"{OWN}\n\nOn {SENT}, Bo Ng wrote:\n> {QUOTED}",
        f"{OWN}\n\nOn {SENT}, Bo Ng <bo@ng.example>\nwrote:\n\n> {QUOTED}",
        f"From: Ann\n\nOn {SENT}, Bo Ng wrote:\n> {QUOTED}\n\n{OWN}",
        f"{OWN}\n\n-----Original Message-----\nFrom: Bo Ng\nSent: {SENT}\nTo: Ann\nSubject: It\n\n{QUOTED}",
    ],
)
def test_each_message_counts_from_its_own_date(text, ending):
    model = Confused(text.replace("\n", ending))
    rows = make_timeline(model.texts[0], model, date="2023-05-16").event_rows()
    assert {row["event"]: (row["date"], row["speaker"] == "Bo Ng") for row in rows} == {
        "paid": ("2023-05-15", False),
        "failed": ("2023-04-30", True),
        "called": (None, True),
    }


def test_a_memos_headers_quote_nothing():
    model = Confused(f"MEMO\nFrom: Bo Ng\nDate: {SENT}\n\n{QUOTED}")
    rows = make_timeline(model.texts[0], model, date="2023-05-01").event_rows()
    assert {row["event"]: row["date"] for row in rows}["called"] == "2023-05-01"
