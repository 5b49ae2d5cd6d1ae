"""Each feature through the command line and through Python, on one pair, a test set and ten times that.

    python benchmarks/features.py [CHECKPOINT] [--features load ...] [--sizes 1 837 8370] [--dtype float32]

The test set is MATRES's, on which no kernel or batch size was chosen. Its copies differ in every sentence.
CHECKPOINT is the bundled model by default. Every cell has its own process and an empty store.
The command line's time includes starting and loading the model; Python's follows a warm-up call.
"""

import argparse
import json
import os
import re
import resource
import sys
import tempfile
from pathlib import Path

from common import measured, timed

MODEL, BASE = "hf:flan-t5-small", "FacebookAI/roberta-base"
FEATURES = ("load", "render", "score", "causal", "generate", "api", "train", "encoder", "report", "timeline")
PEERS = {"load": "tieval", "render": "the harness", "api": "the harness", "report": "SciPy"}
DTYPE = "BENCHMARK_DTYPE"  # the variable that takes --dtype to each cell's process
HAVE_DTYPE = ("score", "causal", "generate", "train", "encoder", "timeline")
PROMPTS = {
    "render": {"model": MODEL, "strategy": "unified"},
    "score": {"model": MODEL, "strategy": "both-orders"},
    "causal": {"model": "hf:smollm2-135m", "strategy": "both-orders"},
    "generate": {
        "model": MODEL,
        "strategy": "classification",
        "method": "generate",
        "context": 0,
        "max_tokens": 8,
    },
    "api": {"model": "openai:m", "strategy": "both-orders", "concurrency": 64},
}


def dtype():
    return os.environ.get(DTYPE, "auto")


