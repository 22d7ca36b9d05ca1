"""Drops the requests that a site's robots.txt forbids."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.components import load_component
from crawlframe.exceptions import IgnoreRequest, NotConfigured
from crawlframe.http import Request
from crawlframe.http.request import NO_CALLBACK
from crawlframe.http.urls import origin_of
from crawlframe.interfaces import IRobotParser
from crawlframe.tracebacks import describe
from crawlframe.utils.misc import build_from_crawler
from crawlframe.waiting import Latch, taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class RobotsTxtMiddleware:
    """Holds a site's requests until its robots.txt is in. Where that cannot be had, everything is allowed."""

    DOWNLOAD_PRIORITY = 1000

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        self.crawler = crawler
        self._robots_agent = crawler.settings["ROBOTSTXT_USER_AGENT"]
        self._default_agent = crawler.settings["USER_AGENT"] or "*"
        self._parsers: dict[str, Any] = {}
        self._fetches: dict[str, Latch] = {}
        self._parse(b"")  # a parser that does not load should stop the crawl from starting

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTxtMiddleware:
        return cls(crawler)

    @taskless
    async def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if request.meta.get("dont_obey_robotstxt") or request.url.startswith(("data:", "file:")):
            return
        self.process_request_2(await wait_for(self.robot_parser(request)), request)

    def process_request_2(self, rp: Any, request: Request) -> None:
        agent = self._robots_agent or request.headers.get(b"User-Agent") or self._default_agent
        if rp is not None and not rp.allowed(request.url, agent):
            logger.debug("Forbidden by robots.txt: %s", request, extra={"spider": self.crawler.spider})
            self.crawler.stats.inc_value("robotstxt/forbidden")
            raise IgnoreRequest("Forbidden by robots.txt")

    @taskless
    async def robot_parser(self, request: Request) -> Any:
        """Give the parser for the request's site, or None if it has no robots.txt that can be fetched."""
        origin = origin_of(request.url)
        url = f"{origin.scheme}://{origin.authority}/robots.txt"
        if url in self._fetches:
            await self._fetches[url].wait()
        elif url not in self._parsers:
            self._fetches[url] = Latch()
            try:
                self._parsers[url] = await self._fetch(url, request)
            finally:
                self._fetches.pop(url).set()
        return self._parsers.get(url)

    async def _fetch(self, url: str, cause: Request) -> Any:
        crawler = self.crawler
        # The page itself got past the offsite filter, and should not reach the site by another way than it does.
        # Pages wait for it with their places in the downloader, so its retries come at once.
        meta = {"dont_obey_robotstxt": True, "allow_offsite": True, "dont_back_off": True}
        if "proxy" in cause.meta:
            meta["proxy"] = cause.meta["proxy"]
        crawler.stats.inc_value("robotstxt/request_count")
        try:
            request = Request(url, NO_CALLBACK, meta=meta, priority=self.DOWNLOAD_PRIORITY)
            response = await wait_for(crawler.engine.download_async(request))
            crawler.stats.inc_value("robotstxt/response_count")
            crawler.stats.inc_value(f"robotstxt/response_status_count/{response.status}")
            parser = self._parse(response.body)
        except Exception as error:
            if not isinstance(error, IgnoreRequest):
                logger.error("Error downloading <GET %s>: %s", url, describe(error), extra={"spider": crawler.spider})
            crawler.stats.inc_value(f"robotstxt/exception_count/{type(error)}")
            return None
        await crawler.signals.send_catch_log_async(signal=signals.robots_parsed, robotparser=parser, request=cause)
        return parser

    def _parse(self, body: bytes) -> Any:
        return load_component(
            self.crawler,
            "ROBOTSTXT_PARSER",
            IRobotParser,
            build=lambda cls: build_from_crawler(cls, self.crawler, body),
        )
