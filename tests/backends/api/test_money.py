import asyncio
from pathlib import Path

import pytest
from conftest import SENTENCE, numbered_pairs, read_rows, write
from mock_server import completion, error, prompt_of
from processes import start, wait_until

from llm_etre import InputError, PromptPredictor, load_corpus


def dry_row(result):
    return result.out.splitlines()[-1].split()[1:]


def experiment(server, settings=""):
    numbered_pairs(10)
    model = f'[models.m]\nmodel = "openai:m"\nbase_url = "{server.url}"\nmax_wait = 0.01\n{settings}'
    return write(
        "experiment.toml",
        f'input = "pairs.csv"\ngrid.strategy = ["cot-self-consistency", "unified"]\n{model}',
    )


def test_a_dry_run_counts_what_is_still_to_pay(ask, server):
    numbered_pairs(10)
    requests, prompt, completion, cost = dry_row(ask("pairs.csv", "--dry-run", "--price", "10,20"))
    assert (requests, completion, server.bodies) == ("40", "2560", [])
    assert cost == f"${(int(prompt) * 10 + 2560 * 20) / 1e6:.4f}"
    ask("pairs.csv", "--limit", 4)
    assert dry_row(ask("pairs.csv", "--dry-run"))[::3] == ["24", "unknown"]
    assert "price" in ask("pairs.csv", "--max-cost", 1, code=2).err
    write("config/prices.toml", "mock = { input = 0, output = 1000 }")
    assert dry_row(ask("pairs.csv", "--dry-run"))[3] == "$1.54"


def test_a_large_run_needs_consent(cli, ask, server):
    assert "--max-cost" in ask(SENTENCE, "--price", "1,9000", code=2).err
    assert "--max-cost" in cli("run", experiment(server, "price = {input = 1, output = 70}"), code=2).err
    pairs, questions = load_corpus(SENTENCE).pairs, []
    with pytest.raises(InputError):
        PromptPredictor(
            "openai:m",
            "unified",
            base_url=server.url,
            price={"input": 1, "output": 9000},
            confirm=questions.append,
        ).predict(pairs)
    assert ("$2.30" in questions[0], server.bodies) == (True, [])
    ask(SENTENCE, "--price", "1,9000", "--yes")
    assert len(server.bodies) == 4


def test_max_cost_counts_requests_in_flight(ask, server):
    async def dear(body):
        await asyncio.sleep(0.02)
        return completion("before", usage={"completion_tokens": 200})

    server.script = dear  # $0.20 a reply, and $0.256 at worst
    options = (numbered_pairs(40), "-s", "cot", "--price", "0,1000", "--concurrency", 32)
    result = ask(*options, "--max-cost", 2, code=1)
    assert (len(server.bodies), result.column("status").count("ok")) == (9, 9)
    assert "$1.80 spent" in result.err
    ask(*options, "--max-cost", 7)
    assert len(server.bodies) == 40


def test_a_rerun_reports_the_first_runs_cost(cli, server):
    usage = {"prompt_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 20}, "completion_tokens": 5}
    server.script = lambda body: completion(*["before"] * body.get("n", 1), usage=usage)
    for _ in range(2):
        cli("run", experiment(server, "price = {input = 10, cached_input = 1, output = 20}"))
        assert float(read_rows("summary.csv")[1]["cost"]) == pytest.approx(40 * (650 + 40 + 100) / 1e6)
    assert len(server.bodies) == 50


def test_a_batch_gives_the_same_rows_at_half_the_price(cli, server):
    path = experiment(server, "price = {input = 10, output = 0}")
    cli("run", path, "-o", "live", "--no-store")
    server.bodies, server.lose_creations = [], 1
    cli("run", path, "-o", "batch", "--batch")
    assert read_rows("batch/m.unified.csv") == read_rows("live/m.unified.csv")
    assert read_rows("batch/m.cot-self-consistency.csv") == read_rows("live/m.cot-self-consistency.csv")
    assert [float(read_rows(f"{name}/summary.csv")[1]["cost"]) for name in ("live", "batch")] == [0.04, 0.02]
    assert (len(server.bodies), [batch["size"] for batch in server.batches]) == (1, [9, 40])
    assert not list(Path("store/batches").rglob("*.json"))


@pytest.mark.parametrize("flag", [["--batch"], []])
def test_batches_queue_together_and_survive_a_restart(cli, server, flag):
    server.batch_status = "in_progress"
    process = start("run", experiment(server), "--batch")
    wait_until(lambda: len(server.batches) == 2, process)
    process.kill()
    process.communicate()
    server.batch_status = "completed"
    cli("run", "experiment.toml", "--limit", 3, *flag)
    cli("run", "experiment.toml", *flag)
    assert (len(server.bodies), len(server.batches)) == (1, 2)
    assert {row["state"] for row in read_rows("summary.csv")} == {"complete"}


def test_a_batchs_failed_lines_are_asked_again_alone(ask, server):
    server.script = lambda body: error(500) if "Ship 3" in prompt_of(body) else None
    options = (numbered_pairs(6), "-s", "cot", "--batch")
    assert ask(*options, code=1).column("status") == ["ok"] * 3 + ["error"] + ["ok"] * 2
    server.script = lambda body: None
    ask(*options)
    assert (len(server.bodies), len(server.batches)) == (2, 1)


def test_a_batch_keeps_to_max_cost(ask, server):
    server.script = lambda body: completion("before", usage={"completion_tokens": 256})
    result = ask(numbered_pairs(40), "-s", "cot", "--batch", "--price", "0,1000", "--max-cost", 1, code=1)
    assert (result.column("status").count("ok"), [batch["size"] for batch in server.batches]) == (6, [5])
