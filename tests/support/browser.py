"""Playwright helpers that drive the web UI in Chromium."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

NO_BROWSER_REASON = "Chromium was not found on PATH or at THALWEG_CHROMIUM."

expect.set_options(timeout=30_000)
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
]


def find_chromium():
    names = os.environ.get("THALWEG_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, filter(None, names))), None)


@contextmanager
def run_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def create_signed_in_context(browser, url, token, **options):
    """Return a new browser context with a session cookie for `token`."""
    context = browser.new_context(
        base_url=f"{url}/ui/", **{"viewport": {"width": 1366, "height": 820}} | options
    )
    assert context.request.post("session", headers={"Authorization": f"Bearer {token}", "Thalweg-UI": "1"}).ok
    return context


def visit_view(page, view, **parameters):
    page.goto(f"./{view}?{urlencode(parameters)}")
    return wait_until_loaded(page)


def wait_until_loaded(page):
    page.locator("h1").wait_for()
    page.locator("[aria-busy]").first.wait_for(state="detached")
    return page
