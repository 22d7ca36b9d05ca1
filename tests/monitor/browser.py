"""Looking at a dashboard in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps

from playwright.sync_api import expect, sync_playwright

from crawlframe.sessions.browser.chromium import find_chromium, usual_flags

CUT_OFF = "Failed to load resource: net::"

expect.set_options(timeout=30_000)


@contextmanager
def opened(url, expected=()):
    """Give the page. It may load nothing from elsewhere, and have no error but those that begin as `expected`."""
    with sync_playwright() as playwright:
        flags = usual_flags(headless=True, verify_certificates=True)
        page = playwright.chromium.launch(executable_path=find_chromium(None), args=flags).new_context().new_page()
        urls, faults = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(url)
        yield page
        assert [fault for fault in faults if not str(fault).startswith(expected)] == []
        assert [each for each in urls if not each.startswith(url.partition("?")[0])] == []


def on_own_thread(test):
    """Playwright needs a thread that has no event loop, and pytest's has the reactor's."""

    @wraps(test)
    def run(**fixtures):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(test, **fixtures).result()

    return run


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, title):
    return card(page, title).locator("strong")
