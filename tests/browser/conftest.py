import pytest

from tests.support.browser import NO_BROWSER_REASON, create_signed_in_context, find_chromium, run_chromium


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because this thread cannot start another event loop while Playwright runs."""
    if not find_chromium():
        pytest.skip(NO_BROWSER_REASON)
    with run_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_page(stack, browser):
    """A function that opens a page, signed in as `client` if one is given.

    A script error, a dialog, a console message (such as a CSP violation) or a request to another origin
    fails the test.
    """
    contexts, errors = [], []

    def create_page(client=None, **context_options):
        context = (
            create_signed_in_context(browser, stack.url, client.token, **context_options)
            if client
            else browser.new_context()
        )
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on(
            "console",
            lambda message: "Failed to load resource" in message.text or errors.append(message.text),
        )
        page.on("request", lambda request: request.url.startswith(stack.url) or errors.append(request.url))
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert errors == []
