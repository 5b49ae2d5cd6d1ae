"""The figures of docs/timelines-from-servers.md: written replies, served from a mock, and scored on dev."""

import re
import sys
import tempfile
from pathlib import Path

from llm_etre import make_timelines, score_timelines

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from marking import Marking  # noqa: E402
from mock_server import MockServer  # noqa: E402


def documents(path):
    """Each marked text, by its header."""
    parts = re.split(r"^(=== .*\n)", path.read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def trial(name, replies, dev):
    with MockServer() as server, tempfile.TemporaryDirectory() as folder:
        server.script = Marking(*replies.values())
        (gold := Path(folder, "gold.txt")).write_text("".join(header + dev[header] for header in replies))
        timelines = list(make_timelines(gold, "openai:mock", base_url=server.url, store=False))
        scores = ", ".join(
            f"{key} {round(value, 1)}" for key, value in score_timelines(timelines, gold).items()
        )
        print(f"{name}, {len(server.bodies)} requests: {scores}")


if __name__ == "__main__":
    dev = documents(ROOT / "corpus/dev/everyday.txt")
    trial("a model's replies", documents(ROOT / "benchmarks/served_replies.txt"), dev)
    trial("the labels as replies", {header: text for header, text in dev.items() if len(text) > 6000}, dev)
