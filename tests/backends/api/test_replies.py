"""What servers really send: other models, empty replies, hidden thinking and refusals."""

import asyncio
import gc
import json
import logging
import os
import signal
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import SENTENCE, numbered_pairs, write
from mock_server import completion, error, prompt_of

from llm_etre import PromptPredictor, RunStopped, load_corpus
from llm_etre.backends import Access, ModelSettings, Request, open_backend
from llm_etre.backends.store import Store
from llm_etre.backends.stored import CachedBackend

SPENT = "Could not finish the message because max_tokens or model output limit was reached."
THOUGHT = {"completion_tokens": 64, "completion_tokens_details": {"reasoning_tokens": 64}}


def reply_to(server, text="hello", **settings):
    backend = open_backend(ModelSettings(model="openai:m", base_url=server.url, **settings), Access())
    return CachedBackend(backend, Store()).ask([Request((("user", text),), max_tokens=64)])[0]


def experiment(server, top="", model=""):
    table = f'[models.m]\nmodel = "openai:mock"\nbase_url = "{server.url}"\n{model}'
    return write("experiment.toml", f'input = "pairs.csv"\n{top}\n{table}')


@pytest.mark.parametrize("flag", [[], ["--batch"]])
def test_a_new_model_behind_the_name_stops_the_run_and_loses_no_reply(cli, ask, server, flag):
    options, server.model = (numbered_pairs(20), "-s", "cot", *flag), "m-2026"
    ask(*options, "--limit", 5)
    server.model, server.bodies = "m-2027", []
    for _ in range(2):
        result = ask(*options, code=1)
        assert "m-2026 and m-2027" in result.err and "--allow-mixed-models" in result.err
        assert len(server.bodies) == 1
        assert "ok" not in result.column("status")[5:]
    assert "m-2027" in cli("store", "stats").out
    assert cli("store", "clear", "--served", "m-2026", "--yes").out == "5 replies deleted\n"
    assert ask(*options).column("status") == ["ok"] * 20


def test_a_model_that_changes_during_a_run(server):
    server.script = lambda body: completion("before") | {"model": "old" if len(server.bodies) < 4 else "new"}
    pairs, options = load_corpus(numbered_pairs(9)).pairs, {"base_url": server.url, "concurrency": 1}
    with pytest.raises(RunStopped, match="old and new") as stop:
        PromptPredictor("openai:m", "cot", **options).predict(pairs)
    assert [p.label for p in stop.value.predictions] == ["BEFORE"] * 3 + [None] * 6
    mixed = PromptPredictor("openai:m", "cot", allow_mixed_models=True, **options).predict(pairs)
    assert ([p.label for p in mixed], len(server.bodies)) == (["BEFORE"] * 9, 9)


def test_the_cells_of_a_grid_do_not_mix_models_either(cli, server):
    numbered_pairs(3)
    server.script = lambda body: completion("before") | {"model": "old" if len(server.bodies) < 4 else "new"}
    grid = 'grid.strategy = ["cot", "classification"]'
    assert "old and new" in cli("run", experiment(server, grid), code=1).err
    cli("run", experiment(server, grid, "allow_mixed_models = true"))
    assert len(server.bodies) == 6


def test_the_command_line_can_allow_mixed_models(ask, server):
    server.script = lambda body: completion("before") | {"model": f"m-{len(server.bodies) % 2}"}
    assert ask(numbered_pairs(4), "-s", "cot", "--allow-mixed-models").column("label") == ["BEFORE"] * 4


def test_a_run_records_who_answered_and_what_they_thought(cli, ask, server):
    numbered_pairs(3)
    server.model, server.fingerprint = "m-2027", "fp_1"
    server.script = lambda body: (
        error(400, param="temperature") if "temperature" in body else completion("after", reasoning="Hm, so.")
    )
    cli("run", experiment(server, 'strategy = "cot"'))
    [cell] = json.loads(Path("manifest.json").read_text())["cells"].values()
    assert cell["served"] == [{"model": "m-2027", "fingerprint": "fp_1", "replies": 3}]
    assert cell["default_temperature"] is True
    assert "Hm, so." in next(Path("details").glob("*.jsonl")).read_text()
    assert "Hm, so." in ask("pairs.csv", "-s", "cot", "--explain").out


def test_cells_that_are_run_one_at_a_time_do_not_mix_models(cli, server):
    numbered_pairs(3)
    path, server.model = experiment(server, 'grid.strategy = ["cot", "classification"]'), "old"
    cli("run", path, "--only", "m.cot")
    server.model = "new"
    assert "--allow-mixed-models" in cli("run", path, "--only", "m.classification", code=1).err


def test_a_grid_runs_on_the_new_model_once_the_old_replies_are_deleted(cli, server):
    numbered_pairs(3)
    path, server.model = experiment(server, 'grid.strategy = ["cot", "classification"]'), "old"
    cli("run", path)
    server.model = "new"
    cli("store", "clear", "--served", "old", "--yes")
    cli("run", path)
    cells = json.loads(Path("manifest.json").read_text())["cells"].values()
    assert [served["model"] for cell in cells for served in cell["served"]] == ["new", "new"]


