"""Running crawlers on a reactor that someone else starts and stops."""

from __future__ import annotations

import asyncio
import copy
from typing import Any

from twisted.internet.defer import Deferred

from crawlframe._internal.waiting import Latch, as_deferred, begin, reactor_loop, taskless
from crawlframe.addons import AddonManager
from crawlframe.crawler.crawler import Crawler
from crawlframe.settings import Settings
from crawlframe.spiderloader import get_spider_loader
from crawlframe.spiders import Spider

Crawlable = type[Spider] | str | Crawler


class CrawlerRunnerBase:
    """Keeps track of the crawls that it started. The subclasses differ only in what their methods return."""

    _installs_reactor = False

    def __init__(self, settings: Settings | dict[str, Any] | None = None) -> None:
        self.settings = settings if isinstance(settings, Settings) else Settings(settings)
        AddonManager.load_pre_crawler_settings(self.settings)
        self.spider_loader = get_spider_loader(self.settings)
        self.bootstrap_failed = False
        self._running: dict[Crawler, Latch] = {}

    @property
    def crawlers(self) -> set[Crawler]:
        """The crawlers that have not finished."""
        return set(self._running)

    def create_crawler(self, crawler_or_spidercls: Crawlable) -> Crawler:
        """Return a crawler for a spider's class or name, or a crawler itself, with this runner's settings."""
        given = crawler_or_spidercls
        if isinstance(given, Crawler):
            given._init_reactor |= self._installs_reactor
            for name, attribute in () if given.settings.frozen else self.settings.attributes.items():
                if name not in given.settings or attribute.priority > (given.settings.getpriority(name) or 0):
                    given.settings.set(name, copy.deepcopy(attribute.value), attribute.priority)
            return given
        spidercls = self.spider_loader.load(given) if isinstance(given, str) else given
        return Crawler(spidercls, self.settings, self._installs_reactor)

    def _track(self, crawlable: Crawlable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Count a crawl as running from now, and return the coroutine that runs it."""
        crawler = self.create_crawler(crawlable)
        if crawler in self._running:
            raise RuntimeError("This crawler is running already")
        self._running[crawler] = Latch()
        return self._run(crawler, args, kwargs)

    @taskless
    async def _run(self, crawler: Crawler, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            await crawler.crawl_async(*args, **kwargs)
        except Exception:
            self.bootstrap_failed = True
            raise
        finally:
            self._running.pop(crawler).set()
            self._crawl_ended(crawler)

    def _crawl_ended(self, crawler: Crawler) -> None:
        return None

    @taskless
    async def _stop(self) -> None:
        for stopping in [begin(crawler.stop_async()) for crawler in self.crawlers]:
            await stopping

    @taskless
    async def _join(self) -> None:
        while self._running:
            await next(iter(self._running.values())).wait()


class CrawlerRunner(CrawlerRunnerBase):
    """A runner whose methods give Deferreds."""

    def crawl(self, crawler_or_spidercls: Crawlable, *args: Any, **kwargs: Any) -> Deferred[None]:
        """Start a crawl. The further arguments go to the spider."""
        return as_deferred(self._track(crawler_or_spidercls, args, kwargs))

    def stop(self) -> Deferred[None]:
        """Stop every crawl cleanly."""
        return as_deferred(self._stop())

    def join(self) -> Deferred[None]:
        """Wait until no crawl is running."""
        return as_deferred(self._join())


class AsyncCrawlerRunner(CrawlerRunnerBase):
    """A runner for coroutines. It needs the asyncio reactor."""

    def crawl(self, crawler_or_spidercls: Crawlable, *args: Any, **kwargs: Any) -> asyncio.Task[None]:
        """Start a crawl. The further arguments go to the spider."""
        loop = reactor_loop()
        if loop is None:
            raise RuntimeError(
                f"{type(self).__name__} needs the asyncio reactor, whatever TWISTED_REACTOR_ENABLED says. "
                "Install and run it, or use AsyncCrawlerProcess, which does both"
            )
        return loop.create_task(self._track(crawler_or_spidercls, args, kwargs))

    async def stop(self) -> None:
        """Stop every crawl cleanly."""
        await self._stop()

    async def join(self) -> None:
        """Wait until no crawl is running."""
        await self._join()
