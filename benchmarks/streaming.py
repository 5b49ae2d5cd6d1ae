"""Peak memory of `predict` on 100,000 pairs and on a million, with a tiny encoder.

python benchmarks/streaming.py
"""

import json
import tempfile
from pathlib import Path

from common import measured

from llm_etre.files import PACKAGE

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child's peak starts from its parent's memory.
        demo, base, model = PACKAGE / "demo" / "pairs.csv", Path(folder, "base"), Path(folder, "model")
        make = f"import common, tiny_models; tiny_models.save('bert', {str(base)!r})"
        measured("-c", make, PYTHONPATH=str(Path(__file__).parent))
        measured("-m", "llm_etre", "train", demo, "--base", base, "--epochs", 1, "-o", model)
        for count in (100_000, 1_000_000):
            with (path := Path(folder, "in.jsonl")).open("w") as file:
                for n in range(count // 10):  # five events give ten pairs
                    events = " ".join(f"<e{i}>ran</e{i}>" for i in range(1, 6))
                    file.write(json.dumps({"id": f"d{n}", "text": f"Ship {n} {events}."}) + "\n")
            command = ("predict", path, "-m", f"encoder:{model}", "-o", Path(folder, "out.csv"))
            line, seconds, peak = measured("-m", "llm_etre", *command)
            print(f"{line}: {seconds:.0f} s, peak {peak:.0f} MB", flush=True)
