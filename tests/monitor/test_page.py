"""The dashboard's page, in a real browser."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect, sync_playwright

from crawlframe.sessions.browser.chromium import find_chromium, usual_flags
from tests.monitor.support import client_of, grow_endlessly, total, watched
from tests.support.crawling import Follower
from tests.support.fleet import until
from tests.support.library import elsewhere
from tests.support.site import unused_port

MARKUP = "<img src=x onerror=document.title='run'></script><b>"
CHARTS = [
    *("Downloads", "Bytes", "Responses by status", "Items", "Files"),
    *("Queue size", "Depth", "Exceptions", "Log levels"),
]

expect.set_options(timeout=30_000)


class Hostile(Follower):
    def parse(self, response):
        yield {MARKUP: MARKUP}
        yield from response.follow_all(css="a")
        if response.url.endswith("/0"):
            self.crawler.stats.inc_value(f"breakdown/domain/{MARKUP}/requests")
            self.crawler.stats.inc_value("spider_exceptions/__proto__")
            raise type(MARKUP, (Exception,), {})(MARKUP)


@contextmanager
def opened(url, expected=()):
    """Give the page. It may load nothing from elsewhere, and have no error but those that begin as `expected`."""
    with sync_playwright() as playwright:
        flags = usual_flags(headless=True, verify_certificates=True)
        page = playwright.chromium.launch(executable_path=find_chromium(None), args=flags).new_page()
        urls, faults = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(url)
        yield page
        assert [fault for fault in faults if not str(fault).startswith(expected)] == []
        assert [each for each in urls if not each.startswith(url.partition("?")[0])] == []


def tab_to(page, locator):
    target = locator.element_handle()
    for _ in range(12):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not lead to {locator}")


def chart(page, title):
    return page.get_by_role("region", name=title, exact=True)


def check_figures(page, state):
    pages = total(state, "responses")
    expect(page.locator(".chart h2")).to_have_text(CHARTS)
    figures = {"Downloads": pages, "Items": pages, "Files": 0, "Queue size": pages + 1, "Exceptions": 2}
    for title, figure in (figures | {"Depth": total(state, "depth")}).items():
        expect(chart(page, title).locator("strong")).to_have_text(f"{figure:,}")
    expect(chart(page, "Responses by status").get_by_role("listitem")).to_have_text([f"200{pages:,}"])
    expect(chart(page, "Log levels")).to_contain_text("ERROR1")
    corners = chart(page, "Queue size").locator("polyline").get_attribute("points").split()
    first, last = (float(corners[at].split(",")[1]) for at in (0, -1))
    assert last < first  # the line has risen
    expect(page.locator("#hosts tbody tr").first.locator("td").first).to_have_text(f"{pages:,}")


def check_text_stays_text(page):
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#items li").first.locator("dt, dd")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("#hosts tbody th")).to_have_text(["127.0.0.1", MARKUP])
    expect(chart(page, "Exceptions").locator("bdi")).to_have_count(2)
    assert sorted(chart(page, "Exceptions").locator("bdi").all_text_contents()) == [MARKUP, "__proto__"]
    expect(page.locator("#errors summary")).to_contain_text(f"{MARKUP}: {MARKUP}")
    expect(page.locator("img")).to_have_count(0)


def check_keyboard(page):
    plot = chart(page, "Queue size").get_by_role("slider")
    tab_to(page, plot)
    page.keyboard.press("Home")
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"^\d\d:\d\d:\d\d: requests waiting 0$"))
    tab_to(page, page.locator("#hosts").get_by_role("button", name="Requests"))
    page.keyboard.press("Enter")
    expect(page.locator("#hosts tbody th")).to_have_text([MARKUP, "127.0.0.1"])
    tab_to(page, page.locator("#errors summary"))
    page.keyboard.press("Enter")
    expect(page.locator("#errors pre")).to_be_visible()


def check_colours(page):
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(244, 245, 248)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(14, 17, 23)")
    expect(page.get_by_role("button", name="Dark colours")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Dark colours").click()
    expect(body).to_have_css("background-color", "rgb(244, 245, 248)")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


async def test_the_page_shows_and_steers_a_crawl_of_hostile_pages(site, monkeypatch):
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.SAMPLE_SECONDS", 0.4)  # each is drawn

    def use(client):
        with opened(client.url) as page:
            status = page.get_by_role("status")
            expect(status).to_have_text("Running")
            tab_to(page, page.get_by_role("radio", name="5 minutes"))
            with page.expect_response(re.compile("span=hour")):
                page.keyboard.press("ArrowRight")
            tab_to(page, page.get_by_role("button", name="Pause"))
            page.keyboard.press("Enter")
            expect(status).to_have_text("Paused")
            paused = client.wait_until_still(site)
            check_figures(page, paused)
            check_text_stays_text(page)
            check_keyboard(page)
            check_colours(page)

            page.get_by_role("button", name="Stop", exact=True).press("Enter")
            page.keyboard.press("Enter")  # the safe answer has the focus
            page.get_by_role("button", name="Resume").press("Space")
            expect(status).to_have_text("Running")
            site.wait_for_hits(total(paused, "responses") + 1)
            page.get_by_role("button", name="Stop", exact=True).click()
            page.get_by_role("button", name="Stop the crawl").click()
            expect(status).to_have_text("Ended: shutdown")
            expect(chart(page, "Items").locator("strong")).to_have_text(f"{len(site.hits):,}")
            expect(page.get_by_role("button", name="Pause")).to_be_disabled()

    async with watched(Hostile, {"CONCURRENT_REQUESTS": 1}, name=MARKUP, start_urls=[grow_endlessly(site)]) as hostile:
        await until(lambda: len(hostile.items) > 3)
        await hostile.visit(use)


async def test_a_page_at_a_fixed_address_keeps_the_last_figures_and_then_shows_the_next_run(site, monkeypatch):
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.SAMPLE_SECONDS", 1)  # each is drawn
    monkeypatch.setattr("crawlframe.monitor.dashboard.board._LINGER_SECONDS", 30)  # a busy machine's page is late
    settings = {"MONITOR_DASHBOARD_PORT": unused_port(), "MONITOR_DASHBOARD_TOKEN": "t+&", "DOWNLOAD_DELAY": 0.2}
    reason, start_urls = "blocked at http://shop.test/" + "a" * 400, [grow_endlessly(site)]
    browser, thread = ExitStack(), ThreadPoolExecutor(1)  # Playwright keeps to one thread

    def in_browser(function, *args):
        return elsewhere(lambda: thread.submit(function, *args).result())

    def shows(name, status):
        expect(page.get_by_role("status")).to_have_text(status)
        expect(page.locator("h1")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    try:
        async with watched(Follower, settings, name="first", start_urls=start_urls) as first:
            refused = "Failed to load resource: net::"
            page = await in_browser(browser.enter_context, opened(client_of(first.crawler).url, refused))
            await in_browser(shows, "first", "Running")
            await first.crawler.engine.close_spider_async(reason=reason)
        await in_browser(shows, "first", f"Ended: {reason}")
        async with watched(Follower, settings, name="second", start_urls=start_urls):
            await in_browser(shows, "second", "Running")
    finally:
        await in_browser(browser.close)
        thread.shutdown()
