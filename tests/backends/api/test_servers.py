"""Servers differ; and keys and text go only where the user said."""

import math
from pathlib import Path

import pytest
from aiohttp import web
from conftest import SENTENCE, numbered_pairs, read_rows, write
from mock_server import MockServer, completion, error, prompt_of

from llm_etre import InputError
from llm_etre.backends import Access
from llm_etre.backends.api.endpoint import resolve_endpoint

KEY = "sk-not-a-real-key-0123456789"


@pytest.mark.parametrize("name", ["Qwen2.5-7B", "gpt-3.5-turbo", "gpt-5.5", "o3"])
def test_a_models_name_changes_nothing(cli, server, name):
    cli(
        "predict",
        SENTENCE,
        "-s",
        "cot",
        "-m",
        f"openai:{name}",
        "--base-url",
        server.url,
        "--extra",
        '{"top_p": 1}',
    )
    del server.bodies[0]["messages"]
    assert server.bodies == [{"model": name, "max_tokens": 256, "temperature": 0, "top_p": 1}]


def test_rejected_fields_are_learnt_once_and_the_summary_says_so(cli, server):
    def strict(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if refused := [name for name in ("temperature", "logprobs", "n") if name in body]:
            return error(400, "Unsupported value.", param=refused[0])
        return None

    server.script = strict
    numbered_pairs(10)
    model = f'models.m = {{model = "openai:m", base_url = "{server.url}"}}'
    cli("run", write("experiment.toml", f'input = "pairs.csv"\nstrategy = "classification"\n{model}'))
    assert len(server.bodies) == 10 + 3
    assert read_rows("summary.csv")[0]["note"] == "ran at the server's own temperature"


@pytest.mark.parametrize("slots", [None, 2])
def test_a_server_that_ignores_or_limits_n_still_gives_every_sample(ask, server, slots):
    def answer(body):
        if slots and body.get("n", 1) > slots:
            return error(400, "n_cmpl cannot be greater than the number of slots, please increase -np")
        return completion(*["after"] * (body.get("n", 1) if slots else 1))

    server.script = answer
    assert "votes: AFTER 5" in ask(SENTENCE, "-s", "cot-self-consistency", "--explain").out
    assert len({body["seed"] for body in server.bodies}) == (3 if slots else 5)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (lambda: completion(None, finish="length"), "truncated"),
        (lambda: completion("Answer: before", finish="length"), "truncated"),
        (lambda: completion(None, refusal="No."), "refused"),
        (lambda: completion(None, finish="content_filter"), "filtered"),
        (lambda: error(400, code="content_filter"), "filtered"),
        (lambda: error(403, 'm requires moderation on OpenAI. Your input was flagged for "x"'), "filtered"),
        (lambda: {"error": {"code": 403, "message": "Your input was flagged"}}, "filtered"),
        (lambda: {"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
    ],
)
def test_each_way_of_not_answering_has_its_status_and_is_stored(ask, server, answer, status):
    server.script = lambda body: answer()
    first, second = (ask(SENTENCE, "-s", "cot") for _ in range(2))
    assert (first.column("status"), first.column("label")) == ([status], [""])
    assert (first.out, len(server.bodies)) == (second.out, 1)


@pytest.mark.parametrize(
    "answer",
    [
        lambda: completion("before", usage={"prompt_tokens": 512}),
        lambda: error(400, type="exceed_context_size_error"),
    ],
)
def test_a_prompt_that_was_cut_gets_no_label_until_the_server_has_room(ask, server, answer):
    text = "The long and winding tale " * 200 + SENTENCE
    server.script = lambda body: answer()
    result = ask(text, "-s", "cot", code=1)
    assert (result.column("status"), result.column("label")) == (["too_long"], [""])
    server.script = lambda body: completion("before", usage={"prompt_tokens": 1100})
    assert ask(text, "-s", "cot").column("label") == ["BEFORE"]


def test_reasoning_is_learnt_from_a_reply(ask, server):
    thought = {"completion_tokens_details": {"reasoning_tokens": 64}}
    server.script = lambda body: (
        "after" if body["max_tokens"] > 999 else completion(None, finish="length", usage=thought)
    )
    assert ask(numbered_pairs(5), "-s", "classification").column("label") == ["AFTER"] * 5
    assert len(server.bodies) == 6
    assert ask(SENTENCE, "-s", "classification", "--max-tokens", 9).column("status") == ["truncated"]


def test_logprobs_become_probabilities(ask, server):
    def step(token, **others):
        top = [{"token": t, "logprob": math.log(p) if p else -9999} for t, p in others.items()]
        return {"token": token, "logprob": math.log(others[token]), "top_logprobs": top}

    def answer(body):
        word, other = "12" if "first" in prompt_of(body) else "21"
        reply = completion(f"event_{word}")
        steps = [
            step("event", event=0.5, Event=0.4, The=0.1),
            step("_", _=1, x=0),
            step(word, **{word: 0.8, other: 0.2}),
        ]
        reply["choices"][0]["logprobs"] = {"content": steps}
        return reply

    server.script = answer
    [row] = ask(SENTENCE).rows
    assert (row["label"], row["ss_before"], row["ss_after"], row["confidence"]) == (
        "BEFORE",
        "0.64",
        "0.04",
        "0.4096",
    )
    server.script = lambda body: None
    assert ask(SENTENCE, "--no-store").column("confidence") == [""]


def test_a_long_shared_start_is_marked_for_the_cache(cli, server):
    write("p/long.jinja", "A rule to keep.\n" * 400 + "{{ text }}")
    numbered_pairs(2)
    model = f'models.m = {{model = "openai:m", base_url = "{server.url}", cache_breakpoint = true}}'
    server.script = lambda body: completion("before", usage={"prompt_tokens": 1600})
    cli("run", write("experiment.toml", f'input = "pairs.csv"\nprompts = "p"\nstrategy = "long"\n{model}'))
    (start, rest), (same_start, _) = (body["messages"][0]["content"] for body in server.bodies)
    assert (start, rest["text"][:7]) == (same_start, "\nShip 0")
    assert "prompt_cache_breakpoint" in start


def test_the_users_key_goes_only_to_their_own_endpoint(ask, server, monkeypatch):
    secrets = {
        "API_KEY": KEY,
        "ADMIN_KEY": KEY,
        "ORG_ID": KEY,
        "CUSTOM_HEADERS": f"X-Key: {KEY}\nauthorization: {KEY}",
    }
    for name, value in secrets.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    ask(SENTENCE, "--no-store")
    assert KEY not in str(server.headers)
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    ask(SENTENCE, "--no-store")
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_user_can_bind_a_key_to_a_host(ask, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    ask(SENTENCE, "--no-store", "--api-key-env", "MY_KEY")
    write("config/hosts.toml", f'["{server.url}"]\nkey_env = "MY_KEY"')
    ask(SENTENCE, "--no-store")
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}


def test_an_experiment_file_cannot_name_a_key_or_a_new_host(cli):
    # With --dry-run nothing is sent, even if the guard should fail.
    head = f'input = "{SENTENCE}"\n[models.m]\nmodel = "openai:m"\nbase_url = "https://llm.invalid/v1"\n'
    assert "--allow-host llm.invalid" in cli("run", write("e.toml", head), "--dry-run", code=2).err
    assert "unknown" in cli("run", "e.toml", "--dry-run", "--allow-host", "llm.invalid").out
    for key in ("api_key", "api_key_env", "key_env"):
        assert "unknown key" in cli("run", write("e.toml", f'{head}{key} = "HOME"'), "--dry-run", code=2).err


def test_look_alike_urls_get_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert resolve_endpoint(None, Access()).key == KEY
    for url in (
        "http://api.openai.com/v1",
        "https://api.openai.com.invalid/v1",
        "https://api.openai.com:8443/v1",
    ):
        assert resolve_endpoint(url, Access()).key is None
    for url in (
        "https://api.openai.com@x.invalid",
        "https://x.invalid\\.api.openai.com",
        "localhost:80",
        "file:///x",
    ):
        with pytest.raises(InputError):
            resolve_endpoint(url, Access())


def test_neither_a_redirect_nor_a_proxy_takes_the_text_elsewhere(ask, server, monkeypatch):
    with MockServer() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url.removesuffix("/v1"))
        server.script = lambda body: web.Response(
            status=307, headers={"Location": f"{other.url}/chat/completions"}
        )
        ask(SENTENCE, code=1)
        assert (len(server.bodies), other.bodies) == (1, [])


