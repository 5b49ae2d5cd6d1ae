import asyncio
import json
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path

import pytest
from aiohttp import web
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows
from mock_server import RESET, MockServer, error, normal, prompt_of
from processes import start, wait_until

from llm_etre import PromptPredictor, RunStopped, load_corpus


async def slow(seconds=0.02, answer=None):
    await asyncio.sleep(seconds)
    return answer


FAULTS = {
    "429": lambda: error(429, headers={"retry-after-ms": "2"}),
    "500": lambda: error(500),
    "503": lambda: web.Response(status=503, text="busy"),
    "connection": lambda: RESET,
    "timeout": lambda: slow(30),
    "html": lambda: web.Response(text="<html>log in</html>", content_type="text/html"),
    "json": lambda: web.Response(text='{"choices": [', content_type="application/json"),
    "overloaded": lambda: {"error": {"message": "overloaded"}},
    "no choices": lambda: {"choices": []},
}


def command(server, *options):
    return ("predict", "pairs.csv", "-s", "cot", "-m", "openai:mock", "--base-url", server.url, *options)


@pytest.mark.parametrize("strategy", ["unified", "cot-self-consistency"])
def test_thirty_percent_faults_change_no_label(ask, server, strategy):
    clean = ask(DEMO_PAIRS, "-s", strategy, "--no-store").out
    attempts = Counter()

    def faulty(body):
        attempts[prompt_of(body)] += 1
        rng = random.Random(f"{prompt_of(body)}{attempts[prompt_of(body)]}")
        answer = normal(body)
        rng.shuffle(answer["choices"])
        return rng.choice(list(FAULTS.values()))() if rng.random() < 0.3 else answer

    server.script = faulty
    assert ask(DEMO_PAIRS, "-s", strategy, "--timeout", 1).out == clean
    assert attempts.total() > 1.25 * len(attempts)


def test_choices_go_by_index_and_rows_by_input(server):
    def answer(body):
        number = prompt_of(body).split("Ship ")[1].split()[0]
        completion = normal(body)
        for choice in completion["choices"]:
            choice["message"]["content"] = f"{number}/{choice['index']}"
        completion["choices"].reverse()
        return slow(random.Random(number).random() / 20, completion)

    server.script = answer
    predictions = PromptPredictor("openai:m", "cot", samples=3, base_url=server.url).predict(
        load_corpus(numbered_pairs(20)).pairs
    )
    assert [e.reply for p in predictions for e in p.exchanges] == [
        f"{i}/{j}" for i in range(20) for j in range(3)
    ]


def test_three_failures_take_exactly_four_requests(ask, server):
    server.script = lambda body: (
        error(500) if "Ship 4" in prompt_of(body) and len(server.bodies) < 8 else "after"
    )
    assert ask(numbered_pairs(5), "-s", "cot", "--concurrency", 1).column("label") == ["AFTER"] * 5
    assert len(server.bodies) == 8


@pytest.mark.parametrize("fault", ["429", "500", "connection", "timeout", "html"])
def test_a_lasting_fault_is_tried_twelve_times_and_named(ask, server, fault):
    server.script = lambda body: FAULTS[fault]()
    result = ask(SENTENCE, "-s", "cot", "--timeout", 0.1 if fault == "timeout" else 9, code=1)
    assert fault in result.err
    assert (result.column("status"), result.column("label")) == (["error"], [""])
    assert len(server.bodies) == 12 or fault == "timeout"


def test_only_failed_requests_are_asked_again(cli, ask, server):
    server.script = lambda body: error(500) if "Ship 2" in prompt_of(body) else None
    assert "1 of 5 pairs got no answer" in ask(numbered_pairs(5), "-s", "cot", "-o", "out.csv", code=1).err
    assert json.loads(cli("score", "out.csv", "--json").out)["complete"] is False
    server.script, server.bodies = lambda body: None, []
    ask("pairs.csv", "-s", "cot", "-o", "out.csv")
    assert (len(server.bodies), {row["status"] for row in read_rows("out.csv")}) == (1, {"ok"})


@pytest.mark.parametrize(
    "header", [{"Retry-After": "1"}, {"retry-after-ms": "1000", "Retry-After": "500"}, "date"]
)
def test_retry_after_is_honoured(ask, server, header):
    times = []

    def answer(body):
        times.append(time.monotonic())
        headers = {"Retry-After": formatdate(time.time() + 2, usegmt=True)} if header == "date" else header
        return error(429, headers=headers) if len(times) == 1 else None

    server.script = answer
    ask(SENTENCE, "-s", "cot")
    assert times[1] - times[0] >= 1


