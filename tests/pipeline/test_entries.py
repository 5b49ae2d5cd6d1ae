"""One input gives the same predictions by every way in and out."""

import json
from pathlib import Path

import pytest
from conftest import read_rows, write

from llm_etre import load_corpus, make_timelines, predict, run_experiment
from llm_etre.pipeline.workers import _ray, _shares

MODEL = "py:mine:Hashed"
CODE = """
import zlib
from llm_etre import Prediction

class Hashed:
    def __init__(self, scheme):
        self.scheme = scheme

    def predict(self, pairs):
        for pair in pairs:
            label = ("BEFORE", "AFTER")[zlib.crc32(pair.document.text.encode()) % 2]
            yield Prediction(pair, self.scheme, label, probabilities={label: 0.99})
"""


@pytest.mark.parametrize("workers", [None, 2])
def test_every_entry_and_format_gives_the_same_predictions(cli, monkeypatch, request, workers):
    if workers:
        ray = pytest.importorskip("ray", reason='needs the "ray" extra')
        # One Ray for all the commands, since each would take seconds to start its own.
        (shared := _ray(None)).__enter__()
        request.addfinalizer(lambda: shared.__exit__(None, None, None))
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        monkeypatch.setattr("llm_etre.pipeline.workers._shares", lambda nodes, count: (0, 0))
    monkeypatch.setattr("llm_etre.pipeline.jobs.LOCAL_CHUNK", 4)
    write("mine.py", CODE)
    write(
        "in.csv",
        "id,text\n" + "".join(f"p{n:02},Ship {n} <e1>docks</e1> <e2>sails</e2>.\n" for n in range(12)),
    )
    write("e.toml", f'input = "in.csv"\nmodels.m.model = "{MODEL}"')
    spread = ("--workers", workers) if workers else ()
    exec(CODE, code := {})
    corpus = load_corpus("in.csv")
    expected = [p.label for p in code["Hashed"](corpus.scheme).predict(corpus.pairs)]
    assert set(expected) == {"BEFORE", "AFTER"}

    def labels(rows):
        return [row["label"] for row in rows]

    shown = cli("predict", "in.csv", "-m", MODEL, *spread)
    cli("predict", "in.csv", "-m", MODEL, "-o", "p.jsonl", *spread)
    explained = cli("predict", "in.csv", "-m", MODEL, "-o", "p.tml", "--explain", *spread)
    cli("timeline", "in.csv", "-m", MODEL, "-o", "t.json", "--relations", "r.csv", *spread)
    cli("run", "e.toml", "--allow-code", *spread)
    found = {
        "stdout": shown.column("label"),
        "jsonl": labels(map(json.loads, Path("p.jsonl").read_text().splitlines())),
        "tml": list(load_corpus("p").labels),
        "run": labels(read_rows("e/m.own.csv")),
        "timeline json": [each["relations"][0]["label"] for each in json.loads(Path("t.json").read_text())],
        "timeline relations": labels(read_rows("r.csv")),
        "predict()": predict("in.csv", MODEL, workers=workers)["label"].tolist(),
        "make_timelines()": [t.relations[0].label for t in make_timelines("in.csv", MODEL, workers=workers)],
    }
    if not workers:
        cli("predict", "in.csv", "-m", MODEL, "-o", "p.csv")
        cli("timeline", "in.csv", "-m", MODEL, "-o", "site")
        run_experiment("e.toml", "python", allow_code=True)
        found |= {
            name: labels(read_rows(name)) for name in ("p.csv", "site/relations.csv", "python/m.own.csv")
        }
    assert found == dict.fromkeys(found, expected)
    assert explained.out.count("docks") >= 12


def test_ray_is_not_started_where_its_api_server_cannot_be_kept_off(cli, monkeypatch):
    ray = pytest.importorskip("ray", reason='needs the "ray" extra')
    monkeypatch.setattr(ray, "init", lambda *args, **options: pytest.fail("Ray was started"))
    monkeypatch.setattr("llm_etre.pipeline.workers.API_SERVER", "ray._private.node.Node.renamed")
    write("mine.py", CODE)
    result = cli("predict", "<e1>a</e1> <e2>b</e2>", "-m", MODEL, "--workers", 1, code=2)
    assert "API server" in result.err


def test_workers_share_the_cpus_and_the_cards():
    assert [_shares([{"CPU": 8, "GPU": 2}], count) for count in (2, 4, 6)] == [(4, 1), (2, 0.5), (1, 0.3333)]
    assert _shares([{"CPU": 8}], 4) == (2, 0)
