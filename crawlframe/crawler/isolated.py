"""A crawl that only looks: it keeps away from all that the project's real crawls write."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from crawlframe import signals
from crawlframe._internal.waiting import begin, spawn, taskless
from crawlframe.core.engine import ExecutionEngine
from crawlframe.crawler.crawler import Crawler
from crawlframe.crawler.hooks import SpiderHooks
from crawlframe.settings import Settings, default_settings

_ABOVE_ALL = 100  # a priority of settings
# A trial neither replaces the project's report nor is held to its thresholds.
NO_ENDING: dict[str, Any] = {
    "ENDING_MAX_ERRORS": None,
    "ENDING_MIN_FILLED": None,
    "ENDING_MIN_ITEMS": None,
    "ENDING_REPORT": None,
    "ENDING_SUMMARY": False,
}
# Nor does it touch the feeds, the job or the queue of the project's real crawls.
NO_STORES: dict[str, Any] = {
    "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
    "FEEDS": {},
    "FEED_URI": None,
    "FRONTIER_URL": None,
    "HISTORY_CHANGES": None,
    "HISTORY_DIR": None,
    "JOBDIR": None,
    "REPLAY_RECORD_DIR": None,
    "SCHEDULER": default_settings.SCHEDULER,
}
_NO_COMPONENTS: dict[str, Any] = {
    "EXTENSIONS": {},
    "EXTENSIONS_BASE": {},
    "ITEM_PIPELINES": {},
    "ITEM_PIPELINES_BASE": {},
    "ITEM_PROCESSOR": default_settings.ITEM_PROCESSOR,
}
# These are acted on before the others.
_AT_ONCE = NO_ENDING | {
    "HISTORY_CHANGES": None,
    "HISTORY_DIR": None,
    "REPLAY_RECORD_DIR": None,
    "STATS_CLASS": default_settings.STATS_CLASS,
}


class Overdue(TimeoutError):
    """The user's code was given up on. It may also raise a TimeoutError of its own."""


class DrivenEngine(ExecutionEngine):
    """An engine that runs the crawler's `drive` in place of `start()`, and then stops."""

    crawler: IsolatedCrawler

    def _read_start(self) -> None:
        self._start.finished = True
        spawn(self._drive())

    async def _drive(self) -> None:
        try:
            await self.crawler.drive()
        except Exception as error:
            self.crawler.error = error
        await self.stop_async("finished")

    def _spider_idle(self, reason: str | None = None) -> None:
        self.crawler.when_idle()

    async def _close(self, reason: str) -> None:
        """What a spider does at its end, such as writing or mailing its results, is for real crawls."""
        assert self.spider is not None
        for receiver in self.signals.receivers():
            owner = getattr(receiver, "__self__", None)
            if owner is self.spider or isinstance(owner, SpiderHooks) or receiver == type(self.spider).close:
                self.signals.disconnect(receiver, signals.spider_closed)
        await super()._close(reason)


class IsolatedCrawler(Crawler):
    """A crawler that stores nothing. `real_settings` are those that a real crawl would have."""

    engine_class: type[DrivenEngine] = DrivenEngine
    is_trial = True
    real_settings: Settings
    error: Exception | None = None

    @taskless
    async def drive(self) -> None:
        """Do the work, once the spider is open."""
        raise NotImplementedError

    @property
    def may_read_start(self) -> bool:
        """A spider of scrapy-redis takes its start URLs off a list that the real crawl needs."""
        return not hasattr(self.spider, "redis_key")

    @taskless
    async def within(self, seconds: float, work: Awaitable[Any]) -> Any:
        """Wait for the user's code, which may never end. After that long, cancel it and raise `Overdue`."""
        running = begin(work)

        def give_up() -> None:
            cancel = running.on_cancel
            running.fail(Overdue(f"it gave no answer in {seconds} seconds"))
            if cancel is not None:
                cancel()

        timer = self.engine.clock.callLater(seconds, give_up)
        try:
            return await running
        finally:
            if timer.active():
                timer.cancel()

    def when_idle(self) -> None:
        """Called whenever no request or item is under way."""

    def isolation(self) -> dict[str, Any]:
        """Return the settings that prevail over all others."""
        return NO_STORES | _NO_COMPONENTS

    def raise_error(self) -> None:
        """Raise what `drive` raised, if anything. Call it once the crawl is over."""
        if self.error is not None:
            raise self.error

    def _create_spider(self, *args: Any, **kwargs: Any) -> Any:
        spider = super()._create_spider(*args, **kwargs)
        self.settings.update(_AT_ONCE, _ABOVE_ALL)
        return spider

    def _create_job(self) -> None:
        """By now the spider and the add-ons have had their say, and nothing that writes has been built."""
        self.real_settings = self.settings.copy()
        self.settings.update(self.isolation(), _ABOVE_ALL)

    def _create_engine(self) -> ExecutionEngine:
        return self.engine_class(self)
