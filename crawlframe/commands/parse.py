"""`crawlframe parse`: show what a spider's callback makes of a URL."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from importlib import import_module
from pprint import pformat
from typing import Any

from twisted.python.failure import Failure

from crawlframe._internal.outputs import is_asynchronous, iterate
from crawlframe.commands import BaseRunSpiderCommand
from crawlframe.commands._trial import UrlCommand, json_object
from crawlframe.crawler.switches import PIPELINE_SWITCHES
from crawlframe.exceptions import CloseSpider, UsageError
from crawlframe.http import Request
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import Spider
from crawlframe.utils.misc import arg_to_iter

_Callback = Callable[..., Any]


class Command(UrlCommand, BaseRunSpiderCommand):
    exits_with_verdict = True  # its feeds follow the verdict
    requires_project = True

    def short_desc(self) -> str:
        return "Show what a spider's callback makes of a URL"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("-c", "--callback", metavar="METHOD", help="the callback to use, in place of parse")
        add("-r", "--rules", action="store_true", help="use the callback of the first CrawlSpider rule that fits")
        add("-m", "--meta", type=json_object, default={}, metavar="JSON", help="the request's meta")
        add("--cbkwargs", type=json_object, default={}, metavar="JSON", help="keyword arguments for the callback")
        add("-d", "--depth", type=int, default=1, help="follow the requests down to this depth (default: 1)")
        add("--pipelines", action="store_true", help="send the items through the pipelines")
        add("--noitems", action="store_true", help="do not show the items")
        add("--nolinks", action="store_true", help="do not show the requests")
        add("--nocolour", action="store_true", help="do not colour the output")
        add("-v", "--verbose", action="store_true", help="show each depth by itself")

    def overrides(self, opts: Namespace) -> dict[str, Any]:
        overrides = super().overrides(opts)
        if _sends_items_on(opts):
            for name in ("ITEM_PIPELINES", *PIPELINE_SWITCHES):
                del overrides[name]
        return overrides

    def run(self, args: list[str], opts: Namespace) -> None:
        request = self.request_for(args)
        if opts.depth < 1:
            raise UsageError("the depth must be 1 or more", print_help=False)
        spidercls = self.chosen_spider(request, opts)
        if spidercls is None:
            print(f"Nothing was parsed: no one spider fits {request.url}. Name one with --spider", file=sys.stderr)
            return
        findings, refusals = Findings(opts.depth, _sends_items_on(opts)), []

        async def start(spider: Spider) -> AsyncIterator[Request]:
            try:
                callback, cb_kwargs = _first_callback(spider, request.url, opts)
            except ValueError as error:
                refusals.append(error)
                raise CloseSpider from None
            first = request.replace(callback=callback, meta=opts.meta, cb_kwargs=cb_kwargs | opts.cbkwargs)
            yield findings.watch(first, spider, depth=1)

        try:
            self.run_crawlers([self.trial_crawler(spidercls, start)], opts.spargs)
        finally:
            print(*_report(findings, opts), sep="\n")
        if refusals:
            raise refusals[0]


class Findings:
    """What the callbacks gave, by depth."""

    def __init__(self, max_depth: int, sends_items_on: bool) -> None:
        self.max_depth = max_depth
        self.sends_items_on = sends_items_on
        self.deepest = 0
        self.items: dict[int, list[Any]] = defaultdict(list)
        self.requests: dict[int, list[Request]] = defaultdict(list)

    def watch(self, request: Request, spider: Spider, depth: int) -> Request:
        """Make the request report here, and go no deeper than allowed."""
        request.callback = self._watched(request.callback or spider._parse, spider, depth)
        if request.errback is not None:
            request.errback = self._watched(request.errback, spider, depth)
        return request

    def _watched(self, given: _Callback, spider: Spider, depth: int) -> _Callback:
        callback: _Callback = getattr(given, "unwatched", given)  # a copy of `response.request` is watched already

        async def sift_async(output: Any) -> AsyncIterator[Any]:
            async for each in iterate(output):
                for kept in self._sift([each], spider, depth):
                    yield kept

        @wraps(callback)  # middlewares read its signature
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.deepest = max(self.deepest, depth)
            output = callback(*args, **kwargs)
            if isinstance(output, Failure):
                return output
            return sift_async(output) if is_asynchronous(output) else self._sift(output, spider, depth)

        vars(watched)["unwatched"] = callback
        return watched

    def _sift(self, output: Any, spider: Spider, depth: int) -> Iterator[Any]:
        for each in arg_to_iter(output):
            if isinstance(each, Request):
                self.requests[depth].append(each)
                if depth < self.max_depth:
                    yield self.watch(each, spider, depth + 1)
            elif each is not None:
                self.items[depth].append(each)
                if self.sends_items_on:
                    yield each


def _sends_items_on(opts: Namespace) -> bool:
    return bool(opts.pipelines or opts.output or opts.overwrite_output)


def _first_callback(spider: Spider, url: str, opts: Namespace) -> tuple[_Callback, dict[str, Any]]:
    chosen, cb_kwargs = opts.callback, {}
    if opts.rules and not chosen:
        rule = next((rule for rule in getattr(spider, "rules", ()) if rule.link_extractor.matches(url)), None)
        if rule is None:
            raise ValueError(f"The spider {spider.name} has no rule that fits {url}. Name a callback with -c")
        chosen, cb_kwargs = rule.callback, rule.cb_kwargs
    # Spiders that follow rules or read feeds need no `parse`.
    chosen = chosen or ("_parse" if type(spider).parse is Spider.parse else "parse")
    callback = chosen if callable(chosen) else getattr(spider, chosen, None)
    if not callable(callback):
        raise ValueError(f"The spider {spider.name} has no callback {chosen}.{did_you_mean(chosen, dir(spider))}")
    return callback, cb_kwargs


def _report(findings: Findings, opts: Namespace) -> Iterator[str]:
    """Print the findings: without `--verbose`, all the items and the requests of the last depth."""
    depths = range(1, findings.deepest + 1)
    if opts.verbose:
        parts = [(f"DEPTH LEVEL: {depth}", findings.items[depth], findings.requests[depth]) for depth in depths]
    else:
        items = [item for depth in depths for item in findings.items[depth]]
        parts = [(f"STATUS DEPTH LEVEL {findings.deepest}", items, findings.requests[findings.deepest])]
    coloured = not opts.nocolour and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for title, items, requests in parts:
        yield f"\n>>> {title} <<<"
        for heading, values, hidden in (("Scraped Items", items, opts.noitems), ("Requests", requests, opts.nolinks)):
            if not hidden:
                yield f"# {heading}  ".ljust(78, "-")
                yield (_coloured(pformat(values)) if coloured else pformat(values)) + "\n"


def _coloured(source: str) -> str:
    try:
        pygments, lexers, formatters = map(import_module, ["pygments", "pygments.lexers", "pygments.formatters"])
    except ImportError:
        return source
    return str(pygments.highlight(source, lexers.PythonLexer(), formatters.TerminalFormatter())).rstrip("\n")