def test_a_new_fingerprint_and_replies_with_no_name_mix_freely(ask, server):
    numbered_pairs(3)
    for limit, server.model, server.fingerprint in [(1, None, None), (2, "m", "fp_1"), (3, "m", "fp_2")]:
        assert ask("pairs.csv", "-s", "cot", "--limit", limit).column("status") == ["ok"] * limit
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    "message",
    [
        {"content": "before", "reasoning": "Hm."},
        {"content": "before", "reasoning_content": "Hm."},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                {"type": "text", "text": "before"},
            ]
        },
    ],
)
def test_the_store_keeps_the_reasoning_and_the_served_model(server, message):
    server.model, server.fingerprint = "m-2027", "fp_1"
    server.script = lambda body: {"choices": [{"message": message}]}
    first, stored = reply_to(server), reply_to(server)
    assert (stored.text, stored.reasoning, stored.served_model) == ("before", "Hm.", "m-2027")
    assert (stored.fingerprint, stored.cost, len(server.bodies)) == (first.fingerprint, None, 1)


def test_a_rejected_temperature_is_a_fact_of_the_reply(server):
    assert not reply_to(server).default_temperature
    server.script = lambda body: error(400, param="temperature") if "temperature" in body else None
    assert [reply_to(server, "again").default_temperature for _ in range(2)] == [True, True]


@pytest.mark.parametrize("flag", [[], ["--batch"]])
@pytest.mark.parametrize("nothing", [None, " \n"])
def test_an_empty_reply_is_asked_once_more_and_never_stored(ask, server, flag, nothing):
    asked = []

    def answer(body):
        asked.append(prompt := prompt_of(body))
        is_empty = "Ship 2" in prompt or ("Ship 1" in prompt and asked.count(prompt) == 1)
        return completion(nothing) if is_empty else None

    server.script, options = answer, (numbered_pairs(3), *flag)
    result = ask(*options, code=1)
    assert (result.column("status")[2], result.column("label")[2]) == ("error", "")
    assert ("empty reply" in result.err, all(result.column("label")[:2]), len(asked)) == (
        True,
        True,
        4 + 8 + 8,
    )
    server.script, server.bodies, server.batches = lambda body: None, [], []
    assert all(ask(*options).column("label"))
    assert len(server.bodies) + sum(batch["size"] for batch in server.batches) == 4


def test_of_several_samples_only_the_empty_one_is_asked_again(ask, server):
    server.script = lambda body: (
        completion("after", "", "after", "after", "after") if "n" in body else "after"
    )
    assert "votes: AFTER 5" in ask(SENTENCE, "-s", "cot-self-consistency", "--explain").out
    assert [body.get("n") for body in server.bodies] == [5, None]


def test_a_server_that_sends_only_empty_replies_stops_the_run(ask, server):
    server.script = lambda body: completion("")
    assert "in a row" in ask(numbered_pairs(50), "--concurrency", 1, code=1).err
    assert len(server.bodies) == 16


@pytest.mark.parametrize("flag", [[], ["--batch"]])
@pytest.mark.parametrize(
    "spent",
    [
        lambda: completion(None, finish="length", usage=THOUGHT),
        lambda: completion("", usage=THOUGHT),
        lambda: completion(None, finish="length", usage={"completion_tokens": 0, "total_tokens": 164}),
        lambda: {"choices": [{"finish_reason": "length"}], "usage": THOUGHT},
        lambda: error(400, SPENT),
    ],
)
def test_each_sign_of_running_out_while_thinking_gets_more_room(ask, server, flag, spent):
    # The first request, which also goes live before a batch, gives nothing away.
    server.script = lambda body: (
        "after" if body["max_tokens"] > 999 or "Ship 0" in prompt_of(body) else spent()
    )
    assert ask(numbered_pairs(6), "-s", "classification", *flag).column("label") == ["AFTER"] * 6
    assert [batch["size"] for batch in server.batches] == ([5, 5] if flag else [])
    result = ask("pairs.csv", "-s", "classification", "--max-tokens", 64, "--no-store")
    assert result.column("status") == ["ok"] + ["truncated"] * 5


def test_a_batch_has_room_from_the_start_if_the_first_reply_reasoned(ask, server):
    server.script = lambda body: completion("after", reasoning="Hm.")
    ask(numbered_pairs(3), "-s", "classification", "--batch")
    assert server.files["file-0"].count('"max_tokens": 4160') == 2


def test_a_discarded_reply_is_in_the_cost(server):
    spent = completion(None, finish="length", usage=THOUGHT)
    server.script = lambda body: "after" if body["max_tokens"] > 999 else spent
    reply = reply_to(server, price={"input": 1, "output": 10})
    assert (reply.prompt_tokens, reply.completion_tokens) == (200, 66)
    assert reply.cost == pytest.approx(860 / 1e6)


