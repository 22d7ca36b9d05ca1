"""Adds the USER_AGENT to requests that have none."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider


class UserAgentMiddleware:
    def __init__(self, user_agent: str | None = "crawlframe") -> None:
        self.user_agent = user_agent

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> UserAgentMiddleware:
        return cls(crawler.settings["USER_AGENT"])

    def spider_opened(self, spider: Spider) -> None:
        """For subclasses that are built without the settings, where the crawler puts the spider's attribute."""
        self.user_agent = getattr(spider, "user_agent", self.user_agent)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if self.user_agent:
            request.headers.setdefault(b"User-Agent", self.user_agent)
