"""The dashboard's page, in a real browser."""

import re
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.monitor.browser import CUT_OFF, browser_thread, card, figure, opened
from tests.monitor.support import client_of, grow_endlessly, total, watched
from tests.support.crawling import Follower
from tests.support.fleet import until
from tests.support.library import elsewhere
from tests.support.ports import unused_port

MARKUP = "<img src=x onerror=document.title='run'></script><b>"
CHARTS = [
    *("Pages", "Items", "Errors"),
    *("Responses by status", "Bytes", "Queue size", "Files", "Depth", "Log lines by level"),
]


class Hostile(Follower):
    def parse(self, response):
        yield {MARKUP: MARKUP}
        yield from response.follow_all(css="a")
        if response.url.endswith("/0"):
            self.crawler.stats.inc_value(f"breakdown/domain/{MARKUP}/requests")
            self.crawler.stats.inc_value("ending/failed/__proto__/odd")
            self.crawler.stats.inc_value(f"breakdown/failed/500/{MARKUP}/requests")
            raise type(MARKUP, (Exception,), {})(MARKUP)


def tab_to(page, locator):
    target = locator.element_handle()
    for _ in range(16):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not lead to {locator}")


def check_figures(page, state):
    pages = total(state, "responses")
    expect(page.locator(".chart h2")).to_have_text(CHARTS)
    figures = {"Pages": pages, "Items": pages, "Files": 0, "Queue size": pages + 1, "Errors": 2}
    for title, count in (figures | {"Depth": total(state, "depth")}).items():
        expect(figure(page, title)).to_have_text(f"{count:,}")
    expect(card(page, "Responses by status").get_by_role("listitem")).to_have_text([f"200{pages:,}"])
    expect(card(page, "Log lines by level")).to_contain_text("ERROR1")
    corners = card(page, "Queue size").locator("polyline").get_attribute("points").split()
    first, last = (float(corners[at].split(",")[1]) for at in (0, -1))
    assert last < first  # the line has risen
    expect(page.locator("#hosts tbody tr").first.locator("td").first).to_have_text(f"{pages:,}")
    expect(page.locator("#fields tbody tr").first.locator("td")).to_have_text(["100%", f"{pages:,}", f"{pages:,}"])


def check_text_stays_text(page):
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#items li").first.locator("dt, dd")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("#hosts tbody th")).to_have_text(["127.0.0.1", MARKUP])
    expect(card(page, "Errors").locator("bdi")).to_have_text(["__proto__", "callback"])
    expect(page.locator("#failures")).to_contain_text(f"/0 ({MARKUP})")
    expect(page.locator("#failing b")).to_have_text(MARKUP)
    expect(page.locator("#errors summary")).to_contain_text(f"{MARKUP}: {MARKUP}")
    expect(page.locator("img")).to_have_count(0)


def check_keyboard(page):
    plot = card(page, "Queue size").get_by_role("slider")
    tab_to(page, plot)
    page.keyboard.press("Home")
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"^\d\d:\d\d:\d\d: requests waiting 0$"))
    tab_to(page, page.locator("#hosts").get_by_role("button", name="Attempts"))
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
            page.keyboard.press("ArrowRight")
            expect(page.get_by_role("radio", name="1 hour")).to_be_checked()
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
            expect(status).to_have_text("Interrupted (shutdown)")
            expect(figure(page, "Items")).to_have_text(f"{len(site.hits):,}")
            expect(page.get_by_role("button", name="Pause")).to_be_disabled()

    async with watched(Hostile, {"CONCURRENT_REQUESTS": 1}, name=MARKUP, start_urls=[grow_endlessly(site)]) as hostile:
        await until(lambda: len(hostile.items) > 3)
        await hostile.visit(lambda client: browser_thread().submit(use, client).result())


async def test_a_page_at_a_fixed_address_keeps_the_last_figures_and_then_shows_the_next_run(site, monkeypatch):
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.SAMPLE_SECONDS", 1)  # each is drawn
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.LINGER_SECONDS", 30)  # a busy machine's page is late
    settings = {"MONITOR_DASHBOARD_PORT": unused_port(), "MONITOR_DASHBOARD_TOKEN": "t+&", "DOWNLOAD_DELAY": 0.2}
    reason, start_urls = "blocked at http://shop.test/" + "a" * 400, [grow_endlessly(site)]
    browser = ExitStack()

    def in_browser(function, *args):
        return elsewhere(lambda: browser_thread().submit(function, *args).result())

    def shows(name, status):
        expect(page.get_by_role("status")).to_have_text(status)
        expect(page.locator("h1")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    try:
        async with watched(Follower, settings, name="first", start_urls=start_urls) as first:
            page = await in_browser(browser.enter_context, opened(client_of(first.crawler).url, CUT_OFF))
            await in_browser(shows, "first", "Running")
            await first.crawler.engine.close_spider_async(reason=reason)
        await in_browser(shows, "first", f"Stopped ({reason[:297]}...)")
        async with watched(Follower, settings, name="second", start_urls=start_urls):
            await in_browser(shows, "second", "Running")
    finally:
        await in_browser(browser.close)