@pytest.mark.parametrize(
    "usage",
    [
        {"total_tokens": 2102},
        {"total_tokens": 2102, "completion_tokens_details": {"reasoning_tokens": 2000}},
        {"completion_tokens_details": {"reasoning_tokens": 2000}},
        {
            "completion_tokens": 2002,
            "total_tokens": 2102,
            "completion_tokens_details": {"reasoning_tokens": 2000},
        },
    ],
)
def test_thinking_is_billed_once_wherever_the_server_counts_it(server, usage):
    server.script = lambda body: completion("before", usage=usage)
    reply = reply_to(server, price={"input": 0, "output": 10})
    assert (reply.completion_tokens, reply.cost) == (2002, pytest.approx(0.02002))


@pytest.mark.parametrize("flag", [[], ["--batch"]])
def test_max_cost_holds_when_thinking_goes_past_the_limit(ask, server, flag):
    asked = []

    async def answer(body):
        asked.append(body)
        await asyncio.sleep(0.002)
        return completion("before", usage={"total_tokens": 2100})  # $0.02, or half in a batch

    server.script = answer
    ask(numbered_pairs(40), "-s", "classification", "--price", "0,10", "--max-cost", 0.2, *flag, code=1)
    assert 0.1 < 0.02 + (len(asked) - 1) * (0.01 if flag else 0.02) <= 0.2


def test_a_403_for_one_request_does_not_stop_the_others(ask, server):
    server.script = lambda body: error(403, "Request blocked.") if "Ship 0" in prompt_of(body) else None
    assert ask(numbered_pairs(4), "-s", "cot", code=1).column("status") == ["error", "ok", "ok", "ok"]


@pytest.mark.parametrize("cause", ["Invalid API key", "Project p does not have access to model m"])
def test_a_403_for_the_key_costs_one_call(ask, server, cause):
    server.script = lambda body: error(403, cause)
    assert (cause in ask(numbered_pairs(4), code=1).err, len(server.bodies)) == (True, 1)


@pytest.mark.parametrize(
    ("refusal", "greatest"),
    [
        (lambda: error(403, "You are not allowed to request logprobs from this model"), 0),
        (lambda: error(400, "'top_logprobs' is not supported with gpt-5", param="top_logprobs"), 0),
        (lambda: error(400, "Provider returned error", metadata={"raw": "logprobs are not supported"}), 0),
        (lambda: error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5."), 5),
        (lambda: error(400, "Requested sample logprobs of 10, which is greater than max allowed: 3"), 3),
        (lambda: error(400, "Invalid value.", param="top_logprobs"), 5),
    ],
)
def test_logprobs_are_kept_as_far_as_the_server_gives_them(ask, server, refusal, greatest):
    server.script = lambda body: refusal() if body.get("top_logprobs", 0) > greatest else None
    assert ask(numbered_pairs(5), "-s", "classification").column("status") == ["ok"] * 5
    assert [body.get("top_logprobs", 0) for body in server.bodies[-5:]] == [greatest] * 5
    assert len(server.bodies) <= 7


@pytest.fixture
def socks(server):
    """A SOCKS5 proxy that notes the host it is asked for, and leads only to the mock server."""
    port = int(server.url.split(":")[2].removesuffix("/v1"))

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            assert self.request.recv(64)[0] == 5
            self.request.sendall(b"\x05\x00")
            proxy.hosts.append(self.request.recv(512)[5:-2].decode())
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=relay, args=(self.request, upstream), daemon=True).start()
                relay(upstream, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.hosts = []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_carries_live_calls_and_batches(cli, server, socks, monkeypatch, scheme):
    url = server.url.replace("127.0.0.1", "localhost.")  # this name for loopback counts as remote
    command = ("predict", numbered_pairs(3), "-s", "cot", "-m", "openai:m", "--base-url", url, "--batch")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"socks4://127.0.0.1:{socks.server_address[1]}")
    assert "SOCKS5" in cli(*command, code=2).err
    monkeypatch.setenv("http_proxy", f"{scheme}://127.0.0.1:{socks.server_address[1]}")
    assert cli(*command).column("status") == ["ok"] * 3
    assert (set(socks.hosts), len(server.bodies), len(server.batches)) == ({"localhost."}, 1, 1)


def test_the_library_leaves_its_host_process_alone(server, capsys):
    def state():
        collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
        root = logging.getLogger()
        return dict(os.environ), signal.getsignal(signal.SIGINT), collector, root.level, list(root.handlers)

    before = state()
    predictor = PromptPredictor("openai:gpt-6-luna", "cot", base_url=server.url, batch=True)
    assert len(predictor.predict(load_corpus(numbered_pairs(3)).pairs)) == 3
    assert (state(), capsys.readouterr().out) == (before, "")
