"""Batches that the server refuses, loses or cuts short."""

import json
from pathlib import Path

import pytest
from conftest import numbered_pairs
from mock_server import completion

from llm_etre import PromptPredictor, load_corpus

OPTIONS = ("pairs.csv", "-s", "cot")


@pytest.fixture
def record(server):
    """The file of a batch of five requests that an earlier command handed in."""
    predictor = PromptPredictor("openai:mock", "cot", base_url=server.url, batch=True)
    predictor.submit(load_corpus(numbered_pairs(6)).pairs)
    [path] = Path("store/batches").rglob("*.json")
    return path


def bought(server):
    return len(server.bodies) + sum(batch["size"] for batch in server.batches if "errors" not in batch)


@pytest.mark.parametrize("fails_fast", [False, True])
def test_a_batch_beyond_the_queues_limit_is_split(ask, server, fails_fast):
    server.queue_limit, server.queue_fails_fast = 7, fails_fast
    numbered_pairs(30)
    result = ask(*OPTIONS, "--batch", "--price", "0,100", "--max-cost", 0.5)
    assert (result.column("status"), bought(server), len(server.bodies)) == (["ok"] * 30, 30, 1)
    assert len(server.batches) < 10
    assert not list(Path("store/batches").rglob("*.json"))


def test_a_queue_with_no_room_stops_the_run_and_blocks_nothing(ask, server):
    server.queue_limit = 0
    numbered_pairs(9)
    assert "queue is full" in ask(*OPTIONS, "--batch", code=1).err
    assert [batch["size"] for batch in server.batches][-1] == 1 and len(server.batches) < 6
    assert (ask(*OPTIONS).column("status"), bought(server)) == (["ok"] * 9, 9)


@pytest.mark.parametrize("flag", [["--batch"], []])
@pytest.mark.parametrize("lost", ["output", "batch"])
def test_an_expired_batch_is_asked_again(ask, server, record, flag, lost):
    if lost == "output":
        del server.files[server.batches[0]["output_file_id"]]
    else:
        server.batches[0]["is_gone"] = True
    result = ask(*OPTIONS, *flag)
    assert (result.column("status"), bought(server), record.exists()) == (["ok"] * 6, 11, False)
    assert "no longer has" in result.err


def test_a_server_that_loses_every_output_is_not_paid_without_end(ask, server):
    class Forgetful(dict):
        def get(self, key):
            return None

    server.files = Forgetful()
    numbered_pairs(6)
    ask(*OPTIONS, "--batch", code=1)
    assert len(server.batches) == 1


@pytest.mark.parametrize("kept", [0, 1.5, 2])
def test_a_truncated_output_keeps_its_whole_lines_and_is_fetched_again(ask, server, record, kept):
    whole = server.files[name := server.batches[0]["output_file_id"]]
    lines = whole.splitlines(keepends=True)
    server.files[name] = "".join(lines[: int(kept)]) + lines[int(kept)][: int(kept % 1 * 100)]
    result = ask(*OPTIONS, code=1)
    assert f"cut short: it lacks {5 - int(kept)} replies" in result.err and record.name in result.err
    server.files[name] = whole
    assert (ask(*OPTIONS).column("status"), bought(server)) == (["ok"] * 6, 6)


@pytest.mark.parametrize("damage", [lambda text: text[:40], lambda text: "", lambda text: '{"format": 2}'])
def test_a_damaged_record_is_named_and_nothing_is_bought(ask, server, record, damage):
    record.write_text(damage(record.read_text()))
    assert f"{record.name} is damaged" in ask(*OPTIONS, code=2).err
    assert (bought(server), record.exists()) == (6, True)


def test_a_record_of_format_1_is_picked_up(ask, server, record):
    values = json.loads(record.read_text())
    kept = {key: values[key] for key in ("name", "lines", "file_id", "batch_id")}
    record.write_text(json.dumps(kept | {"note": "", "format": 1}))
    assert (ask(*OPTIONS).column("status"), bought(server)) == (["ok"] * 6, 6)


@pytest.mark.parametrize("response", ["x", [1], {"status_code": "none"}])
def test_a_line_of_another_shape_counts_as_missing(ask, server, record, response):
    first, *rest = server.files[name := server.batches[0]["output_file_id"]].splitlines()
    server.files[name] = "\n".join([json.dumps(json.loads(first) | {"response": response}), *rest, "[]"])
    assert "cut short: it lacks 1 reply" in ask(*OPTIONS, code=1).err


def test_a_batch_that_ran_out_of_time_keeps_its_replies_and_blocks_nothing(ask, server, record):
    name, server.batch_status = server.batches[0]["output_file_id"], "expired"
    server.files[name] = "\n".join(server.files[name].splitlines()[:2])
    assert ask(*OPTIONS, code=1).column("status").count("error") == 3
    assert (ask(*OPTIONS).column("status"), bought(server)) == (["ok"] * 6, 9)


def test_max_cost_holds_in_a_batch_where_thinking_shows_only_in_the_total(ask, server):
    server.script = lambda body: completion("before", usage={"total_tokens": 2102})  # $0.02002 live
    numbered_pairs(40)
    ask(*OPTIONS, "--batch", "--price", "0,10", "--max-cost", 0.1, code=1)
    assert 1 < bought(server) <= 8
