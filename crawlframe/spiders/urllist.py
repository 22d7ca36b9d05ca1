"""`--urls FILE`: giving a spider its start URLs from a list that a person or a spreadsheet has saved."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import CancelledError

from crawlframe import signals
from crawlframe._internal.components import is_built_in
from crawlframe._internal.outputs import iterate
from crawlframe._internal.waiting import as_deferred, delay, get_reactor, wait_for
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.readers.urllist import ListReader
from crawlframe.readers.urllist.store import UrlList
from crawlframe.spiders.base import Spider, start_method
from crawlframe.spiders.sitemap import SitemapSpider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# How far a `start()` is read ahead, with nothing sent, to see whether it comes to the list.
MOST_AHEAD = 100
AHEAD_SECONDS = 1.0
_WAY_OUT = "Give the spider `start_urls = []`, and have it make its requests from self.start_urls, which holds the list"


def start_from_list(crawler: Crawler) -> UrlList:
    """Check the whole of URLLIST_FILE, and make it the start of the crawler's spider."""
    spider = crawler.spider
    assert spider is not None
    attribute = "sitemap_urls" if isinstance(spider, SitemapSpider) else "start_urls"
    reader = ListReader(
        crawler.settings, getattr(spider, "allowed_domains", None), is_worker=crawler.worker is not None
    )
    urls = UrlList.lazily_from(reader.read)
    replacements: dict[str, Any] = {attribute: urls}
    if crawler.worker is None:  # a worker reads the file only if a callback asks for the list
        logger.info("Checking the URLs in %s", reader.name)  # millions take a while
        reader.report(len(urls))
        if not _declares(spider, attribute):
            replacements["start"] = partial(_observed_start, start_method(spider), urls, crawler)
    originals = {name: vars(spider)[name] for name in replacements if name in vars(spider)}
    vars(spider).update(replacements)

    def check_use(reason: str) -> None:
        # Otherwise another process, or an earlier run, may have gone through it.
        is_whole_crawl = not (crawler.resuming or crawler.settings["FRONTIER_URL"] or hasattr(crawler, "worker_count"))
        if reason == "finished" and is_whole_crawl and crawler.worker is None and not urls.was_read:
            crawler.verdict.fail()
            message = "The URLs of %s were not crawled: %s never went through self.%s"
            logger.error(message, reader.name, type(spider).__name__, attribute, extra={"spider": spider})

    def restore() -> None:
        """Take the list from the spider, which may be run again."""
        for name in replacements:
            vars(spider).pop(name, None)
        vars(spider).update(originals)
        urls.close()

    crawler.signals.connect(check_use, signals.spider_closed)
    crawler.signals.connect(restore, signals.engine_stopped)
    return urls


def _declares(spider: Spider, attribute: str) -> bool:
    """Return whether a spider has that attribute of its own, or no `start` but the one that goes through it."""
    cls = type(spider)
    if inspect.isdatadescriptor(getattr(cls, attribute, None)):  # a property would hide the list
        return False
    own = vars(spider).get(attribute, [])  # the constructor of every spider sets an empty list
    if not isinstance(own, list) or own:
        return True
    if any(attribute in vars(base) for base in cls.__mro__ if not is_built_in(base)):
        return True
    return all(is_built_in(getattr(cls, name)) for name in ("start", "start_requests"))


async def _observed_start(start: Callable[[], Any], urls: UrlList, crawler: Crawler) -> AsyncIterator[Any]:
    """Yield what a spider's own `start` does, if that takes URLs from the list. Else copy its first request to each."""
    ahead: list[Any] = []
    urls.was_read = urls.was_touched = False  # a component may have looked at it
    async with aclosing(iterate(start())) as outputs:  # type: ignore[type-var]
        async for output in outputs:
            if isinstance(output, Request) and not urls.was_touched:
                ahead.append(output)
                await _read_ahead(outputs, ahead, urls)
                if not urls.was_touched:
                    break
                for each in ahead:
                    yield each
            else:
                yield output
    if urls.was_touched:
        return
    _fail_at_another_loop(crawler, urls)
    for request in _requests_like(ahead[0] if ahead else None, urls):
        yield request


async def _read_ahead(outputs: AsyncIterator[Any], ahead: list[Any], urls: UrlList) -> None:
    """Add outputs until one comes from the list. A `start` that is too slow for that is cancelled."""

    async def read() -> None:
        async for output in outputs:
            ahead.append(output)
            if urls.was_touched or len(ahead) >= MOST_AHEAD:
                return

    def give_up() -> None:
        if not urls.was_touched:
            task.cancel()

    task = as_deferred(read())
    timer = get_reactor().callLater(AHEAD_SECONDS, give_up)
    try:
        await wait_for(task)
    except CancelledError:
        await delay(get_reactor(), 0)  # for it to unwind
    finally:
        if timer.active():
            timer.cancel()


def _fail_at_another_loop(crawler: Crawler, urls: UrlList) -> None:
    """Fail the crawl if a callback goes through the list: the first request was then to be sent, as a login is."""

    def check() -> None:
        if urls.loops > loops + 1 and crawler.engine.running:
            crawler.verdict.fail()
            message = "--urls took the place of start(), but a callback goes through the list. %s"
            logger.error(message, _WAY_OUT, extra={"spider": crawler.spider})
            crawler.engine.close_spider(reason="start_error")

    loops = urls.loops
    crawler.signals.connect(check, signals.request_scheduled)


def _requests_like(model: Request | None, urls: UrlList) -> Iterator[Request]:
    if model is None:
        model = Request("data:,")
    elif model.method == "GET":
        logger.info("The list takes the place of start(). Its requests are like %s, which is not sent", model)
    else:
        raise ValueError(f"--urls cannot take the place of a start() that begins with {model}. {_WAY_OUT}")
    home = origin_of(model.url).key
    # What logs it in to its own site must not go to another.
    meta = {key: value for key, value in model.meta.items() if key not in ("http_user", "http_pass")}
    anonymous = model.replace(headers=None, cookies=None, meta=meta)
    for url in urls:
        yield (model if origin_of(url).key == home else anonymous).replace(url=url, dont_filter=True)
