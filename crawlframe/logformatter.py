"""The wording and level of the log lines about requests and items. Subclass it, and name yours in LOG_FORMATTER."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from twisted.python.failure import Failure

from crawlframe.http import Request, Response
from crawlframe.utils.log import level_number
from crawlframe.utils.request import referer_str

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_F = TypeVar("_F")
LogFormatterResult = dict[str, Any]

CRAWLEDMSG = "Crawled (%(status)s) %(request)s%(request_flags)s (referer: %(referer)s)%(response_flags)s"
SCRAPEDMSG = "Scraped from %(src)s\n%(item)s"
DROPPEDMSG = "Dropped: %(exception)s\n%(item)s"
ITEMERRORMSG = "Error processing %(item)s"
SPIDERERRORMSG = "Spider error processing %(request)s (referer: %(referer)s)"
DOWNLOADERRORMSG_SHORT = "Error downloading %(request)s"
DOWNLOADERRORMSG_LONG = "Error downloading %(request)s: %(errmsg)s"


def _always_at(level: int) -> Callable[[_F], _F]:
    """Declare a method's level, so that it is not even called while that level is off."""

    def declare(method: _F) -> _F:
        method.level = level  # type: ignore[attr-defined]
        return method

    return declare


def _line(level: int, msg: str, **args: Any) -> LogFormatterResult:
    return {"level": level, "msg": msg, "args": args}


def _source(response: Response | Failure | None, spider: Spider) -> Any:
    if response is None:
        return f"{type(spider).__module__}.{type(spider).__qualname__}.start"
    return response.getErrorMessage() if isinstance(response, Failure) else response


class LogFormatter:
    """Each method gives a dict of `level`, `msg` and `args`, or None to log nothing."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> LogFormatter:
        return cls()

    @_always_at(logging.DEBUG)
    def crawled(self, request: Request, response: Response, spider: Spider) -> LogFormatterResult:
        request_flags, response_flags = (f" {each.flags}" if each.flags else "" for each in (request, response))
        flags = {"request_flags": request_flags, "response_flags": response_flags, "flags": response_flags}
        return _line(
            logging.DEBUG, CRAWLEDMSG, status=response.status, request=request, referer=referer_str(request), **flags
        )

    @_always_at(logging.DEBUG)
    def scraped(self, item: Any, response: Response | Failure | None, spider: Spider) -> LogFormatterResult:
        return _line(logging.DEBUG, SCRAPEDMSG, src=_source(response, spider), item=item)

    def dropped(self, item: Any, exception: BaseException, response: Any, spider: Spider) -> LogFormatterResult:
        level = getattr(exception, "log_level", None) or spider.crawler.settings["DEFAULT_DROPITEM_LOG_LEVEL"]
        return _line(
            level_number(level) if isinstance(level, str) else level, DROPPEDMSG, exception=exception, item=item
        )

    def item_error(self, item: Any, exception: BaseException, response: Any, spider: Spider) -> LogFormatterResult:
        return _line(logging.ERROR, ITEMERRORMSG + " from %(src)s", item=item, src=_source(response, spider))

    def spider_error(self, failure: Failure, request: Request, response: Any, spider: Spider) -> LogFormatterResult:
        return _line(logging.ERROR, SPIDERERRORMSG, request=request, referer=referer_str(request))

    def download_error(
        self, failure: Failure, request: Request, spider: Spider, errmsg: str | None = None
    ) -> LogFormatterResult:
        message = DOWNLOADERRORMSG_LONG if errmsg else DOWNLOADERRORMSG_SHORT
        return _line(logging.ERROR, message, request=request, errmsg=errmsg)
