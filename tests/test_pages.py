from pathlib import Path

from browser import PHONE, printed, scrolls_sideways, visit
from conftest import write

from llm_etre._util.pages import page_templates

MARKUP = "</script></title><!--<script><img src=x> & \u2028 🙂"
COLOURS = ("text", "muted", "accent", "good", "warn", "bad")
TEMPLATE = """{% extends "base.html" %}
{% block body %}<main><h1>{{ title }}</h1><p class="screen-only">screen</p><p class="print-only">paper</p>
{% for back in ("paper", "panel", "chosen") %}{% for colour in colours %}
<p style="color: var(--{{ colour }}); background: var(--{{ back }})">sample</p>
{% endfor %}{% endfor %}</main>{% endblock %}
{% block script %}document.querySelector("main").append(make("p", { id: "said" }, pageData()));{% endblock %}
"""


def test_the_base_page_keeps_text_as_text_and_is_legible(page, axe):
    folder = write("files/page.html", TEMPLATE).parent.resolve()
    template = page_templates(folder).get_template("page.html")
    write("page.html", template.render(title=MARKUP + "w" * 90, data=MARKUP, colours=COLOURS))
    page.set_viewport_size(PHONE)
    visit(page, Path("page.html"))
    assert (page.text_content("#said"), page.locator("img").count()) == (MARKUP, 0)
    assert not scrolls_sideways(page)
    assert {"screen", "paper"} & set(printed(page).split()) == {"paper"}
    assert axe() == []
    page.evaluate("$('said').style.color = '#eee'")
    assert [found[:2] for found in axe()] == [("light", "color-contrast")]
