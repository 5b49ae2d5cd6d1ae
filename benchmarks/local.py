"""The local backend beside lm-evaluation-harness: same prompts, model and dtype, in one run.

    python benchmarks/local.py [--dtype float32] [--cases score:smollm2-135m ...]

Each contestant has its own process. Loading and one warm-up call are not timed. Ours is timed from pairs to
predictions, with the store on; the harness gets finished prompts, and its best batch size of a trial.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import tempfile

from common import timed

from llm_etre import PromptPredictor, load_corpus

WORK = {
    "score": {"strategy": "unified"},
    "both-orders": {"strategy": "both-orders"},
    "table-1": {"strategy": "table-1"},
    "cues": {"strategy": "cues"},
    "few-shot": {"strategy": "both-orders", "examples": "tbdense:train", "shots": 8},
    "generate": {"strategy": "cot-self-consistency"},
}
CASES = [f"{task}:{model}" for task in WORK for model in ("smollm2-135m", "flan-t5-base")]
CASES.remove("few-shot:flan-t5-base")  # its encoder reads both ways, so no prefix can be shared
CASES.remove("cues:smollm2-135m")  # without a calibration it asks no cues
BATCH_SIZES = {"score": (4, 8, 16), "generate": (10, 30)}


def spread_pairs(count):
    """Four runs of consecutive TB-Dense test pairs. The engine was tuned on dev."""
    pairs = load_corpus("tbdense:test").pairs
    return [pair for part in range(4) for pair in pairs[part * len(pairs) // 4 :][: count // 4]]


def ours(task, predictor, pairs):
    predictor.predict([pairs[0].swapped()])
    predictions, seconds = timed(lambda: predictor.predict(pairs))
    exchanges = [exchange for prediction in predictions for exchange in prediction.exchanges]
    if task != "generate":  # pairs share some prompts, and neither side computes one twice
        exchanges = list({exchange.messages: exchange for exchange in exchanges}.values())
    model = predictor.backend.model
    return {
        "seconds": seconds,
        "prompts": [model.prompter.render(exchange.messages) for exchange in exchanges],
        "choices": [list(e.probabilities or ()) for e in exchanges],
        "first_choice": [next(iter(e.probabilities.values())) for e in exchanges if e.probabilities],
        "tokens": sum(len(model.prompter.tokenizer.tokenize(e.reply or "")) for e in exchanges),
        "model_mb": sum(p.stat().st_size for p in predictor.backend.source.folder.glob("*.safetensors"))
        / 1e6,
    }


def harness(task, predictor, prompts, choices):
    import torch
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    from llm_etre.backends.local.model import load_network

    source = predictor.backend.source
    network, tokenizer = load_network(source, getattr(torch, predictor.backend.dtype), torch.device("cpu"))
    # The harness would tie flan-t5's output layer to its input layer, and then write noise to the limit.
    network.tie_weights = lambda: None
    model = HFLM(
        network, tokenizer=tokenizer, backend="seq2seq" if network.config.is_encoder_decoder else "causal"
    )
    torch.manual_seed(0)

    def score(prompts):
        # Passing tokens keeps the harness from moving the chat template's last newline into the choice.
        encoded = model.tokenizer(prompts, add_special_tokens=model.backend == "seq2seq").input_ids
        requests = [
            (None, prompt, model.tok_encode(choice, add_special_tokens=False))
            for prompt, own in zip(encoded, choices, strict=False)
            for choice in own
        ]
        scores = (math.exp(value) for value, _ in model._loglikelihood_tokens(requests, disable_tqdm=True))
        by_prompt = [[next(scores) for _ in own] for own in choices[: len(prompts)]]
        return {"first_choice": [own[0] / sum(own) for own in by_prompt]}

    def generate(prompts, limit=256):
        settings = {"do_sample": True, "temperature": 0.7, "top_k": 0, "max_gen_toks": limit, "until": []}
        requests = [Instance("generate_until", {}, (prompt, settings), 0) for prompt in prompts]
        replies = model.generate_until(requests, disable_tqdm=True)
        return {"tokens": sum(len(model.tokenizer.tokenize(reply)) for reply in replies)}

    task = task if task == "generate" else "score"
    work = score if task == "score" else generate
    score(prompts[:2]) if task == "score" else generate(prompts[:2], 2)
    trials = {}
    for size in BATCH_SIZES[task]:
        model.batch_size_per_gpu = size
        trials[size] = timed(lambda: score(prompts[:16]) if task == "score" else generate(prompts[:60], 8))[1]
    size = model.batch_size_per_gpu = min(trials, key=trials.get)
    result, seconds = timed(lambda: work(prompts))
    return {**result, "seconds": seconds, "batch_size": size}


def contestant(job):
    task, model = job["case"].split(":")
    with tempfile.TemporaryDirectory() as store:
        predictor = PromptPredictor(f"hf:{model}", dtype=job["dtype"], store=store, **WORK[task])
        if "prompts" in job:
            result = harness(task, predictor, job["prompts"], job["choices"])
        else:
            result = ours(task, predictor, spread_pairs(job["pairs"]))
    return {**result, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6}


def in_process(**job):
    run = subprocess.run(
        [sys.executable, __file__, "--job"], input=json.dumps(job), text=True, capture_output=True
    )
    if run.returncode:
        sys.exit(run.stderr)
    return json.loads(run.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--score-pairs", type=int, default=48)
    parser.add_argument("--generate-pairs", type=int, default=12)
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print(json.dumps(contestant(json.load(sys.stdin))))
        return
    for case in args.cases:
        pairs = args.generate_pairs if case.startswith("generate") else args.score_pairs
        we = in_process(case=case, dtype=args.dtype, pairs=pairs)
        they = in_process(case=case, dtype=args.dtype, prompts=we["prompts"], choices=we["choices"])
        if we["first_choice"]:
            gaps = [abs(a - b) for a, b in zip(we["first_choice"], they["first_choice"], strict=True)]
            same = f"probabilities differ by {sum(gaps) / len(gaps):.5f} on average"
        else:
            same = f"{we['tokens']} and {they['tokens']} tokens written"
        print(
            f"{case}, {pairs} pairs: ours {we['seconds']:.1f} s, harness {they['seconds']:.1f} s "
            f"(batch {they['batch_size']}), {they['seconds'] / we['seconds']:.1f}x; {same}; peak "
            f"{we['peak_mb']:.0f} and {they['peak_mb']:.0f} MB, weights on disk {we['model_mb']:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
