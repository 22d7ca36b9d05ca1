"""The item pipelines of a crawl, run in order."""

from __future__ import annotations

import inspect
import logging
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from crawlframe import signals
from crawlframe._internal.components import bind_hook, name_of
from crawlframe._internal.tracebacks import blame, user_exc_info
from crawlframe._internal.waiting import AWAITABLE, as_deferred, taskless, wait_for
from crawlframe.exceptions import USER_ERRORS, CloseSpider, DropItem
from crawlframe.interfaces import IItemPipeline
from crawlframe.middleware import Hook, MiddlewareManager

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class ItemPipelineManager(MiddlewareManager):
    component_name = "item pipeline"
    setting = "ITEM_PIPELINES"
    contract = IItemPipeline
    has_first_hook = False

    def __init__(self, *middlewares: Any, crawler: Crawler | None = None) -> None:
        super().__init__(*middlewares, crawler=crawler)
        self._item_hooks = self.hooks("process_item", 1)
        self._lifecycles = [
            (
                name_of(type(each)),
                bind_hook(crawler, each, "open_spider", 0),
                bind_hook(crawler, each, "close_spider", 0),
            )
            for each in middlewares
        ]
        self._returned_nothing: set[str] = set()

    def put_first(self, process_item: Hook, label: str) -> None:
        """Have each item pass through a function before the pipelines."""
        self._item_hooks = [(process_item, label), *self._item_hooks]
        self.has_first_hook = True

    @taskless
    async def open_spider_async(self) -> None:
        """Open each pipeline, even after one has raised CloseSpider. After an error, close those that opened."""
        veto = None
        for opened, (name, open_hook, _) in enumerate(self._lifecycles):
            try:
                with blame(f"Cannot open the pipeline {name}"):
                    await wait_for(open_hook and open_hook())
            except CloseSpider as close:
                veto = veto or close
            except Exception:
                await self._close_first(opened)
                raise
        if veto is not None:
            raise veto

    @taskless
    async def process_item_async(self, item: Any) -> Any:
        for hook, label in self._item_hooks:
            result = hook(item)
            if result is not item:
                if isinstance(result, AWAITABLE):
                    result = await wait_for(result)
                if inspect.isgenerator(result) or inspect.isasyncgen(result):
                    result = await _only_item(result, label)
                if result is None and label not in self._returned_nothing:
                    self._returned_nothing.add(label)
                    logger.warning("%s returned None, so the item is lost. Return the item, or raise DropItem", label)
                item = result
        if item is None and self.crawler is not None:
            self.crawler.stats.inc_value("item_none_count")
        return item

    def process_item(self, item: Any, spider: Spider | None = None) -> Deferred[Any]:
        return as_deferred(self.process_item_async(item))

    @taskless
    async def close_spider_async(self) -> None:
        await self._close_first(len(self._lifecycles))

    async def _close_first(self, count: int) -> None:
        for name, _, close_hook in reversed(self._lifecycles[:count]):
            try:
                await wait_for(close_hook and close_hook())
            except USER_ERRORS as error:
                logger.error("Error while closing the pipeline %s", name, exc_info=user_exc_info(error))
                if self.crawler is not None:
                    self.crawler.signals.send_catch_log(
                        signals.error_caught, error=error, doing=f"closing {name}", during=None
                    )


async def _only_item(generator: Any, label: str) -> Any:
    """Return the one item that a pipeline's generator yields. By yielding none, it drops the item."""
    items = await wait_for(_collect(generator)) if inspect.isasyncgen(generator) else list(generator)
    if not items:
        raise DropItem(f"{label} yielded no item")
    if len(items) > 1:
        raise TypeError(f"{label} yielded {len(items)} items. To split an item, use a spider middleware")
    return items[0]


async def _collect(generator: Any) -> list[Any]:
    return [item async for item in generator]
