from dataclasses import replace
from pathlib import Path

import pytest
from conftest import SENTENCE, write

from llm_etre import InputError, Pair, PromptPredictor
from llm_etre.prompting.strategies import IncoherentStrategy, load_strategy

PAIR = Pair.from_marked(SENTENCE)


@pytest.fixture
def rendered(server):
    def render(strategy, pair=PAIR, **settings):
        predictor = PromptPredictor("openai:m", strategy, prompts="mine", base_url=server.url, **settings)
        return next(predictor.render([pair])).messages[-1][1]

    return render


def test_a_strategy_extends_another_and_any_key_can_be_overridden(cli, rendered):
    write("mine/ask.jinja", "{{ tone }} {{ vars.place }} {{ text }} {{ labels[:2] | join('/') }} {{ date }}")
    write(
        "mine/strategies.toml",
        '[child]\nextend = "parent"\nvars.tone = "curt"\nwords.after = "later"\n'
        '[parent]\nextend = "before-first"\ntemplate = "ask.jinja"\nvars = {tone = "kind", place = "here"}\n'
        'words.before = "sooner"\n[cot]\nextend = "cot"\nsamples = 3',
    )
    assert rendered("child") == "curt here She ###packed, then ***left. sooner/later"
    dated = replace(PAIR, document=replace(PAIR.document, date="2024-03-06"))
    overrides = {"markers": ["[", "]", "<", ">"], "words.BEFORE": "first"}
    assert rendered("child", dated, overrides=overrides, vars={"place": "there"}) == (
        "curt there She [packed], then <left>. first/later 2024-03-06"
    )
    assert (load_strategy("cot", "mine").samples, load_strategy("cot", "mine").free_text) == (3, True)
    changes = ("--set", "vars.tone=very dry", "--set", "label_order=reversed", "--set", "context=0")
    out = cli("prompts", "show", "child", "--prompts", "mine", *changes).out
    assert "very dry here She ###packed, then ***left. vague/simultaneous" in out


def test_a_variable_changes_the_description_and_can_choose_a_template(server, rendered):
    write("mine/ask.jinja", '{{ text }} {% include "_" ~ style ~ ".jinja" %}')
    write("mine/_named.jinja", "{{ name1 }}")
    assert rendered("ask", vars={"style": "named"}).endswith('"packed"')
    one, other = (
        PromptPredictor("openai:m", "cot", base_url=server.url, vars={"x": x}).describe() for x in (1, 2)
    )
    assert one != other


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ('[a]\nextend = "b"\n[b]\nextend = "a"', "a extends b extends a"),
        ('[a]\nextend = "cott"', "did you mean 'cot'"),
        ('[a]\nextends = "cot"', "did you mean 'extend'"),
        ('[a]\nextend = "cot"\nvars.text = "x"', "variable of that name"),
        ('[a]\nextend = "unified"\nranges = true', "asks for passage"),
    ],
)
def test_bad_strategies_are_refused(cli, tables, message):
    write("mine/strategies.toml", tables)
    assert message in cli("prompts", "list", "--prompts", "mine", code=2).err


def test_a_senseless_combination_is_told_from_a_wrong_value():
    with pytest.raises(IncoherentStrategy):
        load_strategy("cot").changed({"samples": 5, "temperature": 0})
    with pytest.raises(InputError) as raised:
        load_strategy("cot").changed({"samples": -5})
    assert not isinstance(raised.value, IncoherentStrategy)


@pytest.mark.parametrize(
    "body",
    [
        "{% for a in text * 99 %}{% for b in text * 99 %}{% endfor %}{% endfor %}",
        "{% set t = text * 999 %}{% for a in t %}{% for b in t if false %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{{ 'x' * 10**11 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x' | center(99999999999) }}",
        "{% set text = text ~ text %}" * 60,
    ],
)
def test_a_template_that_would_hang_is_refused(cli, body):
    write("mine/big.jinja", "{{ text }}\n" + body)
    assert (
        "big.jinja, line 2: it takes over" in cli("prompts", "show", "big", "--prompts", "mine", code=2).err
    )


def test_the_limits_leave_ordinary_jinja_as_it_is(rendered):
    write("mine/_macros.jinja", "{% macro box(n=1) %}{{ '[' * n }}{{ caller() }}]{% endmacro %}")
    write(
        "mine/ask.jinja",
        "{% from '_macros.jinja' import box %}{% filter upper %}{{ text }}{% endfilter %}"
        "{% for x in ['a', 'b', 'c'] if x != 'b' %}{{ loop.index }}/{{ loop.length }}{{ x }}{% endfor %}"
        "{% call box(n=2) %}{{ missing | default(2 ** 3 + 1) }}{% endcall %}"
        "{% set s | trim %} z {% endset %}{{ s }}"
        "{% for x in [] %}{% else %}!{% endfor %}",
    )
    assert rendered("ask") == "SHE ###PACKED, THEN ***LEFT.1/2a2/2c[[9]z!"


@pytest.mark.parametrize(
    ("link", "target", "include"),
    [
        ("_note.jinja", "private/note.txt", '"_note.jinja"'),
        ("_note.jinja", "private/note.txt", '"_no" ~ "te.jinja"'),
        ("_note.jinja", "private/note.txt", '"/./_note.jinja"'),
        ("parts", "private", '"parts/note.txt"'),
        ("strategies.toml", "private/note.txt", '"_passage.jinja"'),
    ],
)
def test_a_link_that_leads_out_of_the_folder_goes_into_no_prompt(ask, server, link, target, include):
    write("private/note.txt", "# not for the model")
    write("mine/ask.jinja", f"{{{{ text }}}} {{% include {include} %}}")
    Path("mine", link).symlink_to(Path(target).resolve())
    assert "leads outside" in ask(SENTENCE, "-s", "ask", "--prompts", "mine", code=2).err
    assert not server.bodies


def test_links_to_and_within_the_folder_are_followed(rendered):
    write("real/_text.jinja", "{{ text }}")
    Path("real/ask.jinja").symlink_to("_text.jinja")
    Path("mine").symlink_to("real")
    assert rendered("ask") == "She ###packed, then ***left."
