"""The window encoding beside the pair encoding, on one base model and all of TB-Dense test, in one run.

    python benchmarks/encoder.py PAIR_CHECKPOINT [--train]

PAIR_CHECKPOINT comes from `llm-etre train tbdense --encoding pair`. The default recipe is trained on its
base model: on 1% of the pairs, which is enough to time prediction, or with --train on all of them, to compare
the time that each takes to reach the pair recipe's dev score. Loading and a warm-up call are not timed.
"""

import argparse
import resource
import tempfile
import time

from llm_etre import EncoderPredictor, load_corpus, train_encoder


def prediction_seconds(predictor):
    predictor.predict(load_corpus("tbdense:dev").pairs[:50])
    pairs = load_corpus("tbdense:test").pairs
    started = time.perf_counter()
    predictor.predict(pairs)
    return time.perf_counter() - started


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint")
parser.add_argument("--train", action="store_true")
args = parser.parse_args()

pair = EncoderPredictor(args.checkpoint)
with tempfile.TemporaryDirectory() as folder:
    size = {"epochs": 4} if args.train else {"fraction": 0.01, "epochs": 1}
    window = train_encoder("tbdense", folder, base=pair.checkpoint.recipe.base, **size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    fast, slow = prediction_seconds(window), prediction_seconds(pair)
print(f"prediction: window {fast:.2f} s, pair {slow:.1f} s, {slow / fast:.1f}x")

if args.train:
    goal = pair.checkpoint.history[pair.checkpoint.epoch - 1]
    for decoding in ("plain", "threshold"):
        target = goal["dev"]["tbdense:dev"][decoding]
        curve = [
            (epoch["dev"]["tbdense:dev"][decoding], epoch["seconds"]) for epoch in window.checkpoint.history
        ]
        print(f"dev F1, {decoding}: pair {target} after {goal['seconds']} s; window (F1, seconds) {curve}")
    print(f"training the window encoder: peak {peak:.0f} MB")
