import csv
import io
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from browser import axe, chromium, page  # noqa: F401 (fixtures)
from mock_server import MockServer

from llm_etre._util.files import PACKAGE
from llm_etre.cli import main

DEMO_PAIRS = PACKAGE / "demo" / "pairs.csv"
SENTENCE = "She <e1>packed</e1>, then <e2>left</e2>."
_DATA = os.environ.get("LLM_ETRE_DATA") and Path(os.environ["LLM_ETRE_DATA"]).resolve()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("LLM_ETRE_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own folder, store and settings, and none of the developer's keys."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    for name in ("STORE", "CONFIG", "DATA", "OUTPUTS"):
        monkeypatch.setenv(f"LLM_ETRE_{name}", str(tmp_path / name.lower()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpora(home, monkeypatch):
    if not _DATA or not (_DATA / "tbdense").is_dir():
        pytest.skip("needs the corpora: run `llm-etre data fetch` and set LLM_ETRE_DATA")
    monkeypatch.setenv("LLM_ETRE_DATA", str(_DATA))
    return _DATA


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name):
        return [row[name] for row in self.rows]


@pytest.fixture
def cli(capsys):
    def run(*args, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(arg) for arg in args])
        result = Result(exit.value.code, *capsys.readouterr())
        assert code is None or result.code == code, result.err
        return result

    return run


@pytest.fixture
def server():
    with MockServer() as running:
        yield running


@pytest.fixture
def ask(cli, server):
    """`predict` against the mock server, by default with the paper's four questions."""
    return lambda *args, **options: cli(
        "predict",
        "-s",
        "unified",
        *args,
        "-m",
        "openai:mock",
        "--base-url",
        server.url,
        "--max-wait",
        0.01,
        **options,
    )


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a real, randomly initialised model, by architecture."""
    import tiny_models

    root = tmp_path_factory.mktemp("models")
    return lambda kind: root / kind if (root / kind).exists() else tiny_models.save(kind, root / kind)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbered_pairs(count, name="pairs.csv"):
    rows = (f"p{i},Ship {i} <e1>docked</e1> and then <e2>sailed</e2>.,before\n" for i in range(count))
    return write(name, "id,text,label\n" + "".join(rows))
