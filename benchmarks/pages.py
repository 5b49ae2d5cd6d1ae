"""How soon the index and a document's page open, filter and take a correction, in Chromium.

    python benchmarks/pages.py [EVENTS]     default: 20000

The events are those of the training corpus, read as its markup says, so no model runs. The index has them in
their own documents, and the other page in one long one. Each time is a median of five, up to the next paint.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from itertools import accumulate, cycle
from pathlib import Path
from statistics import median

import numpy as np
from common import timed
from playwright.sync_api import sync_playwright

from llm_etre import make_timeline, save_timelines
from llm_etre.corpora.markup import read_markup

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests" / "timeline"))
from labelled import Labelled  # noqa: E402

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
FILTER = """([name, value]) => {
    const control = document.getElementById("filters").elements[name];
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
}"""
CLICK = "(selector) => document.querySelector(selector).click()"
STEPS = {
    "search": (FILTER, ["search", "the e"]),
    "dates": (FILTER, ["from", "2015-01-01"]),
    "factuality": (FILTER, ["factuality", "happened"]),
    "clear": (CLICK, "#clear"),
    "details": (CLICK, ".toggle"),
    "remove": (CLICK, ".editor [type=button]"),
}


def _with_near_pairs(part):
    """Ordering is not what is timed here."""
    rows = np.flatnonzero(np.diff(part.pairs)[:, 0] <= 2)
    arrays = {name: getattr(part, name)[rows] for name in ("pairs", "points", "probabilities", "coreference")}
    return replace(part, labels=[part.labels[row] for row in rows], **arrays)


class Joined(Labelled):
    """Reads the texts as one document, with no pairs between them."""

    def __init__(self, texts):
        super().__init__(*texts)
        self._texts = texts

    def annotator(self, documents, detect):
        parts = [_with_near_pairs(self._annotation(text)) for text in self._texts]
        offsets, events, times = (
            [0, *accumulate(sizes)]
            for sizes in zip(
                *((len(t.document.text) + 2, len(t.labels), len(t.timexes)) for t in self._texts), strict=True
            )
        )

        def every(name):
            return [(n, item) for n, part in enumerate(parts) for item in getattr(part, name)]

        def moved(n, span):
            return span[0] + offsets[n], span[1] + offsets[n]

        whole = replace(
            parts[0],
            events=[moved(n, span) for n, span in every("events")],
            timexes=[replace(each, span=moved(n, each.span)) for n, each in every("timexes")],
            links=[replace(e, event=e.event + events[n], time=e.time + times[n]) for n, e in every("links")],
            pairs=np.concatenate([part.pairs + events[n] for n, part in enumerate(parts)]),
            **{name: [item for _, item in every(name)] for name in ("factuality", "labels")},
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in ("points", "probabilities", "coreference")
            },
        )
        return [whole]


def texts_with(events):
    texts = []
    for text in cycle(read_markup(ROOT / "corpus" / "train")):
        texts.append(text)
        if (events := events - len(text.labels)) <= 0:
            break
    return texts


def measure(browser, path):
    times = {name: [] for name in ("open", *STEPS)}
    for _ in range(5):
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
        page.goto(path.as_uri())
        times["open"].append(page.evaluate(PAINTED))
        for name, (action, argument) in STEPS.items():
            script = (
                f"async (x) => {{ const t = performance.now(); ({action})(x); return await {PAINTED} - t; }}"
            )
            times[name].append(page.evaluate(script, argument))
        summary = page.inner_text("#summary")
        page.close()
    steps = ", ".join(f"{name} {median(own):.0f} ms" for name, own in times.items())
    print(f"{path.name}, {path.stat().st_size / 1e6:.1f} MB. {summary}\n  {steps}", flush=True)


texts = texts_with(int(sys.argv[1]) if sys.argv[1:] else 20_000)
with tempfile.TemporaryDirectory() as scratch:
    model, root = Labelled(*texts), Path(scratch)
    timelines = [make_timeline(text, model, id=str(n)) for n, text in enumerate(model.texts)]
    whole = make_timeline("\n\n".join(model.texts), Joined(texts))
    for result, name in ((timelines, "case"), (whole, "long.html")):
        _, seconds = timed(lambda result=result, name=name: save_timelines(result, root / name))
        print(f"writing {name}, {len(whole.events)} events: {seconds:.1f} s", flush=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(browser, root / "case" / "index.html")
        measure(browser, root / "long.html")
