"""A timeline, or a collection's chronology, as one HTML file that works offline."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from llm_etre._util.pages import page_templates
from llm_etre.corpora.corrections import FORMAT_VERSION, file_name
from llm_etre.timeline.chronology.result import Chronology, days_of
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.page_data import Data, correction_data
from llm_etre.timeline.result import Timeline

_FILES = Path(__file__).with_name("page_files")


def page(timeline: Timeline, data: Data, collection: str = "", link: str = "") -> str:
    """`data` is the timeline's `document_data`. In a collection, `link` leads from the index to this page."""
    document = timeline.document
    # The text goes in as pieces, since JavaScript counts characters otherwise than Python does.
    marks = {each.event.span: number for number, each in enumerate(timeline.events)}
    cuts = sorted({0, len(document.text), *(at for span in marks for at in span)})
    own = {
        "entries": [(days_of(each.bounds), [(0, n)], []) for n, each in enumerate(timeline.events)],
        "pieces": [marks.get(span, document.text[slice(*span)]) for span in pairwise(cuts)],
        "words": {n: w for span, n in marks.items() if len((w := document.text[slice(*span)]).split()) > 1},
        "bars": [(each.rank, each.lasts_to, each.earliest, each.latest) for each in timeline.events],
        "index": link and "../index.html",
        # Named after the input, beside which it is then found.
        "saveAs": file_name(collection, Path(link).stem) if link else file_name(timeline.file or document.id),
    }
    return _render("document.html", data["name"], [data], own, timeline)


def index(title: str, chronology: Chronology, documents: Sequence[Data], strays: Sequence[Located]) -> str:
    """`strays` are the corrections of no document, which saving must not lose."""
    places = {m: (m.document, n) for each in chronology.documents for n, m in enumerate(each.mentions)}
    own = {
        "entries": [
            (entry.days, [places[m] for m in entry.mentions], [places[m] for m in entry.dissenting])
            for entry in chronology.entries
        ],
        "links": [each.link for each in chronology.documents],
        "strays": [correction_data(each, {}) for each in strays],
        "saveAs": file_name(title),
    }
    return _render("index.html", title, documents, own, chronology)


def _render(
    template: str,
    title: str,
    documents: Sequence[Data],
    own: Mapping[str, Any],
    result: Timeline | Chronology,
) -> str:
    data = {"documents": documents, "format": FORMAT_VERSION, **own}
    return page_templates(_FILES).get_template(template).render(title=title, result=result, data=data)
