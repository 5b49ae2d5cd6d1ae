"""How far a second labelling agrees with the first, by the figures that timelines are scored with.

python corpus/agreement.py
"""

from pathlib import Path

from llm_etre.corpora.markup import read_markup
from llm_etre.dates.periods import CALENDAR
from llm_etre.timeline.scoring import score_events


def rows(text):
    """A range of positions counts at its middle. An event with no place comes first."""
    for event, label in zip(text.document.events, text.labels, strict=True):
        date = label.dates.start
        yield {
            "event": event.text,
            "offset": event.start,
            "factuality": label.factuality,
            "date": date.value if date and date.scale == CALENDAR else None,
            "rank": -1000 if label.start[1] == float("inf") else sum(label.start),
        }


first = {text.document.id: text for text in read_markup(Path(__file__).with_name("dev"))}
second = read_markup(Path(__file__).with_name("second-labelling.txt"))
for name, value in score_events((list(rows(text)), first[text.document.id]) for text in second).items():
    print(f"{name}: {value:.1f}")
