"""Make the pictures of the pages from real output of the bundled model. It needs Chromium on PATH.

python docs/pictures.py

effects.png is report/figures/effects.png of the README's ablation.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
DEMO = DOCS.parent / "llm_etre" / "demo"

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "llm_etre", "timeline", DEMO / "case", "-o", scratch], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 900}, locale="en-GB")
    page.goto(Path(scratch, "index.html").as_uri())
    page.screenshot(path=DOCS / "chronology.png")
    story = Path(scratch, "story.html")
    subprocess.run(
        [sys.executable, "-m", "llm_etre", "timeline", DEMO / "story.txt", "-o", story], check=True
    )
    page.goto(story.as_uri())
    page.locator("mark", has_text="failed").click()
    page.evaluate("scrollTo(0, 0); document.activeElement.blur()")
    page.screenshot(path=DOCS / "timeline.png")
