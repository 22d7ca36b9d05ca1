"""The scraper: from a response or failure, through the spider, to requests for the engine and items for the feeds."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.components import load_component
from crawlframe._internal.outputs import is_asynchronous, iterate
from crawlframe._internal.tracebacks import describe, user_exc_info, user_traceback
from crawlframe._internal.waiting import AWAITABLE, FIRST_TURN_SECONDS, Turn, Waiter, spawn, wait_for
from crawlframe.core.events import EventLog
from crawlframe.core.repeats import RepeatedLinks
from crawlframe.core.spidermw import OutputChain, SpiderMiddlewareManager
from crawlframe.exceptions import (
    USER_ERRORS,
    CloseSpider,
    DownloadError,
    DropItem,
    IgnoreRequest,
    NotSupported,
    is_failure,
)
from crawlframe.http import Request, Response
from crawlframe.interfaces import IItemProcessor
from crawlframe.jobs.base import BaseRecorder, Postponed
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# What a response without a body, or a failure, counts as towards SCRAPER_SLOT_MAX_ACTIVE_SIZE.
MIN_RESPONSE_SIZE = 1024


class Scraper:
    def __init__(self, crawler: Crawler, recorder: BaseRecorder | None = None) -> None:
        self.crawler = crawler
        self.recorder = BaseRecorder() if recorder is None else recorder
        self.spidermw = SpiderMiddlewareManager.from_crawler(crawler)
        self.itemproc = load_component(crawler, "ITEM_PROCESSOR", IItemProcessor)
        self.concurrent_items = max(crawler.settings.getint("CONCURRENT_ITEMS"), 1)
        self.max_active_size = crawler.settings.getint("SCRAPER_SLOT_MAX_ACTIVE_SIZE")
        self.active_size = 0
        self.active_responses = 0
        self.active_items = 0
        self._log_scraped = EventLog(crawler, logger, "scraped")
        self._log_dropped = EventLog(crawler, logger, "dropped")
        self._log_item_error = EventLog(crawler, logger, "item_error")
        self._log_spider_error = EventLog(crawler, logger, "spider_error")
        self._log_download_error = EventLog(crawler, logger, "download_error")

    @property
    def slot(self) -> Any:
        """The load, as monitoring extensions for Scrapy read it. They only count `active`."""
        return SimpleNamespace(
            active=range(self.active_responses),
            active_size=self.active_size,
            max_active_size=self.max_active_size,
            itemproc_size=self.active_items,
            queue=(),
            is_idle=self.is_idle,
            needs_backout=self.needs_backout,
        )

    def needs_backout(self) -> bool:
        return self.active_size > self.max_active_size

    def is_idle(self) -> bool:
        return not self.active_size and not self.active_items

    def item_flow(self, source: Response | Failure | None) -> ItemFlow:
        return ItemFlow(self, source)

    def repeated_links(self) -> RepeatedLinks | None:
        """Return the shortcut for one page's links, where the crawl allows it."""
        return RepeatedLinks.of_page(self.crawler.engine)

    async def scrape(self, result: Response | Failure, request: Request) -> None:
        """Return when the callback or errback is exhausted and its items have left the pipelines."""
        size = max(result.body_size, MIN_RESPONSE_SIZE) if isinstance(result, Response) else MIN_RESPONSE_SIZE
        self.active_size += size
        self.active_responses += 1
        items = ItemFlow(self, result)
        try:
            if isinstance(result, Response):
                await self._scrape_response(result, request, items)
            else:
                await self._scrape_failure(result, request, items)
            if items.active:
                await items.fall_below(1)
        finally:
            self.active_size -= size
            self.active_responses -= 1
            if items.failure is not None:
                _drop_frames(items.failure)

    async def _scrape_response(self, response: Response, request: Request, items: ItemFlow) -> None:
        chain = OutputChain(self.spidermw, response)
        try:
            try:
                chain.pending.append((await self._call_spider(response, request, items), 0, None))
            except Exception as error:
                if not chain.offer(error, 0):
                    raise
        except USER_ERRORS as error:
            chain.forget_error()
            self.report_spider_error(error, request, response)
            await self._announce_failure(error, request, items)
        while chain.pending:
            try:
                await self._consume(await chain.next_stream(), items)
            except USER_ERRORS as error:
                chain.forget_error()
                self.report_spider_error(error, request, response)
                await self._announce_failure(error, request, items)

    async def _call_spider(self, response: Response, request: Request, items: ItemFlow) -> Any:
        try:
            for hook, label in self.spidermw.input_hooks:
                answer = hook(response)
                if answer is not None and (answer := await wait_for(answer)) is not None:
                    raise TypeError(f"{label} must return None or raise, but returned a {type(answer).__name__}")
        except Exception as error:
            return await self._call_errback(Failure(error), request, items)  # type: ignore[no-untyped-call]
        request = response.request or request
        callback = request.callback or self.crawler.spider._parse  # type: ignore[union-attr]
        output = callback(response, **request.cb_kwargs)
        return await wait_for(output) if isinstance(output, AWAITABLE) else output

    async def _call_errback(self, failure: Failure, request: Request, items: ItemFlow) -> Any:
        items.failure = failure
        failure.request = request  # type: ignore[attr-defined]
        if failure.value is not None:
            self.recorder.note_failure(failure.value, may_recover=True)
        await self._announce_failure(failure.value, request, items)
        output = failure if request.errback is None else request.errback(failure)
        if isinstance(output, AWAITABLE):
            output = await wait_for(output)
        if isinstance(output, Failure):
            output.raiseException()
        return output

    async def _scrape_failure(self, failure: Failure, request: Request, items: ItemFlow) -> None:
        if isinstance(failure.value, IgnoreRequest) and not failure.value.is_failure:
            send = self.crawler.signals.send_catch_log
            send(signals.request_ignored, request=request, error=failure.value, spider=self.crawler.spider)
        else:
            self.crawler.verdict.count_requests(1)
        try:
            output = await self._call_errback(failure, request, items)
            await self._consume(iterate(output) if is_asynchronous(output) else arg_to_iter(output), items)
        except USER_ERRORS as error:
            if not isinstance(error, CloseSpider):
                self._report_download_error(failure, request)
            if error is not failure.value or isinstance(error, CloseSpider):
                self.report_spider_error(error, request, failure)

    async def _announce_failure(self, error: Any, request: Request, items: ItemFlow) -> None:
        """Only a request's first error is announced: an errback may pass it on, or raise another."""
        if is_failure(error) and not items.has_failed:
            items.has_failed = True
            send = self.crawler.signals.send_catch_log_async
            await send(signals.request_failed, request=request, error=error, spider=self.crawler.spider)

    def _report_download_error(self, failure: Failure, request: Request) -> None:
        error = failure.value
        if isinstance(error, DownloadError | NotSupported | OSError) and not user_traceback(error):
            self._log_download_error(failure, request, errmsg=describe(error))
        elif error is not None and not isinstance(error, IgnoreRequest):
            self._log_download_error(failure, request, exc_info=user_exc_info(error))

    async def _consume(self, outputs: Iterable[Any] | AsyncIterator[Any], items: ItemFlow) -> None:
        if hasattr(outputs, "__aiter__"):
            await wait_for(self._consume_in_task(outputs, items))  # type: ignore[arg-type]
            return
        engine, turn = self.crawler.engine, Turn(FIRST_TURN_SECONDS)
        for output in outputs:
            if isinstance(output, Request):
                engine.schedule(output)
            elif output is not None:
                await items.add(output)
            if turn.is_over():
                await turn.give_way(engine.clock)

    async def _consume_in_task(self, outputs: AsyncIterator[Any], items: ItemFlow) -> None:
        """One task reads an async generator from end to end, as `asyncio.timeout` and task groups require."""
        engine, turn = self.crawler.engine, Turn(FIRST_TURN_SECONDS)
        async for output in outputs:
            await self._consume((output,), items)
            if turn.is_over():
                await turn.give_way(engine.clock)

    def report_spider_error(
        self, error: BaseException, request: Request | None, source: Response | Failure | None
    ) -> None:
        """Deal with an exception from a callback, an errback or, with no request, from `start()`."""
        crawler = self.crawler
        if isinstance(error, CloseSpider):
            spawn(crawler.engine.close_spider_async(reason=error.reason))
            return
        failure = Failure(error)  # type: ignore[no-untyped-call]
        if request is not None:
            self.recorder.note_failure(error)
        if request is None:
            if not isinstance(error, SystemExit):  # that has a status of its own
                crawler.verdict.fail()
            message = "Error while reading start items and requests: %s"
            logger.error(message, describe(error), exc_info=user_exc_info(error), extra={"spider": crawler.spider})
        else:
            self._log_spider_error(failure, request, source, exc_info=user_exc_info(error))
        crawler.signals.send_catch_log(signals.spider_error, failure=failure, response=source, spider=crawler.spider)
        crawler.stats.inc_value("spider_exceptions/count")
        crawler.stats.inc_value(f"spider_exceptions/{type(error).__name__}")

    async def process_item(self, item: Any, source: Response | Failure | None, pipelines: Any = None) -> bool:
        """Send an item through all pipelines, or those, and announce what became of it. False: one of them failed."""
        send, spider = self.crawler.signals.send_catch_log_async, self.crawler.spider
        try:
            item = await wait_for((pipelines or self.itemproc).process_item_async(item))
        except Postponed:
            self.recorder.postpone()
            return False
        except DropItem as drop:
            self._log_dropped(item, drop, source, item=item)
            await send(signals.item_dropped, item=item, response=source, exception=drop, spider=spider)
        except USER_ERRORS as error:
            self._log_item_error(item, error, source, item=item, exc_info=user_exc_info(error))
            failure = Failure(error)  # type: ignore[no-untyped-call]
            await send(signals.item_error, item=item, response=source, spider=spider, failure=failure)
            del failure  # its traceback has this frame
            self.recorder.note_failure(error)
            return False
        else:
            await self.keep_item(item, source)
        return True

    def keep_item(self, item: Any, source: Response | Failure | None) -> Awaitable[Any]:
        """Announce an item that has passed the pipelines. Return what to wait for."""
        if self._log_scraped.is_wanted():
            self._log_scraped(item, source, item=item)
        send, spider = self.crawler.signals.send_catch_log_async, self.crawler.spider
        return self.recorder.keep_item(item, send(signals.item_scraped, item=item, response=source, spider=spider))


