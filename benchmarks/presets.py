"""Each preset's scoring as a share of the matrix-multiply peak, and its memory.

    python benchmarks/presets.py

`both-orders` on MATRES's test set, with the store on; the two large models get its first 200 pairs.
"""

import json
import sys
import tempfile

from common import measured, timed

PAIRS = {
    "flan-t5-small": 837,
    "flan-t5-base": 837,
    "flan-t5-large": 200,
    "smollm2-135m": 837,
    "smollm2-1.7b": 200,
}


def run(name):
    from llm_etre import PromptPredictor, load_corpus

    pairs = load_corpus("matres:test").pairs[: PAIRS[name]]
    with tempfile.TemporaryDirectory() as store:
        predictor = PromptPredictor(f"hf:{name}", "both-orders", scheme="matres", store=store, progress=False)
        predictor.predict(load_corpus("matres:dev").pairs[:1])
        predictions, seconds = timed(lambda: predictor.predict(pairs))

    from operations import matmul_peak, prompt_operations

    rate = prompt_operations(predictor, predictions) / seconds
    print(json.dumps([seconds, rate, matmul_peak(predictor.backend.model.dtype)]))


if sys.argv[1:]:
    run(sys.argv[1])
else:
    runs = {name: measured(__file__, name) for name in PAIRS}
    peak = max(json.loads(line)[2] for line, _, _ in runs.values())
    print(f"matrix-multiply peak: {peak / 1e9:.0f} G operations a second")
    for name, (line, _, megabytes) in runs.items():
        seconds, rate, _ = json.loads(line)
        print(f"{name}: {PAIRS[name] / seconds:.1f} pairs/s, {rate / peak:.0%} of peak, {megabytes:.0f} MB")
