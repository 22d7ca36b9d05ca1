"""Logging the crawl's events in the words of its log formatter."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe.utils.log import is_heard, logformatter_adapter

if TYPE_CHECKING:
    from crawlframe._internal.tracebacks import ExcInfo
    from crawlframe.crawler import Crawler


class EventLog:
    """Logs one kind of event, such as "crawled". The spider is passed to the formatter as `spider`."""

    def __init__(self, crawler: Crawler, logger: logging.Logger, event: str) -> None:
        self._crawler = crawler
        self._logger = logger
        self._format = getattr(crawler.logformatter, event)
        # The built-in formatter declares its levels, so it need not be asked for a message that nobody would read.
        self._level: int | None = getattr(self._format, "level", None)

    def is_wanted(self) -> bool:
        return self._level is None or is_heard(self._logger, self._level)

    def __call__(self, *args: Any, exc_info: ExcInfo | None = None, errmsg: str = "", **extra: Any) -> None:
        spider = self._crawler.spider
        message = self._format(*args, spider, errmsg) if errmsg else self._format(*args, spider)
        if message is not None:
            self._logger.log(*logformatter_adapter(message), exc_info=exc_info, extra={"spider": spider, **extra})
