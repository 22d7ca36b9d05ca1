"""`crawlframe bench`: measure how fast this machine crawls a local site."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from crawlframe.commands._trial import TrialCommand
from crawlframe.exceptions import UsageError
from crawlframe.http import Request, Response
from crawlframe.linkextractors import LinkExtractor
from crawlframe.settings import default_settings
from crawlframe.spiders import Spider


class BenchSpider(Spider):
    """Follows every link of the benchmark's site."""

    name = "bench"
    link_extractor = LinkExtractor()

    def parse(self, response: Response, **kwargs: Any) -> Iterator[Request]:
        for link in self.link_extractor.extract_links(response):  # type: ignore[arg-type]
            yield Request(link.url)


class Command(TrialCommand):
    def short_desc(self) -> str:
        return "Measure how fast this machine crawls a local site"

    def overrides(self, opts: Namespace) -> dict[str, Any]:
        """Return settings without the project's politeness, cache and proxy, which are for other people's sites."""
        return super().overrides(opts) | {
            "AUTOTHROTTLE_ENABLED": False,
            "CLOSESPIDER_TIMEOUT": 10,
            "CONCURRENT_REQUESTS_PER_DOMAIN": default_settings.CONCURRENT_REQUESTS_PER_DOMAIN,
            "DOWNLOAD_DELAY": 0,
            "HTTPCACHE_ENABLED": False,
            "HTTPPROXY_ENABLED": False,
            "LOGSTATS_INTERVAL": 1,
            "LOG_LEVEL": "INFO",
            "ROBOTSTXT_OBEY": False,
        }

    def run(self, args: list[str], opts: Namespace) -> None:
        if args:
            raise UsageError("bench takes no arguments: it crawls a site of its own")
        crawler = self.crawler_process.create_crawler(BenchSpider)
        command = [sys.executable, "-I", str(Path(__file__).with_name("site.py"))]
        # In a session of its own, Ctrl+C does not reach it before the crawl has closed.
        with Popen(command, stdin=PIPE, stdout=PIPE, text=True, start_new_session=True) as site:
            port = site.stdout.readline().strip() if site.stdout else ""
            if not port:
                raise RuntimeError("The benchmark's site did not start")
            self.run_crawlers([crawler], {"start_urls": [f"http://127.0.0.1:{port}/"]})
        pages = crawler.stats.get_value("response_received_count", 0)
        if seconds := crawler.stats.get_value("elapsed_time_seconds"):
            print(f"{pages:,} pages in {seconds:.1f} s: {pages / seconds:,.0f} pages a second")
