"""`crawlframe shell`: try selectors on a page in a Python console."""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from concurrent.futures import Future
from threading import Thread
from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import Waiter, get_reactor
from crawlframe.commands.fetch import DownloadCommand
from crawlframe.shell import Shell
from crawlframe.spiders import Spider
from crawlframe.utils.spider import DefaultSpider
from crawlframe.utils.url import guess_scheme

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class Command(DownloadCommand):
    """The console has the main thread, where Ctrl+C arrives. An idle crawl runs on another, to download for it."""

    default_settings = {**DownloadCommand.default_settings, "LOGSTATS_INTERVAL": 0, "STATS_DUMP": False}

    def syntax(self) -> str:
        return "[options] [url|./file]"

    def short_desc(self) -> str:
        return "Try selectors on a page in a Python console"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-c", dest="code", help="print the value of this expression, and exit")

    def overrides(self, opts: Namespace) -> dict[str, Any]:
        return super().overrides(opts) | {name: 0 for name in self.settings if name.startswith("CLOSESPIDER_")}

    def update_vars(self, vars: dict[str, Any]) -> None:
        """Override this to add objects of your own. It is called at the start and after each `fetch`."""

    def run(self, args: list[str], opts: Namespace) -> None:
        request = self.request_for([guess_scheme(each) for each in args]) if args else None
        opened: Future[None] = Future()

        async def stay_open(spider: Spider) -> AsyncIterator[Any]:
            opened.set_result(None)
            await Waiter()
            yield None

        crawler = self.trial_crawler(self.chosen_spider(request, opts) or DefaultSpider, stay_open)
        crawl = Thread(target=self._crawl, args=(crawler, opts, opened), daemon=True)
        crawl.start()
        opened.result()
        shell = Shell(crawler, self.update_vars, opts.code)
        try:
            shell.start(url=request.url if request else None, redirect=not opts.no_redirect)
        finally:
            reactor = get_reactor()
            if shell.is_downloading:  # a fetch was interrupted, and a clean stop would wait for it
                self.crawler_process.forced_by = signal.SIGINT
            if crawler.crawling:
                reactor.callFromThread(reactor.stop)
            crawl.join()

    def _crawl(self, crawler: Crawler, opts: Namespace, opened: Future[None]) -> None:
        failure: Exception = RuntimeError("The spider closed before the shell could start")
        try:
            self.run_crawlers([crawler], opts.spargs)
        except Exception as error:
            failure = error
        if not opened.done():
            opened.set_exception(failure)
