"""The window encoding beside the paper's pair encoding: BERT-base on TB-Dense, trained and run in one go.

    python benchmarks/encoder.py      (about 20 minutes)

The pair encoder has the classifier head, the better one here. Loading and a warm-up call are not timed.
"""

import resource
import tempfile

from common import timed

from llm_etre import load_corpus, train_encoder


def prediction_seconds(predictor):
    predictor.predict(load_corpus("tbdense:dev").pairs[:50])
    pairs = load_corpus("tbdense:test").pairs
    return timed(lambda: predictor.predict(pairs))[1]


with tempfile.TemporaryDirectory() as folder:
    base = "google-bert/bert-base-uncased"
    window = train_encoder("tbdense", f"{folder}/window", encoding="window", base=base, epochs=4)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"training the window encoder: peak {peak:.0f} MB")
    pair = train_encoder("tbdense", f"{folder}/pair", encoding="pair", head="classifier")
    fast, slow = prediction_seconds(window), prediction_seconds(pair)
print(f"prediction: window {fast:.2f} s, pair {slow:.1f} s, {slow / fast:.1f}x")

[goal] = pair.checkpoint.history
target = max(goal["dev"]["tbdense:dev"].values())
curve = [(epoch["dev"]["tbdense:dev"]["threshold"], epoch["seconds"]) for epoch in window.checkpoint.history]
print(f"dev F1: pair {goal['dev']['tbdense:dev']} after {goal['seconds']} s; window (F1, seconds) {curve}")
reached = next((seconds for f1, seconds in curve if f1 >= target), None)
print(
    f"to {target}: {goal['seconds'] / reached:.1f}x"
    if reached
    else f"the window encoder never reached {target}"
)
