"""From news text to a timeline and its page, with a loaded model, on 1,000 to 100,000 words.

    python benchmarks/timelines.py

The text is one document of TimeBank's and AQUAINT's articles. The default language model is timed on the
smallest size alone, with no store.
"""

import re
import sys
import tempfile
from pathlib import Path

from common import measured, timed

from llm_etre import InputError, load_corpus, make_timeline, save_timelines
from llm_etre.predictors.factory import open_predictor


def news(words):
    corpora = (load_corpus(f"matres:{split}") for split in ("dev", "train"))
    text = "\n\n".join(dict.fromkeys(pair.document.text for corpus in corpora for pair in corpus.pairs)) * 3
    return text[: list(re.finditer(r"\S+", text))[words].start()]


def run(model, words):
    settings = {} if model.startswith("encoder:") else {"store": False}
    predictor, text = open_predictor(model, "matres", progress=False, **settings), news(words)
    make_timeline("She packed on 1 May 2020, then left.", predictor)

    def work():
        try:
            timeline = make_timeline(text, predictor, date="2000-01-15")
        except InputError:
            return "refused"
        with tempfile.TemporaryDirectory() as folder:
            save_timelines(timeline, Path(folder, "page.html"))
        return f"{len(timeline.events)} events, {len(timeline.judged)} pairs"

    outcome, seconds = timed(work)
    print(f"{outcome}, {seconds:.2f} s")


if sys.argv[2:]:
    run(sys.argv[1], int(sys.argv[2]))
else:
    cases = [("encoder:general", words) for words in (1_000, 10_000, 100_000, 200_001)]
    for model, words in [*cases, ("hf:flan-t5-base", 1_000)]:
        line, _, peak = measured(__file__, model, words)
        print(f"{model}, {words} words: {line}, peak {peak:.0f} MB", flush=True)
