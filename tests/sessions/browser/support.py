"""A crawl that stays open, so that many tests can use its browser."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from crawlframe import Request, Spider, signals
from crawlframe._internal.waiting import Latch
from crawlframe.crawler import Crawler
from crawlframe.exceptions import DontCloseSpider
from crawlframe.sessions import BrowserSession, HttpSession, SeleniumSession
from tests.support.site import Page

KINDS = {"playwright": BrowserSession, "selenium": SeleniumSession}


def later(code, milliseconds=100):
    return f"<script>setTimeout(() => {{ {code} }}, {milliseconds})</script>"


def find_tells(site):
    """Give the site a page, and give the action that lists the signs of automation there."""
    worker = "onconnect = (event) => event.ports[0].postMessage(navigator.userAgent)"
    site["/"], site["/worker.js"] = "<p>", Page(worker, headers={"Content-Type": "text/javascript"})
    return "evaluate", Path(__file__).with_name("tells.js").read_text()


class Host(Spider):
    name = "host"

    def configure_sessions(self, manager):
        manager.add("http", HttpSession())
        manager.add("browser", self.session)


class OpenCrawl:
    def __init__(self, session, **settings):
        self.session = session
        self.crawler = Crawler(Host, {"RETRY_ENABLED": False, "DOWNLOAD_TIMEOUT": 30, **settings})

    async def __aenter__(self):
        idle = Latch()

        def stay():
            idle.set()
            raise DontCloseSpider

        self.crawler.signals.connect(stay, signals.spider_idle)
        self._end = self.crawler.crawl(session=self.session)
        self._end.addBoth(lambda result: idle.set() or result)
        await idle.wait()
        assert not self.crawler.failed
        return self

    async def __aexit__(self, *error):
        await self.crawler.stop()
        await self._end

    def send(self, request):
        return self.crawler.engine.download(request)

    def get(self, url, meta=None, headers=None, **options):
        """Keywords are page options."""
        return self.send(Request(url, sid="browser", headers=headers, meta={"browser": options, **(meta or {})}))

    def stat(self, name):
        return self.crawler.stats.get_value(f"browser/{name}", 0)


def survivors(processes, seconds=20):
    """Give those of the processes that do not end."""
    deadline = time.monotonic() + seconds
    while (alive := [each for each in processes if _runs(each)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
