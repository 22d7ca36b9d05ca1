"""The base of the commands that try a spider out, with requests of their own in place of its `start()`."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from crawlframe import signals
from crawlframe.commands import SpiderCommand, is_file_name
from crawlframe.crawler.isolated import NO_ENDING, NO_STORES
from crawlframe.crawler.switches import PIPELINE_SWITCHES
from crawlframe.exceptions import UsageError
from crawlframe.http import Request
from crawlframe.settings import SETTINGS_PRIORITIES
from crawlframe.spiders import Spider
from crawlframe.utils.spider import spidercls_for_request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Over a spider's own settings, but under `-s`.
_PRIORITY = SETTINGS_PRIORITIES["cmdline"] - 1


def show(text: str) -> None:
    """Print scraped text, also where the terminal's encoding lacks some of its letters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise ArgumentTypeError(f"""{text!r} is not a JSON object, such as '{{"page": 2}}'""")


class TrialCommand(SpiderCommand):
    """A command that runs a spider on requests of its own, away from the project's feeds and job."""

    default_settings: dict[str, Any] = {"PROGRESS_ENABLED": False}
    exits_with_verdict = False

    def overrides(self, opts: Namespace) -> dict[str, Any]:
        """Return the settings that keep a trial away from the output and the queue of the project's real crawls."""
        no_pipelines: dict[str, Any] = {"ITEM_PIPELINES": {}, **dict.fromkeys(PIPELINE_SWITCHES)}
        return NO_ENDING | NO_STORES | no_pipelines | {"LOG_STDOUT": False, "URLLIST_FILE": None}

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        self.settings.update(self.overrides(opts), _PRIORITY)

    def spider_class(self, name: str) -> type[Spider]:
        """Return the project's spider of that name, or the one in the Python file of that name."""
        if is_file_name(name):
            from crawlframe.commands.runspider import spider_in

            return spider_in(name, self.settings)
        return cast("type[Spider]", self.crawler_process.spider_loader.load(name))

    def trial_crawler(self, spidercls: type[Spider], start: Callable[[Spider], AsyncIterator[Any]]) -> Crawler:
        def replace_start(spider: Spider) -> None:
            spider.start = partial(start, spider)  # type: ignore[method-assign]

        crawler: Crawler = self.crawler_process.create_crawler(spidercls)
        crawler.is_trial = True
        crawler.signals.connect(replace_start, signals.spider_opened)
        return crawler


class UrlCommand(TrialCommand):
    """A trial of one URL, with the spider that it belongs to."""

    def syntax(self) -> str:
        return "[options] <url>"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--spider", metavar="NAME", help="use this spider, not the one whose domains fit the URL")

    def request_for(self, args: list[str]) -> Request:
        if len(args) != 1:
            raise UsageError("give one URL. Put it in quotes if it holds a space or &")
        try:
            return Request(args[0], dont_filter=True)
        except ValueError as error:
            raise UsageError(error) from None

    def chosen_spider(self, request: Request | None, opts: Namespace) -> type[Spider] | None:
        """Return the spider that `--spider` names, or else the only one that would take the request."""
        loader = self.crawler_process.spider_loader
        if opts.spider:
            return cast("type[Spider]", loader.load(opts.spider))
        return spidercls_for_request(loader, request, log_multiple=True) if request else None