def _drop_frames(failure: Failure) -> None:
    """Its traceback leads back to it, so it would hold the response until a garbage collection. The text stays."""
    _ = failure.frames
    failure.tb = None
    if failure.value is not None:
        failure.value.__traceback__ = None


class ItemFlow:
    """The items of one callback that are in the pipelines: at most CONCURRENT_ITEMS."""

    __slots__ = ("_scraper", "_source", "_waiter", "active", "failure", "has_failed")

    def __init__(self, scraper: Scraper, source: Response | Failure | None) -> None:
        self._scraper = scraper
        self._source = source
        self._waiter: Waiter | None = None
        self.active = 0
        self.has_failed = False  # the request that they come from
        self.failure: Failure | None = None  # what its errback was given

    async def add(self, item: Any) -> None:
        spawn(self._process(item))
        if self.active >= self._scraper.concurrent_items:
            await self.fall_below(self._scraper.concurrent_items)

    async def fall_below(self, count: int) -> None:
        while self.active >= count:
            self._waiter = Waiter()
            await self._waiter

    def _work_on(self, item: Any) -> Awaitable[Any]:
        work, recorder = self._scraper.process_item(item, self._source), self._scraper.recorder
        return recorder.work_on_start(item, work) if self._source is None else recorder.work_on_item(item, work)

    async def _process(self, item: Any) -> None:
        self.active += 1
        self._scraper.active_items += 1
        try:
            await self._work_on(item)
        finally:
            self.active -= 1
            self._scraper.active_items -= 1
            if self._source is None:  # no lease ends to tell the engine
                self._scraper.crawler.engine.wake()
            if self._waiter is not None:
                self._waiter.resolve()
