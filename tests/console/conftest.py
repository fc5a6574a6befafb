import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import missing

PATIENCE = 60_000  # ms
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


# Not for the session: while Playwright runs, no other test on this thread can use asyncio.run.
@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        missing("Chromium is needed on PATH. Install it: `apt install chromium`.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *QUIET]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """A script's error, a breach of the page's policy or a pop-up fails the test."""
    page, faults = browser.new_page(timezone_id="Asia/Kolkata"), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    yield page
    page.context.close()
    assert not faults
