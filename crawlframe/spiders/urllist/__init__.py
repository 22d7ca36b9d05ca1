"""`--urls FILE`: giving a spider its start URLs from a list that a person or a spreadsheet has saved."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.components import is_built_in
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.outputs import iterate
from crawlframe.spiders.base import start_method
from crawlframe.spiders.sitemap import SitemapSpider
from crawlframe.spiders.urllist.reading import ListReader
from crawlframe.spiders.urllist.store import UrlList
from crawlframe.spiders.uses import uses_in_spider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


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
        if not _reads(type(spider), attribute):
            replacements["start"] = partial(_start_like, start_method(spider), urls)
    originals = {name: vars(spider)[name] for name in replacements if name in vars(spider)}
    vars(spider).update(replacements)

    def check_use(reason: str) -> None:
        # Otherwise another process, or an earlier run, may have gone through it.
        is_whole_crawl = not (crawler.resuming or crawler.settings["FRONTIER_URL"] or hasattr(crawler, "worker_count"))
        if reason == "finished" and is_whole_crawl and crawler.worker is None and not urls.was_read:
            crawler.failed = True
            message = "The URLs of %s were not crawled: %s never went through self.%s"
            logger.error(message, reader.name, type(spider).__name__, attribute, extra={"spider": spider})

    def restore() -> None:
        """The spider may be run again, without the list."""
        for name in replacements:
            vars(spider).pop(name, None)
        vars(spider).update(originals)
        urls.close()

    crawler.signals.connect(check_use, signals.spider_closed)
    crawler.signals.connect(restore, signals.engine_stopped)
    return urls


def _reads(cls: type, attribute: str) -> bool:
    """Tell whether a spider makes requests of that attribute: in its own code, or in that which it inherits."""
    if inspect.isdatadescriptor(getattr(cls, attribute, None)):  # a property would hide the list
        return False
    starts = [getattr(cls, name) for name in ("start", "start_requests")]
    own = [getattr(inspect.unwrap(method), "__code__", None) for method in starts if not is_built_in(method)]
    return attribute in uses_in_spider(cls).read or all(code and "super" in code.co_names for code in own)


async def _start_like(start: Callable[[], Any], urls: UrlList) -> AsyncIterator[Any]:
    """Run a spider's own `start` up to its first request, and send a copy of that to each URL instead."""
    model, urls.was_read = None, False  # a component may have looked at it
    async with aclosing(iterate(start())) as outputs:  # type: ignore[type-var]
        async for output in outputs:
            if isinstance(output, Request) and not urls.was_read:
                model = output
                break
            yield output
    if urls.was_read:  # by way of some helper
        return
    if model is None:
        model = Request("data:,")
    elif model.method == "GET":
        logger.info("The list takes the place of start(). Its requests are like %s, which is not sent", model)
    else:
        raise ValueError(
            f"--urls cannot take the place of a start() that begins with {model}. "
            "Have the spider make its requests from self.start_urls, which holds the list"
        )
    home = origin_of(model.url).key
    # What logs it in to its own site must not go to another.
    meta = {key: value for key, value in model.meta.items() if key not in ("http_user", "http_pass")}
    anonymous = model.replace(headers=None, cookies=None, meta=meta)
    for url in urls:
        yield (model if origin_of(url).key == home else anonymous).replace(url=url, dont_filter=True)
