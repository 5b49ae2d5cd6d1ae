"""Each feature through the command line and through Python, on one pair, a test set and ten times that.

    python benchmarks/features.py [CHECKPOINT] [--features load score ...] [--sizes 1 896 8960]

The test set is TCR's, on which nothing was tuned. Its copies differ in every sentence. CHECKPOINT is a base
encoder; without one, the `train` feature's first is used. Every cell has its own process and an empty store.
The command line's time includes starting and loading the model; Python's follows a warm-up call.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from pathlib import Path

from common import encoder_operations, matmul_peak, measured, scoring_operations, timed

MODEL, BASE = "hf:flan-t5-small", "FacebookAI/roberta-base"
FEATURES = ("load", "render", "score", "generate", "api", "train", "encoder", "report", "timeline")
PROMPTS = {
    "render": {"model": MODEL, "strategy": "unified"},
    "score": {"model": MODEL, "strategy": "both-orders"},
    "generate": {
        "model": MODEL,
        "strategy": "classification",
        "method": "generate",
        "context": 0,
        "max_tokens": 8,
    },
    "api": {"model": "openai:m", "strategy": "both-orders", "concurrency": 64},
}


def write_inputs(folder, size):
    """The pairs as TimeML, and their documents as plain text."""
    from llm_etre import load_corpus
    from llm_etre.corpora.export import export_timeml

    corpus = load_corpus("tcr:test").head(size)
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
    """Prints the seconds, and the share of the matrix-multiply peak where that is the limit."""
    import llm_etre

    corpus, out, operations = llm_etre.load_corpus(folder / "pairs"), folder / f"python-{feature}", None
    warm = [llm_etre.Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")]
    if feature in PROMPTS:
        settings = PROMPTS[feature] | ({"base_url": url} if feature == "api" else {})
        predictor = llm_etre.PromptPredictor(scheme=corpus.scheme, progress=False, **settings)
        ask = predictor.estimate if feature == "render" else predictor.predict
        ask(warm)
        result, seconds = timed(lambda: ask(corpus.pairs))
        operations = scoring_operations(predictor, result) if feature == "score" else None
    elif feature in ("encoder", "timeline"):
        predictor = llm_etre.EncoderPredictor(encoder, scheme=corpus.scheme, progress=False)
        llm_etre.make_timeline("She packed on 1 May 2020, then left.", predictor)
        if feature == "encoder":
            result, seconds = timed(lambda: predictor.predict(corpus.pairs))
            operations = encoder_operations(
                predictor.network.encoder.config, sum(p.usage.prompt_tokens for p in result)
            )
        else:
            seconds = timed(
                lambda: llm_etre.save_timelines(llm_etre.make_timelines(folder / "texts", predictor), out)
            )[1]
    elif feature == "train":
        trained = llm_etre.train_encoder(folder / "train", out, dev=folder / "dev.csv", base=BASE, epochs=1)
        seconds = trained.checkpoint.history[0]["seconds"]
    else:
        report = llm_etre.write_report
        seconds = timed(
            lambda: (
                llm_etre.load_corpus(folder / "pairs") if feature == "load" else report(folder / "runs", out)
            )
        )[1]
    print(json.dumps([seconds, operations]))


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

    from llm_etre.backends.local.hardware import choose_dtype

    print(matmul_peak(getattr(torch, choose_dtype("cpu"))))


def main():
    from mock_server import MockServer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?")
    parser.add_argument("--features", nargs="+", default=FEATURES, choices=FEATURES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 896, 8960])
    args = parser.parse_args()
    peak = float(measured(__file__, "peak")[0])
    print(f"matrix-multiply peak: {peak / 1e9:.0f} G operations a second")
    table = csv.writer(sys.stdout)
    table.writerow(["feature", "pairs", "cli_s", "cli_mb", "python_s", "python_mb", "of_peak"])
    with tempfile.TemporaryDirectory() as scratch, MockServer() as server:
        server.script = lambda body: "before"
        encoder = f"encoder:{args.checkpoint or Path(scratch, str(args.sizes[0]), 'cli-train')}"
        for size in args.sizes:
            measured(__file__, "prepare", folder := Path(scratch, str(size)), size)
            for feature in args.features:
                stores = (
                    {"LLM_ETRE_STORE": str(folder / f"store-{feature}-{door}")} for door in ("cli", "python")
                )
                _, cli, cli_mb = measured(
                    "-m", "llm_etre", *command(feature, folder, encoder, server.url), **next(stores)
                )
                line, _, python_mb = measured(
                    __file__, "python", feature, folder, encoder, server.url, **next(stores)
                )
                seconds, operations = json.loads(line)
                share = f"{operations / seconds / peak:.0%}" if operations else ""
                table.writerow(
                    [feature, size, f"{cli:.2f}", round(cli_mb), f"{seconds:.3f}", round(python_mb), share]
                )
                sys.stdout.flush()
                server.bodies.clear(), server.headers.clear()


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
