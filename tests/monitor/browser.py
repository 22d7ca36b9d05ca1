"""Looking at a dashboard in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, wraps

from playwright.sync_api import expect, sync_playwright

from crawlframe.sessions.browser.chromium import find_chromium, usual_flags

CUT_OFF = "Failed to load resource: net::"

expect.set_options(timeout=30_000)


@cache
def browser_thread():
    return ThreadPoolExecutor(1)


@cache
def _chromium():
    playwright, flags = sync_playwright().start(), usual_flags(headless=True, verify_certificates=True)
    return playwright, playwright.chromium.launch(executable_path=find_chromium(None), args=flags)


def close_chromium():
    """End the browser that a module's tests have shared, and its thread."""
    if _chromium.cache_info().currsize:
        browser_thread().submit(_chromium()[0].stop).result()
    browser_thread().shutdown()
    _chromium.cache_clear()
    browser_thread.cache_clear()


@contextmanager
def opened(url, expected=()):
    """Give the page. It may load nothing from elsewhere, and have no error but those that begin as `expected`."""
    with _chromium()[1].new_context() as context:
        page = context.new_page()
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
        browser_thread().submit(test, **fixtures).result()

    return run


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, title):
    return card(page, title).locator("strong")
