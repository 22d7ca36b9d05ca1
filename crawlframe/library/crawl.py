"""One crawl of a spider that the program has built, steered from another thread than the reactor's, and `run`."""

from __future__ import annotations

import atexit
import copy
import inspect
import logging
import os
import signal
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import Any

from crawlframe import signals
from crawlframe._internal.components import name_of
from crawlframe._internal.waiting import Latch, as_deferred, get_reactor, spawn, taskless
from crawlframe.addons import AddonManager
from crawlframe.crawler import Crawler
from crawlframe.library.buffer import ItemBuffer
from crawlframe.library.log import CrawlLog
from crawlframe.library.result import CrawlResult, ItemList
from crawlframe.library.stats import CrawlStats
from crawlframe.library.thread import is_reactor_thread, running_reactor, stop_own_reactor
from crawlframe.settings import Settings, default_settings
from crawlframe.spiders import Spider
from crawlframe.summary import Outcome

GivenSettings = Mapping[str, Any] | None

# Above the spider's own settings, as `-s` is.
_CALL_PRIORITY = 35
# `result.stats` has its hosts and sessions also under the `scrapy` alias, whose default is to count none.
_BREAKDOWN_LIMIT = 200
# A wait without a limit cannot be interrupted on Windows.
_WAIT_SECONDS = 0.2
_SHUTDOWN_SECONDS = 5

_lock = threading.Lock()
_unfinished: list[Crawl] = []
logger = logging.getLogger(__name__)


class Crawl:
    """A crawl that a program steers from its own thread. `done` is resolved once everything is closed."""

    def __init__(self, spider: Spider, settings: GivenSettings, buffer: ItemBuffer) -> None:
        self.crawler = _HostedCrawler(spider, _settings_from(settings), buffer)
        self.crawler.signals.connect(self._opened, signals.spider_opened)
        self.crawler.signals.connect(self._closed, signals.spider_closed)
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()
        self.has_started = self.is_left = self.is_aborted = False
        self._spider = spider
        self._buffer = buffer
        self._log = CrawlLog(self.crawler, spider.name)
        self._ended = Latch()
        self._reason = "paused"

    # The program's side

    def start(self) -> None:
        reactor = running_reactor(self.crawler.settings)
        with _lock:
            if any(other._spider is self._spider and not other.is_left for other in _unfinished):
                raise RuntimeError(f"{self._spider!r} is crawling already. Make another spider for another crawl")
            closing = [other for other in _unfinished if other.is_left and self._must_follow(other)]
            _unfinished.append(self)
            reactor.callFromThread(spawn, self._run(closing))
            self.has_started = True

    def _must_follow(self, other: Crawl) -> bool:
        """Return whether to wait for a closing crawl, which holds the job and the feeds of its spider's name."""
        return other._spider.name == self._spider.name

    def leave(self) -> None:
        """Take no more items, and stop the crawl cleanly."""
        was_left, self.is_left = self.is_left, True
        if self.has_started and not (was_left or self.done.done()):
            get_reactor().callFromThread(self._pause)

    def abort(self) -> None:
        """Save what can be saved at once, and let go of the job. Requests under way run out unheeded."""
        self.leave()
        self.is_aborted = True
        get_reactor().callFromThread(self._abort)

    def wait(self) -> None:
        while not wait([self.done], _WAIT_SECONDS).done:
            if not get_reactor().running and not self.done.done():
                raise RuntimeError("Twisted's reactor was stopped in the middle of the crawl")

    @property
    def stats(self) -> CrawlStats:
        return CrawlStats.from_crawler(self.crawler)

    def result(self, items: ItemList) -> CrawlResult:
        """Return the result of a crawl that is done, or raise what kept it from starting."""
        self.done.result()
        ending = self.crawler.ending
        completed = ending is not None and ending.outcome is Outcome.FINISHED
        return CrawlResult(items, self.stats, self._reason, completed, ending)

    # The reactor's side

    @taskless
    async def _run(self, closing: list[Crawl]) -> None:
        reactor, error = get_reactor(), None
        trigger = reactor.addSystemEventTrigger("before", "shutdown", self._before_shutdown)
        try:
            for other in closing:
                await other._ended.wait()
            self._log.open()
            if not self.is_left:
                await self.crawler.crawl_async()
        except BaseException as raised:
            error = raised
        if not reactor._stopped:
            reactor.removeSystemEventTrigger(trigger)
        self._finish(error)

    def _finish(self, error: BaseException | None = None) -> None:
        if self.done.done():
            return
        self._log.close()
        with _lock:
            _unfinished.remove(self)
        if error is None:
            self.done.set_result(None)
        else:
            self.done.set_exception(error)
        self._buffer.end()
        self._ended.set()

    def _opened(self) -> None:
        if self.is_left:  # perhaps while a job was opening, and there was no engine to stop
            self.crawler.pause()

    def _closed(self, reason: str) -> None:
        self._reason = reason

    def _pause(self) -> None:
        self.crawler.pause()
        self._buffer.abandon()

    def _abort(self) -> None:
        self.crawler.abort(signal.SIGINT)
        self._finish()

    def _before_shutdown(self) -> Any:
        """Close cleanly also when the spider stops the reactor, as many a Scrapy script does."""
        self._pause()
        return as_deferred(self._ended.wait())


