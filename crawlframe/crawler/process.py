"""Running crawlers as the whole program: with the log, the reactor and Ctrl+C taken care of."""

from __future__ import annotations

import logging
import signal
import sys
import threading
from types import FrameType
from typing import Any

from crawlframe._internal.components import check_contract, name_of
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import as_deferred, delay, get_reactor, spawn
from crawlframe.crawler.crawler import Crawler
from crawlframe.crawler.runner import AsyncCrawlerRunner, Crawlable, CrawlerRunner, CrawlerRunnerBase
from crawlframe.interfaces import IResolver
from crawlframe.settings import Settings
from crawlframe.utils.log import configure_logging, is_heard
from crawlframe.utils.misc import build_from_crawler, load_object
from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor, is_reactor_installed, verify_installed_reactor
from crawlframe.utils.versions import get_versions
from crawlframe.version import __version__

logger = logging.getLogger("crawlframe.crawler")

# The name of the thread on which `Spider.run` and `Spider.stream` run the reactor.
LIBRARY_THREAD = "crawlframe-reactor"

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


class CrawlerProcessBase(CrawlerRunnerBase):
    """After `start`, `forced_by` is the number of the signal that cut the crawls short, if one did."""

    _installs_reactor = True

    def __init__(self, settings: Settings | dict[str, Any] | None = None, install_root_handler: bool = True) -> None:
        if any(thread.name == LIBRARY_THREAD for thread in threading.enumerate()):
            raise RuntimeError(
                f"{type(self).__name__} needs Twisted's reactor to itself, but Spider.run() or Spider.stream() has "
                "started it. Use those for every crawl of this process"
            )
        super().__init__(settings)
        self.forced_by: int | None = None
        self._stopping = False
        self._exit_status: int | None = None
        configure_logging(self.settings, install_root_handler)
        logger.info("crawlframe %s started (bot: %s)", __version__, self.settings["BOT_NAME"])
        if is_heard(logger, logging.INFO) and (versions := get_versions(self.settings.getlist("LOG_VERSIONS"))):
            logger.info("Versions: %s", ", ".join(map(" ".join, versions)))

    def create_crawler(self, crawler_or_spidercls: Crawlable) -> Crawler:
        crawler = super().create_crawler(crawler_or_spidercls)
        crawler.verdict.owns_process = True
        return crawler

    def start(self, stop_after_crawl: bool = True, install_signal_handlers: bool = True) -> None:
        """Run the reactor, which blocks, until the crawls are over or, without `stop_after_crawl`, it is stopped."""
        if stop_after_crawl and not self._running:
            return
        if not is_reactor_installed() and self.settings["TWISTED_REACTOR"]:
            install_reactor(self.settings["TWISTED_REACTOR"], self.settings["ASYNCIO_EVENT_LOOP"])
        reactor = get_reactor()
        prepare_reactor(self)
        if stop_after_crawl:
            reactor.callWhenRunning(lambda: spawn(self._stop_reactor_when_done()))
        reactor.addSystemEventTrigger("before", "shutdown", self._before_shutdown)
        handles_signals = install_signal_handlers and threading.current_thread() is threading.main_thread()
        before = {number: signal.getsignal(number) for number in _STOP_SIGNALS if handles_signals}
        if handles_signals:
            reactor.callWhenRunning(_handle_signals_with, self._on_first_signal)  # in place of Twisted's own
        try:
            reactor.run(installSignalHandlers=handles_signals)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self._exit_status is not None:
            sys.exit(self._exit_status)

    def _crawl_ended(self, crawler: Crawler) -> None:
        """`sys.exit` in a spider is meant for the whole program."""
        if crawler.verdict.exit_asked is not None and crawler.ending is not None and self._exit_status is None:
            self._exit_status = crawler.ending.exit_status
            spawn(self._stop())
            spawn(self._stop_reactor_when_done())

    async def _stop_reactor_when_done(self) -> None:
        while True:
            await self._join()
            await delay(get_reactor(), 0)  # whoever waited for a crawl may start the next
            if not self._running:
                self._stop_reactor()
                return

    def _stop_reactor(self) -> None:
        if not self._stopping:
            self._stopping = True
            get_reactor().stop()

    def _before_shutdown(self) -> Any:
        """Close the crawls cleanly also when other code stops the reactor."""
        self._stopping = True
        return None if self.forced_by else as_deferred(self._stop_and_join())

    async def _stop_and_join(self) -> None:
        await self._stop()
        await self._join()

    def _on_first_signal(self, number: int, frame: FrameType | None) -> None:
        _handle_signals_with(self._on_second_signal)
        get_reactor().callFromThread(self._stop_cleanly, number)

    def _on_second_signal(self, number: int, frame: FrameType | None) -> None:
        _handle_signals_with(signal.SIG_DFL)  # a third works even on a callback that never returns
        get_reactor().callFromThread(self._stop_by_force, number)

    def _stop_cleanly(self, number: int) -> None:
        name = signal.Signals(number).name
        logger.warning("Received %s, shutting down gracefully. Send again to force", name)
        spawn(self._stop())
        spawn(self._stop_reactor_when_done())

    def _stop_by_force(self, number: int) -> None:
        logger.warning("Received %s twice, forcing unclean shutdown", signal.Signals(number).name)
        self.forced_by = number
        for crawler in self.crawlers:
            crawler.abort(number)
        if self._stopping:  # a shutdown is under way, and waits for the crawls
            get_reactor().crash()
        self._stop_reactor()


def prepare_reactor(owner: Any) -> None:
    """Give the reactor its resolver and threads. No crawler is at hand, so an `owner` with `settings` stands in."""
    reactor, settings = get_reactor(), owner.settings
    # DNS_RESOLVER is the setting's older name.
    setting = max("TWISTED_DNS_RESOLVER", "DNS_RESOLVER", key=lambda name: settings.getpriority(name) or 0)
    with blame(f"Cannot load {name_of(settings[setting])} (from {setting})"):
        resolver = build_from_crawler(load_object(settings[setting]), owner, reactor=reactor)
        check_contract(resolver, IResolver)
    resolver.install_on_reactor()
    reactor.suggestThreadPoolSize(settings.getint("REACTOR_THREADPOOL_MAXSIZE"))


def _handle_signals_with(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


class CrawlerProcess(CrawlerProcessBase, CrawlerRunner):
    """Call `crawl` for each spider, then `start`. The first crawl installs the TWISTED_REACTOR."""


class AsyncCrawlerProcess(CrawlerProcessBase, AsyncCrawlerRunner):
    """Like `CrawlerProcess`, always on the asyncio reactor. Its crawls begin once `start` runs the event loop."""

    def __init__(self, settings: Settings | dict[str, Any] | None = None, install_root_handler: bool = True) -> None:
        super().__init__(settings, install_root_handler)
        with blame("Cannot install the asyncio reactor"):
            install_reactor(ASYNCIO_REACTOR, self.settings["ASYNCIO_EVENT_LOOP"])
        verify_installed_reactor(ASYNCIO_REACTOR)