def test_no_key_reaches_a_file_or_a_message(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script = lambda body: (
        f"Your key is {KEY}" if len(server.bodies) < 9 else error(401, f"Wrong key {KEY}")
    )
    numbered_pairs(9)
    result = cli("run", write("experiment.toml", 'input = "pairs.csv"\nmodel = "openai:m"'), code=1)
    assert read_rows("summary.csv")[0]["state"] == "incomplete"
    assert KEY not in result.out + result.err
    assert not [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_remote_server_is_reached_through_the_environments_proxy(cli, server, monkeypatch):
    with MockServer() as proxy:
        # This name for loopback counts as remote.
        url = server.url.replace("127.0.0.1", "localhost.")
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1").removeprefix("http://"))
        monkeypatch.setenv("no_proxy", "")
        cli("predict", SENTENCE, "-m", "openai:m", "--base-url", url, "-s", "classification")
        assert (len(proxy.bodies), server.bodies) == (1, [])
        # It refuses to tunnel, and the error names it.
        monkeypatch.setenv("https_proxy", proxy.url.removesuffix("/v1").replace("://", "://me:hunter2@"))
        secure = url.replace("http:", "https:")
        refused = cli(
            "predict", SENTENCE, "-m", "openai:m", "--base-url", secure, "--max-wait", "0.001", code=1
        )
        assert "failed: 4" in refused.err and "hunter2" not in refused.err
        monkeypatch.setenv("no_proxy", "localhost.")
        assert resolve_endpoint(url, Access()).proxy is None