class _HostedCrawler(Crawler):
    def __init__(self, spider: Spider, settings: Settings, buffer: ItemBuffer) -> None:
        super().__init__(type(spider), settings)
        self.settings.update(vars(spider).get("custom_settings"), "spider")
        self.given_spider = spider
        self._buffer = buffer
        self._arguments = _arguments_of(spider)

    def _given_arguments(self) -> dict[str, Any]:
        return self._arguments

    def _create_spider(self, *args: Any, **kwargs: Any) -> Spider:
        spider = super()._create_spider()
        if spider is not self.given_spider:
            raise TypeError(
                f"{name_of(self.spidercls)}.from_crawler builds a spider of its own, so this one cannot be run. "
                "Have it call super().from_crawler(), or use CrawlerProcess"
            )
        return spider

    def _create_engine(self) -> Any:
        self._buffer.open(self)  # the job is open by now
        return super()._create_engine()


def _arguments_of(spider: Spider) -> dict[str, Any]:
    """Return the constructor's arguments that are attributes, as they were before the spider's first crawl."""
    own = vars(spider)
    names = (*inspect.signature(type(spider).__init__).parameters, *own.get("_constructor_keywords", ()))
    given = {name: own[name] for name in names if name in own and name not in ("name", "custom_settings")}
    copies = {name: copy.copy(value) for name, value in given.items() if isinstance(value, list | dict | set)}
    arguments: dict[str, Any] = own.setdefault("_constructor_arguments", given | copies)
    return arguments


def _settings_from(given: GivenSettings) -> Settings:
    """Return the settings of a call. A `Settings` object, such as a project's, keeps its priorities."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"settings must be a dict or a Settings object, not {type(given).__name__}")
    for name in given or ():
        if (
            isinstance(name, str)
            and not name.isupper()
            and (hasattr(default_settings, name.upper()) or name == "crawldir")
        ):
            way = "Give it to the spider's constructor" if name == "crawldir" else f"Write {name.upper()}"
            raise ValueError(f"{name!r} is not a setting. {way}")
    settings = Settings()
    settings.set("STATS_BREAKDOWN_LIMIT", settings["STATS_BREAKDOWN_LIMIT"] or _BREAKDOWN_LIMIT, "command")
    settings.update(given, _CALL_PRIORITY)
    AddonManager.load_pre_crawler_settings(settings)
    return settings


@atexit.register
def _close_at_exit() -> None:
    """Close the crawls that are left as the program ends: an open stream's, or a daemon thread's."""
    crawls = [crawl for crawl in _unfinished if not crawl.is_aborted]
    for crawl in crawls:
        crawl.leave()
    for crawl in crawls:
        crawl.wait()
    stop_own_reactor(_SHUTDOWN_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)


def run(spider: Spider, settings: GivenSettings = None) -> CrawlResult:
    if is_reactor_thread():
        raise RuntimeError(
            "run() would wait for the very thread that it is called on. In a callback, or in a program that runs "
            "the reactor itself, use `async for item in spider.stream()`"
        )
    buffer = ItemBuffer()
    crawl = Crawl(spider, settings, buffer)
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
    return crawl.result(ItemList(item for _, item in buffer.entries))


def _await_pause(crawl: Crawl) -> None:
    try:
        message = "Interrupted: pausing once the requests under way are done. Interrupt again to stop at once"
        logger.warning(message, extra={"crawler": crawl.crawler})
        crawl.leave()
        crawl.wait()
    except KeyboardInterrupt:
        crawl.abort()
        raise
