"""Checks that a GPU's answers equal the CPU's, and times it. It needs no corpora.

    python benchmarks/gpu.py [--device cuda] [--pairs 2000]

The language models have real shapes and random weights. The only download is the bundled model's base.
Exit 1 means that an answer differs.
"""

import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from common import timed
from operations import encoder_operations, matmul_peak, prompt_operations

from llm_etre import EncoderPredictor, PromptPredictor, load_corpus, make_timeline, train_encoder
from llm_etre._util.files import PACKAGE
from llm_etre.encoder.recipe import GENERAL

# By the tiny models' names: the shapes of flan-t5-base and SmolLM2-135M.
SHAPES = {
    "t5": {"d_model": 768, "d_kv": 64, "d_ff": 2048, "num_layers": 12, "num_heads": 12},
    "llama": {"hidden_size": 576, "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
    | {"intermediate_size": 1536, "initializer_range": 0.02},
}
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.05}  # of a probability, against the CPU's float32
DEMO = PACKAGE / "demo" / "pairs.csv"
STORY = PACKAGE / "demo" / "story.txt"


def many_pairs(count, folder):
    """Passages of three demo sentences, of which the middle one is marked."""
    rng, pairs = random.Random(0), load_corpus(DEMO).pairs
    for n in range(count):
        before, middle, after = rng.sample(pairs, 3)
        (folder / f"{n}.txt").write_text(
            f"Case {n}: {before.document.text[:-1]}; {middle.marked()} {after.document.text}"
        )
    return load_corpus(folder).pairs


def check(name, make, pairs, device):
    few, is_equal = pairs[:8], True
    expected = make("cpu", "float32").predict(few)
    for dtype, tolerance in TOLERANCE.items():
        predictor = make(device, dtype)
        gap = max(
            abs(p - got.probabilities[label])
            for want, got in zip(expected, predictor.predict(few), strict=True)
            for label, p in want.probabilities.items()
        )
        with encoder_operations() as counts:
            predictions, seconds = timed(lambda predictor=predictor: predictor.predict(pairs))
        operations = sum(counts) or prompt_operations(predictor, predictions)
        share = operations / seconds / matmul_peak(getattr(torch, dtype), device)
        verdict = "equal" if gap <= tolerance else "DIFFERENT"
        print(
            f"{name}, {dtype}: {verdict} (gap {gap:.1e}); "
            f"{len(pairs) / seconds:.0f} pairs a second, {share:.0%} of peak"
        )
        is_equal &= gap <= tolerance
        predictor.release()
    return is_equal


def check_generation(model, pairs, device):
    settings = {"max_tokens": 8, "dtype": "float32", "store": False, "progress": False}
    expected, got = (
        [
            e.reply
            for p in PromptPredictor(model, "cot", device=where, **settings).predict(pairs[:4])
            for e in p.exchanges
        ]
        for where in ("cpu", device)
    )
    print(f"{Path(model).name}, greedy text: {'equal' if expected == got else 'DIFFERENT'}")
    return expected == got


def check_timeline(device):
    def timeline(where):
        model = EncoderPredictor(device=where, dtype="float32", progress=False)
        make_timeline(STORY, model)  # loads it
        made, seconds = timed(lambda: make_timeline(STORY, model))
        return [(each.event, each.date, each.factuality) for each in made.events], seconds

    (expected, _), (got, seconds) = timeline("cpu"), timeline(device)
    print(f"timeline: {'equal' if expected == got else 'DIFFERENT'}; {len(got)} events in {seconds:.2f} s")
    return expected == got


def check_training(folder, pairs, device):
    """Devices draw different dropout, so their losses cannot be compared. The loss must fall, and the
    checkpoint must answer alike on the CPU."""
    results = []
    for dtype in TOLERANCE:
        trained = train_encoder(DEMO, folder / dtype, epochs=3, device=device, dtype=dtype)
        first, *_, last = trained.checkpoint.history
        results.append(last["loss"] < first["loss"])
        print(
            f"training, {dtype}: {'learns' if results[-1] else 'DOES NOT LEARN'} (loss {first['loss']} to "
            f"{last['loss']}); {last['seconds']} s for three epochs on the demo's pairs"
        )
    return all([*results, check("trained model", partial(encoder, trained.folder), pairs, device)])


def prompted(model, device, dtype):
    return PromptPredictor(model, "both-orders", device=device, dtype=dtype, store=False, progress=False)


def encoder(path, device, dtype):
    return EncoderPredictor(path, device=device, dtype=dtype, progress=False)


def main():
    import tiny_models

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--pairs", type=int, default=2000)
    args, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        (texts := Path(scratch, "texts")).mkdir()
        pairs = many_pairs(args.pairs, texts)
        for kind, shape in SHAPES.items():
            model = f"hf:{tiny_models.save(kind, Path(scratch, kind), **shape)}"
            results.append(check(kind, partial(prompted, model), pairs, args.device))
            results.append(check_generation(model, pairs, args.device))
        results.append(check("bundled model", partial(encoder, GENERAL), pairs, args.device))
        results.append(check_timeline(args.device))
        results.append(check_training(Path(scratch), pairs, args.device))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
