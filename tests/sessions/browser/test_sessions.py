"""Whole crawls, each with a browser of its own: crashes, the low-profile mode, jobs, and bad input."""

import json
import sys
import threading

import psutil
import pytest

from crawlframe import Request, Spider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.sessions import BrowserSession, HttpSession, SeleniumSession
from crawlframe.sessions.browser import BrowserCrashError
from crawlframe.spiders import CrawlSpider, Rule
from tests.sessions.browser.support import KINDS, OpenCrawl, find_tells, survivors
from tests.sessions.support import fetch_in
from tests.support.crawling import crawl
from tests.support.jobs import Jobs
from tests.support.site import Page

both_kinds = pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))


class Family:
    """The processes that this one starts from now on."""

    def __init__(self):
        self._before = set(psutil.Process().children())

    def all(self):
        children = set(psutil.Process().children()) - self._before
        return [each for child in children for each in [child, *child.children(recursive=True)]]

    def kill(self, part):
        for process in self.all():
            try:
                line = " ".join(process.cmdline())
                if {
                    "page": "--type=renderer" in line,
                    "browser": "--user-data-dir" in line and "--type=" not in line,
                    "driver": line.endswith("run-driver") or process.name() == "chromedriver",
                }[part]:
                    process.kill()
            except psutil.NoSuchProcess:
                pass


@both_kinds
async def test_a_crash_loses_no_request_and_no_login(kind, site):
    family, seen = Family(), set()

    def crash(part):
        def answer(hit):
            seen.update(family.all())
            family.kill(part)
            return Page(until=threading.Event())

        return answer

    site["/login"] = Page("<p>", headers={"Set-Cookie": "login=ann"})
    async with OpenCrawl(kind()) as crawl:
        await crawl.get(site / "login")
        for part in ("page", "browser", "driver"):
            site[f"/{part}"] = [crash(part), lambda hit: f"<p>{hit.headers['Cookie']}"]
            assert (await crawl.get(site / part)).css("p::text").get() == "login=ann"
        site["/order"] = crash("page")
        with pytest.raises(BrowserCrashError):
            await crawl.send(Request(site / "order", method="POST", sid="browser"))
        assert site.paths.count("/order") == 1
        # On a busy machine, the next visit may begin before the dying browser is known to be dead.
        assert crawl.stat("crashed_pages") >= 4
        assert crawl.stat("launches") >= 3
        seen.update(family.all())
    assert survivors(seen) == []


@both_kinds
async def test_stealth_drops_the_tells_of_a_driven_browser(kind, site):
    site["/robots.txt"] = "<p>A page, on which the action is not run"
    session = kind(stealth=True, headers={"X-Key": "k"}, actions=[find_tells(site)])
    response = (await fetch_in({"browser": session}, site.url, ROBOTSTXT_OBEY=True)).response
    assert response.meta["action_results"] == [[]]
    assert (site.paths.count("/robots.txt"), site.paths.count("/worker.js")) == (1, 1)
    sent = site.hit("/").headers
    assert "Headless" not in str(sent)
    assert (sent["X-Key"], sent["User-Agent"][:11]) == ("k", "Mozilla/5.0")
    assert f'v="{sent["User-Agent"].partition("Chrome/")[2].partition(".")[0]}"' in sent["Sec-CH-UA"]


class Member(Spider):
    def configure_sessions(self, manager):
        manager.add("http", HttpSession())
        manager.add("browser", BrowserSession(), lazy=True)

    async def start(self):
        yield Request(self.site / "login", self.logged_in, sid="browser")

    def logged_in(self, response):
        self.crawler.sessions.copy_cookies("browser", "http")
        yield response.follow("/account", meta={"browser": {"actions": [self.sign]}})
        yield response.follow("/api", sid="http")
        if not self.crawler.resuming:
            self.crawler.stop()

    async def sign(self, page):
        await page.evaluate("name => document.body.append(name)", f" {self.name}")

    def parse(self, response):
        yield {"text": response.xpath("string()").get()}


