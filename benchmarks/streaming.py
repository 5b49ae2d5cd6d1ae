"""Peak memory of `predict` on 100,000 pairs and on a million, with a tiny encoder and a tiny T5.

    python benchmarks/streaming.py [--sizes 100000 1000000]

The documents differ in length, since a kernel is built for each shape of a pass.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from common import measured

from llm_etre._util.files import PACKAGE


def tiny(kind, folder):
    """In a process of its own, since a child's peak starts from its parent's memory."""
    make = f"import common, tiny_models; tiny_models.save({kind!r}, {str(folder / kind)!r})"
    measured("-c", make, PYTHONPATH=str(Path(__file__).parent))
    return folder / kind


def write_documents(path, pairs):
    draws, events = random.Random(0), " ".join(f"<e{i}>ran {i}</e{i}>" for i in range(1, 6))
    with path.open("w") as file:
        for n in range(pairs // 10):  # five events give ten pairs
            text = f"Ship {n} {events}{' the' * draws.randrange(30)}."
            file.write(json.dumps({"id": f"d{n}", "text": text}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as scratch:
        folder, demo = Path(scratch), PACKAGE / "demo" / "pairs.csv"
        measured("-m", "llm_etre", "train", demo, "--base", tiny("bert", folder), "-o", folder / "model")
        models = {
            "encoder": ["-m", f"encoder:{folder / 'model'}"],
            "T5": ["-m", f"hf:{tiny('t5', folder)}", "-s", "classification"],
        }
        for size in sizes:
            write_documents(path := folder / "in.jsonl", size)
            for name, options in models.items():
                command = ("predict", path, *options, "-o", folder / f"{name}-{size}.csv")
                store = str(folder / f"store-{size}")
                line, seconds, peak = measured("-m", "llm_etre", *command, LLM_ETRE_STORE=store)
                print(f"{name}: {line}: {seconds:.0f} s, peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
