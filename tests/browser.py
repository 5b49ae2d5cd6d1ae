"""Fixtures and checks for the pages, in a real Chromium."""

import io
import os
import shutil
from pathlib import Path

import pytest
from pypdf import PdfReader

PHONE = {"width": 390, "height": 844}


@pytest.fixture
def chromium():
    """Playwright holds the thread's event loop, so a test names `server` before `page`."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    quiet = [f"--disable-{what}" for what in ("background-networking", "component-update", "sync", "quic")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A page, offline. A script error or a breach of its content security policy fails the test."""
    page, problems = chromium.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def axe(page):
    """`axe()` lists what axe-core finds serious or critical on the page, in light and in dark colours."""
    if not (script := os.environ.get("LLM_ETRE_AXE")):
        pytest.skip("needs axe-core: `npm install axe-core`, and set LLM_ETRE_AXE to its axe.min.js")

    def violations():
        page.evaluate(Path(script).read_text(encoding="utf-8"))
        found = []
        for colours in ("dark", "light"):
            page.emulate_media(color_scheme=colours)
            found += [
                (colours, rule["id"], node["html"], node["failureSummary"])
                for rule in page.evaluate("axe.run({resultTypes: ['violations']}).then(r => r.violations)")
                for node in rule["nodes"]
                if node["impact"] in ("serious", "critical")
            ]
        return found

    return violations


def visit(page, path):
    page.goto(Path(path).resolve().as_uri())


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def printed(page):
    """The text of the page on A4 paper, with single spaces."""
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4", prefer_css_page_size=True))).pages
    return " ".join(word for sheet in sheets for word in sheet.extract_text().split())