def write_inputs(folder, size):
    """The pairs as TimeML, and their documents as plain text."""
    from llm_etre import load_corpus
    from llm_etre.corpora.export import export_timeml

    corpus = load_corpus("matres:test").head(size)
    (folder / "texts").mkdir(parents=True)
    (folder / "pairs").mkdir()
    export_timeml(folder / "pairs", corpus)
    for path in list((folder / "pairs").iterdir()):
        text = path.read_text()
        path.unlink()
        for copy in range(max(1, size // len(corpus))):
            # Another first word for each sentence, so that no prompt and no window recurs.
            own = re.sub(
                r"(?s)(?<=<TEXT>).*(?=</TEXT>)",
                lambda body, n=copy: re.sub(r"\n(?=.)", f"\nItem {n}: ", body[0]),
                text,
            )
            (folder / "pairs" / f"{copy}-{path.name}").write_text(own.replace("<DOCID>", f"<DOCID>{copy}-"))
    for document in {pair.document for pair in load_corpus(folder / "pairs").pairs}:
        (folder / "texts" / f"{document.id}.txt").write_text(
            document.text if size > 1 else "She packed, then left."
        )


def command(feature, folder, encoder, url):
    pairs, out = folder / "pairs", folder / f"cli-{feature}"
    if feature in PROMPTS:
        options = [
            part for key, value in PROMPTS[feature].items() for part in (f"--{key.replace('_', '-')}", value)
        ]
        options += {"render": ["--dry-run"], "api": ["--base-url", url]}.get(feature, [])
        return ["predict", pairs, *options, "-o", folder / "runs" / f"{feature}.csv"]
    return {
        "load": ["data", "stats", pairs],
        "train": [
            "train",
            folder / "train",
            "--dev",
            folder / "dev.csv",
            "--base",
            BASE,
            "--epochs",
            1,
            "-o",
            out,
        ],
        "encoder": ["predict", pairs, "-m", encoder, "-o", folder / "runs" / "encoder.csv"],
        "report": ["report", folder / "runs", "-o", out],
        "timeline": ["timeline", folder / "texts", "-m", encoder, "-o", out],
    }[feature]


def in_python(feature, folder, encoder, url):
    """Prints the seconds, the peak MB, and a peer's seconds or else the useful operations."""
    import peers

    import llm_etre

    corpus, out = llm_etre.load_corpus(folder / "pairs"), folder / f"python-{feature}"
    if feature in PROMPTS:
        settings = PROMPTS[feature] | ({"base_url": url} if feature == "api" else {"dtype": dtype()})
        predictor = llm_etre.PromptPredictor(scheme=corpus.scheme, progress=False, **settings)
        ask = predictor.estimate if feature == "render" else predictor.predict
        ask([llm_etre.Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")])
        result, seconds = timed(lambda: ask(corpus.pairs))
    elif feature == "load":
        seconds = timed(lambda: llm_etre.load_corpus(folder / "pairs"))[1]
    elif feature == "report":
        write_report = llm_etre.write_report  # imports it
        seconds = timed(lambda: write_report(folder / "runs", out))[1]
    else:
        seconds, yardstick = with_encoder(feature, folder, encoder, corpus, out)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    if feature == "load":
        yardstick = peers.load(folder / "pairs")
    elif feature == "report":
        yardstick = peers.report(folder / "runs")
    elif feature == "render":
        yardstick = peers.render(predictor, corpus.pairs)
    elif feature == "api":
        asked = {exchange.messages for prediction in result for exchange in prediction.exchanges}
        yardstick = peers.api(url, asked, settings["concurrency"])
    elif feature in PROMPTS:
        from operations import prompt_operations

        yardstick = prompt_operations(predictor, result)
    print(f"\n{json.dumps([seconds, megabytes, yardstick])}")


def with_encoder(feature, folder, encoder, corpus, out):
    from operations import encoder_operations

    from llm_etre import EncoderPredictor, make_timeline, make_timelines, save_timelines, train_encoder

    if feature != "train":
        predictor = EncoderPredictor(encoder, scheme=corpus.scheme, dtype=dtype(), progress=False)
        make_timeline("She packed on 1 May 2020, then left.", predictor)
    with encoder_operations() as counts:
        if feature == "train":
            recipe = {"base": BASE, "epochs": 1, "dtype": dtype()}
            trained = train_encoder(folder / "train", out, dev=folder / "dev.csv", **recipe)
            seconds = trained.checkpoint.history[0]["seconds"]
        elif feature == "encoder":
            seconds = timed(lambda: predictor.predict(corpus.pairs))[1]
        else:
            seconds = timed(lambda: save_timelines(make_timelines(folder / "texts", predictor), out))[1]
    return seconds, sum(counts)


def prepare(folder, size):
    """Training takes so many of MATRES's training pairs, since it refuses any benchmark's test set."""
    from llm_etre import load_corpus
    from llm_etre.corpora.export import export_table, export_timeml

    write_inputs(folder, size)
    (folder / "train").mkdir()
    export_timeml(folder / "train", load_corpus("matres:train").subset(range(10883, 10883 - size, -1)))
    with (folder / "dev.csv").open("w", newline="") as file:
        export_table(file, load_corpus("matres:dev").head(20), 0, None)


def peak_rate():
    import torch
    from operations import matmul_peak

    from llm_etre.runtime.hardware import choose_dtype

    print(matmul_peak(getattr(torch, choose_dtype("cpu") if dtype() == "auto" else dtype())))


def cell(feature, folder, encoder, url):
    stores = ({"LLM_ETRE_STORE": str(folder / f"store-{feature}-{door}")} for door in ("cli", "python"))
    arguments = command(feature, folder, encoder, url) + ["--dtype", dtype()] * (feature in HAVE_DTYPE)
    _, seconds, megabytes = measured("-m", "llm_etre", *arguments, **next(stores))
    line = measured(__file__, "python", feature, folder, encoder, url, **next(stores))[0]
    return seconds, megabytes, *json.loads(line)


def print_table(cells, peak):
    print(f"matrix-multiply peak: {peak / 1e9:.0f} G operations a second\n")
    print("| feature | pairs | command, s | MB | Python, s | MB | Python's rate |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    for feature, size in sorted(cells, key=lambda key: FEATURES.index(key[0])):
        cli, cli_mb, seconds, megabytes, yardstick = cells[feature, size]
        ratio = yardstick / seconds
        rate = f"{ratio:.1f}x {PEERS[feature]}" if feature in PEERS else f"{ratio / peak:.0%} of peak"
        costs = f"{cli:.3g} | {cli_mb:,.0f} | {seconds:.3g} | {megabytes:,.0f}"
        print(f"| {feature} | {size:,} | {costs} | {rate} |")


def main():
    from mock_server import MockServer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", default="general")
    parser.add_argument("--features", nargs="+", default=FEATURES, choices=FEATURES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 837, 8370])
    parser.add_argument("--dtype", default="auto")
    args, cells, peaks = parser.parse_args(), {}, []
    os.environ[DTYPE] = args.dtype
    with tempfile.TemporaryDirectory() as scratch, MockServer() as server:
        server.script = lambda body: "before"
        for size in args.sizes:
            measured(__file__, "prepare", folder := Path(scratch, str(size)), size)
            peaks.append(float(measured(__file__, "peak")[0]))
            for feature in args.features:
                cells[feature, size] = cell(feature, folder, f"encoder:{args.checkpoint}", server.url)
                print(feature, size, cells[feature, size], file=sys.stderr)
                server.bodies.clear(), server.headers.clear()
    print_table(cells, max(peaks))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["peak"]:
            peak_rate()
        case ["prepare", folder, size]:
            prepare(Path(folder), int(size))
        case ["python", feature, folder, encoder, url]:
            in_python(feature, Path(folder), encoder, url)
        case _:
            main()
