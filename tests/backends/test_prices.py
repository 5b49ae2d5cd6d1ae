import pytest
from conftest import SENTENCE, numbered_pairs, read_rows, write
from genai_prices import Usage, calc_price
from mock_server import completion

from llm_etre.backends.prices import listed_price

OPENAI, LOCAL = "https://api.openai.com/v1", "http://localhost:8000/v1"  # only looked up, never called


def experiment(server, model, price):
    numbered_pairs(40)
    table = f'[models.m]\nmodel = "openai:{model}"\nbase_url = "{server.url}"\nprice = {price}'
    return write("experiment.toml", f'input = "pairs.csv"\nstrategy = "cot"\n{table}')


@pytest.mark.parametrize(
    ("model", "url", "provider"),
    [
        ("gpt-5.6-luna", OPENAI, "openai"),
        ("gpt-6-luna", OPENAI, "openai"),
        ("gpt-6-sol", LOCAL, "openai"),
        ("openai/gpt-6-sol", "https://gateway.invalid/v1", "openai"),
        ("gpt-6-sol", "https://mine.openai.azure.com/openai/v1", "azure"),
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai", "google"),
        ("deepseek-chat", "https://api.deepseek.com/v1", "deepseek"),
    ],
)
def test_a_listed_price_costs_what_genai_prices_says(model, url, provider):
    usage = Usage(input_tokens=3000, cache_read_tokens=1000, output_tokens=500)
    expected = calc_price(usage, model.removeprefix("openai/"), provider_id=provider).total_price
    assert listed_price(model, url).cost(3000, 500, cached=1000) == pytest.approx(float(expected))


def test_the_manuals_price_is_the_listed_one():
    assert listed_price("gpt-6-luna", OPENAI).model_dump() == {
        "input": 0.1,
        "output": 0.5,
        "cached_input": 0.01,
    }
    assert listed_price("gpt-6-luna", OPENAI, "priority").output == 1.0


@pytest.mark.parametrize("model", ["gpt-oss-20b", "deepseek-r1", "mistral-small", "gemma-3", "mock"])
def test_open_weights_on_ones_own_server_have_no_price(model):
    assert listed_price(model, LOCAL) is None


def test_the_users_own_prices_come_first(cli, server):
    def cost(*options):
        command = ("predict", SENTENCE, "-s", "cot", "-m", "openai:gpt-6-sol", "--base-url", server.url)
        return cli(*command, "--dry-run", *options).out.split()[-1]

    write("config/prices.toml", '"gpt-6-sol" = { input = 0, output = 1 }')
    assert (cost(), cost("--price", "0,0")) == ("$0.0003", "$0.00")


@pytest.mark.parametrize("price", ["{input = 0, output = 0}", "{input = 99, output = 1e-9}"])
def test_an_experiment_file_cannot_lower_a_listed_price(cli, server, price):
    server.script = lambda body: completion("before", usage={"completion_tokens": 256})
    result = cli("run", experiment(server, "gpt-6-sol", price), "--max-cost", 0.05, code=1)
    assert "cannot lower" in result.err
    assert len(server.bodies) * (100 * 2 + 256 * 10) / 1e6 <= 0.05


def test_an_experiment_file_cannot_call_an_unlisted_remote_model_free(cli):
    table = (
        '[models.m]\nmodel = "openai:m"\nbase_url = "https://llm.invalid"\nprice = {input = 0, output = 0}'
    )
    path = write("e.toml", f'input = "{SENTENCE}"\n{table}')
    result = cli("run", path, "--dry-run", "--allow-host", "llm.invalid", "--max-cost", 1, code=2)
    assert "needs a price" in result.err


@pytest.mark.parametrize("flag", [[], ["--batch"]])
def test_replies_stored_without_a_price_get_their_cost_once_one_is_known(cli, server, flag):
    server.script = lambda body: completion("before", usage={"prompt_tokens_details": {"cached_tokens": 40}})
    path = experiment(server, "m", "{input = 10, cached_input = 1, output = 20}")
    priced = path.read_text()
    cli("run", write(path, priced.partition("price")[0]), *flag)
    assert read_rows("summary.csv")[0]["cost"] == "unknown"
    server.script = lambda body: pytest.fail("asked again")
    cli("run", write(path, priced))
    replies = 1 + 39 / 2 if flag else 40
    assert float(read_rows("summary.csv")[0]["cost"]) == pytest.approx(replies * (600 + 40 + 40) / 1e6)
