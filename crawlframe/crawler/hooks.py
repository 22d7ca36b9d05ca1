"""Calling a spider's `on_start`, `on_scraped_item`, `on_error` and `on_close`."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import accepts
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import spawn, taskless, wait_for
from crawlframe.crawler.inspection import held_by_rules
from crawlframe.exceptions import CloseSpider, DropItem
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.crawler")

# A method with a parameter of one of these names is a callback, an errback or a signal's receiver.
_OTHER_ROLES = frozenset({"failure", "response", "spider"})


class SpiderHooks:
    """Built when the spider is open, since by then its code has connected its own receivers."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._spider: Any = crawler.spider
        self._on_start = self._find("on_start", "resuming", may_omit=True)
        self._on_item = self._find("on_scraped_item", "item")
        self._on_error = self._find("on_error", "request", "error")
        self._on_close = self._find("on_close", "reason", may_omit=True)

    @taskless
    async def start(self) -> None:
        """Connect the hooks and call `on_start`. If that raises, close the crawl before it has sent anything."""
        try:
            self._connect()
            with blame(f"Error in {type(self._spider).__name__}.on_start"):
                await wait_for(self._on_start and self._on_start(self._crawler.resuming))
        except CloseSpider as close:
            await self._crawler.engine.stop_async(close.reason)
        except Exception:
            await self._crawler.engine.stop_async("start_error")
            raise

    def _connect(self) -> None:
        crawler = self._crawler
        if self._on_error:
            crawler.signals.connect(self.on_error, signals.request_failed)
        if crawler.worker is not None:  # the others are called in the parent
            return
        if self._on_close:
            crawler.signals.connect(self.on_close, signals.spider_closed)
        if self._on_item:
            processor = crawler.engine.scraper.itemproc
            if not hasattr(processor, "put_first"):
                raise TypeError("on_scraped_item needs an ITEM_PROCESSOR that is derived from ItemPipelineManager")
            processor.put_first(self.on_scraped_item, f"{type(self._spider).__name__}.on_scraped_item")

    @taskless
    async def on_scraped_item(self, item: Any) -> Any:
        item = await self._call(self._on_item, item)
        if item is None:
            raise DropItem("on_scraped_item returned None", log_level="DEBUG")
        return item

    @taskless
    async def on_error(self, request: Request, error: Exception) -> None:
        await self._call(self._on_error, request, error)

    @taskless
    async def on_close(self, reason: str) -> None:
        await self._call(self._on_close, reason)

    @taskless
    async def _call(self, hook: Any, *arguments: Any) -> Any:
        try:
            return await wait_for(hook(*arguments))
        except CloseSpider as close:
            spawn(self._crawler.engine.stop_async(close.reason))
            return None

    def _find(self, name: str, *parameters: str, may_omit: bool = False) -> Callable[..., Any] | None:
        """Return the spider's method of that name, unless it cannot be a hook or is called by a signal or a rule."""
        method = getattr(self._spider, name, None)
        if not callable(method):
            return None
        label, extra = f"{type(self._spider).__name__}.{name}", {"spider": self._spider}
        if self._is_held(method):
            logger.info("%s is not called as a hook, since a signal or a rule calls it", label, extra=extra)
            return None
        signature = inspect.signature(method)
        is_generator = inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method)
        has_other_role = not _OTHER_ROLES.isdisjoint(signature.parameters)
        if not (has_other_role or is_generator):
            if accepts(signature, *parameters):
                return method  # type: ignore[no-any-return]
            if may_omit and accepts(signature):
                return lambda _: method()
        message = "%s%s is not called as a hook. For that it must take (%s), and not yield"
        level = logging.INFO if has_other_role else logging.WARNING
        logger.log(level, message, label, signature, ", ".join(parameters), extra=extra)
        return None

    def _is_held(self, method: Any) -> bool:
        held = (*self._crawler.signals.receivers(), *held_by_rules(self._spider))
        return any(getattr(each, "func", each) == method for each in held if callable(each))