def test_concurrency_backs_off_and_recovers(ask, server):
    server.script = lambda body: slow(
        answer=error(429) if len(server.bodies) < 120 and server.active > 3 else None
    )
    ask(numbered_pairs(400), "-s", "cot", "--concurrency", 16)
    assert max(server.loads[60:120]) <= 5
    assert 12 <= max(server.loads[-100:]) <= 16


@pytest.mark.parametrize(
    ("fatal", "cause"),
    [
        (lambda: error(401), "key"),
        (lambda: error(404, code="model_not_found"), "model's name"),
        (lambda: error(429, type="insufficient_quota"), "quota"),
        (lambda: error(429, code="project_spend_limit_exceeded"), "quota"),
        (lambda: error(429, "Quota exceeded: GenerateRequestsPerDayPerProject"), "quota"),
    ],
)
def test_a_fatal_answer_stops_at_once_and_keeps_the_rest(ask, server, fatal, cause):
    server.script = lambda body: fatal() if len(server.bodies) > 3 else None
    assert cause in ask(numbered_pairs(30), "-s", "cot", "--concurrency", 1, "-o", "out.csv", code=1).err
    assert [row["status"] for row in read_rows("out.csv")] == ["ok"] * 3 + ["error"] * 27
    assert len(server.bodies) == 4


def test_a_bad_key_costs_one_call_and_no_earlier_file(ask, server):
    ask(numbered_pairs(30), "-s", "cot", "-o", "out.csv")
    before, server.script, server.bodies = Path("out.csv").read_text(), lambda body: error(401), []
    ask("pairs.csv", "-o", "out.csv", code=1)
    assert (len(server.bodies), Path("out.csv").read_text()) == (1, before)


def test_a_server_that_stays_down_stops_the_run(server):
    predictor = PromptPredictor("openai:m", "cot", base_url=server.url, max_wait=0.01)
    pairs = load_corpus(numbered_pairs(500)).pairs
    predictor.predict(pairs[:2])
    server.__exit__()
    with pytest.raises(RunStopped, match="the server is down") as stop:
        predictor.predict(pairs)
    assert Counter(p.status for p in stop.value.predictions) == {"ok": 2, "error": 498}


def test_a_server_that_fails_everything_stops_the_run(ask, server):
    server.script = lambda body: error(400, "no such field")
    assert "in a row" in ask(numbered_pairs(200), "--concurrency", 2, code=1).err
    assert len(server.bodies) < 12


@pytest.mark.parametrize(("sign", "repeats"), [(signal.SIGKILL, 8), (signal.SIGINT, 0)])
def test_an_interrupted_run_repeats_only_what_was_in_flight(cli, server, sign, repeats):
    numbered_pairs(300)
    server.script = lambda body: slow()
    process = start(*command(server, "--concurrency", 8))
    wait_until(lambda: len(server.bodies) > 100, process)
    process.send_signal(sign)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode != 0, len(server.bodies) < 300) == (True, True)
    assert set(cli(*command(server)).column("status")) == {"ok"}
    assert len(server.bodies) <= 300 + repeats


def test_two_processes_buy_each_reply_once(cli, server):
    numbered_pairs(60)
    released = False

    async def held(body):
        while not released:
            await asyncio.sleep(0.01)

    server.script = held
    first = start(*command(server, "--limit", 40))
    wait_until(lambda: server.bodies, first)
    second = start(*command(server))
    wait_until(lambda: len(server.bodies) > 1, second)
    released = True
    short, long = first.communicate()[0], second.communicate()[0]
    assert (len(server.bodies), long.count(",ok,"), long.startswith(short)) == (60, 60, True)


def test_inside_a_running_loop_and_from_two_threads(server):
    predictor = PromptPredictor("openai:m", "unified", base_url=server.url, store=False)
    pairs = load_corpus(numbered_pairs(5)).pairs

    def labels():
        return [p.label for p in predictor.predict(pairs)]

    async def notebook():
        return [labels(), labels()]

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(labels), pool.submit(labels), pool.submit(asyncio.run, notebook())]
        one, two, three = (job.result(timeout=60) for job in jobs)
    assert [one, two] == three == asyncio.run(notebook())


def test_the_endpoint_is_in_the_stores_key_and_the_api_key_is_not(server):
    pairs = load_corpus(SENTENCE).pairs
    with MockServer() as other:
        server.script, other.script = (lambda body: "before"), (lambda body: "after")
        runs = [(server, "key-one"), (other, "key-one"), (server, "key-two")]
        labels = [
            PromptPredictor("openai:m", "cot", base_url=s.url, api_key=k).predict(pairs)[0].label
            for s, k in runs
        ]
    assert (labels, len(server.bodies)) == (["BEFORE", "AFTER", "BEFORE"], 1)