async def test_a_login_and_a_queued_action_outlast_a_pause(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site["/login"] = "<script>document.cookie = 'login=ann'</script>"
    site.default = lambda hit: f"<p>{hit.path} {hit.headers['Cookie']}"
    jobs = Jobs(tmp_path)
    assert (await jobs.run(Member, site=site)).items == []
    result = await jobs.run(Member, site=site)
    assert sorted(item["text"] for item in result.items) == ["/account login=ann test", "/api login=ann"]
    assert site.paths.count("/login") == 2


# Bad input


def errors_in(caplog):
    """asyncio logs of Playwright's futures whenever they are collected, which may be in a later test."""
    return [each.getMessage() for each in caplog.records if each.levelname == "ERROR" and each.name != "asyncio"]


@pytest.mark.parametrize(("kind", "package"), [(BrowserSession, "chromium"), (SeleniumSession, "chromium-driver")])
async def test_a_missing_program_is_one_message_with_the_fix(kind, package, site, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    session = kind(executable_path=sys.executable if kind is SeleniumSession else None)
    result = await fetch_in({"browser": session}, site.url)
    (message,) = errors_in(caplog)
    assert f"apt install {package})" in message
    assert (result.reason, site.hits) == ("session_error", [])


@both_kinds
async def test_a_browser_that_does_not_start_leaves_nothing_running(kind, site, tmp_path, caplog):
    broken = tmp_path / "chromium"
    broken.write_text("#!/bin/sh\necho 'libnss3.so is missing' >&2\nexit 1\n")
    broken.chmod(0o755)
    family = Family()
    await fetch_in({"browser": kind(executable_path=broken)}, site.url)
    (message,) = errors_in(caplog)
    assert f"{broken} did not start" in message
    assert "\n" not in message
    assert family.all() == []


async def test_a_driver_that_does_not_start_is_named(site, caplog):
    await fetch_in({"browser": SeleniumSession(driver_path=sys.executable)}, site.url)
    (message,) = errors_in(caplog)
    assert f"{sys.executable} did not start" in message


async def test_a_driver_whose_port_is_taken_is_started_again(site, tmp_path):
    site["/"] = "<p>tea"
    (driver := tmp_path / "driver").write_text(
        '#!/bin/sh\nif mkdir "$0.ran"; then echo "IPv4 port not available. Exiting..."; else exec chromedriver "$@"; fi'
    )
    driver.chmod(0o755)
    async with OpenCrawl(SeleniumSession(driver_path=driver)) as crawl:
        assert (await crawl.get(site.url)).css("p::text").get() == "tea"


async def test_a_driver_that_is_no_program_leaves_no_folder(site, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("crawlframe.sessions.browser.workspace._short_temporary_folder", lambda: tmp_path)
    (driver := tmp_path / "chromedriver").write_bytes(b"\0")
    driver.chmod(0o755)
    await fetch_in({"browser": SeleniumSession(driver_path=driver)}, site.url)
    (message,) = errors_in(caplog)
    assert ("Exec format error" in message, list(tmp_path.iterdir())) == (True, [driver])


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [(BrowserSession, "playwright.async_api", "browser"), (SeleniumSession, "selenium.webdriver", "selenium")],
)
def test_a_missing_extra_names_its_install_command(kind, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install 'crawlframe\[{extra}\]'"):
        kind()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wait_selecter": "p"}, "Did you mean 'wait_selector'"),
        ({"max_page": 2}, "Did you mean 'max_pages'"),
        ({"max_pages": 0}, "1 or more"),
        ({"args": "--lang=de"}, "a list"),
        ({"wait_until": "ready"}, "Use one of: 'domcontentloaded'"),
        ({"wait_timeout": "3"}, "number of seconds"),
        ({"block_resources": ["images"]}, "Did you mean 'image'"),
        ({"screenshot": "page.png"}, "Use one of: False, True, 'full'"),
        ({"actions": ("click", "a")}, "a function or a tuple"),
        ({"actions": [("clik", "a")]}, "Did you mean 'click'"),
        ({"actions": [("fill", "input")]}, r"is written \('fill', selector, text\)"),
        ({"actions": [("fill", "input", 3)]}, "as text"),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_a_bad_option_is_refused_with_the_way_out(options, message):
    with pytest.raises(ValueError, match=message):
        BrowserSession(**options)


@pytest.mark.parametrize(
    ("kind", "library", "option"),
    [("playwright", "playwright.async_api", "executable_path"), ("selenium", "selenium.webdriver", "driver_path")],
)
def test_a_kind_of_session_says_what_it_lacks(kind, library, option, monkeypatch):
    why_unavailable = KINDS[kind].why_unavailable
    assert why_unavailable() is None
    assert f"{option}='/nowhere' is not a program" in why_unavailable(**{option: "/nowhere"})
    monkeypatch.setenv("PATH", "")
    assert "apt install chromium" in why_unavailable()
    monkeypatch.setitem(sys.modules, library, None)
    assert "pip install 'crawlframe[" in why_unavailable()


@pytest.mark.parametrize(
    ("kind", "views"), [("browser", ["", "#!jam", "#/tea", "#page=2"]), ("http", [""])], ids=["browser", "http"]
)
async def test_each_hash_route_is_a_page_to_a_browser_and_an_anchor_is_not(site, tmp_path, kind, views):
    links = "".join(f'<a href="#{each}">.</a>' for each in ("", "top", "/", "/tea", "!jam", "page=2", ":~:text=a"))
    site["/"] = f"{links}<p></p><script>document.querySelector('p').textContent = location.hash</script>"

    class App(CrawlSpider):
        rules = [Rule(LinkExtractor(), "parse_view", follow=True)]

        def parse_view(self, response):
            yield {"url": response.url, "view": response.css("p::text").get("")}

    settings = {"DOWNLOAD_SESSIONS": {"default": {"kind": kind}}, "HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": tmp_path}
    result = await crawl(App, settings, start_urls=[site / ""])
    assert sorted((item["url"], item["view"]) for item in result.items) == [(site / view, view) for view in views]
