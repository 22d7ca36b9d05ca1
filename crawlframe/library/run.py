"""`Spider.run`: a crawl as one blocking call."""

from __future__ import annotations

import logging

from crawlframe.library.crawl import Crawl, GivenSettings
from crawlframe.library.items import ItemList
from crawlframe.library.outbox import Outbox
from crawlframe.library.result import CrawlResult
from crawlframe.library.thread import is_reactor_thread
from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


def run(spider: Spider, settings: GivenSettings = None) -> CrawlResult:
    if is_reactor_thread():
        raise RuntimeError(
            "run() would wait for the very thread that it is called on. In a callback, or in a program that runs "
            "the reactor itself, use `async for item in spider.stream()`"
        )
    outbox = Outbox()
    crawl = Crawl(spider, settings, outbox)
    try:
        crawl.start()
        crawl.wait()
    except KeyboardInterrupt:
        if not crawl.has_started:
            raise
        _await_pause(crawl)
    except BaseException:  # such as SystemExit from a signal handler
        crawl.leave()
        raise
    return crawl.result(ItemList(item for _, item in outbox.entries))


def _await_pause(crawl: Crawl) -> None:
    try:
        message = "Interrupted: pausing once the requests under way are done. Interrupt again to stop at once"
        logger.warning(message, extra={"crawler": crawl.crawler})
        crawl.leave()
        crawl.wait()
    except KeyboardInterrupt:
        crawl.abort()
        raise
