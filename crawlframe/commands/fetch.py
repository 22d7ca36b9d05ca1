"""`crawlframe fetch`: download a URL as a spider would, and print the body."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Iterator
from typing import Any

from crawlframe._internal.tracebacks import describe
from crawlframe.commands._trial import UrlCommand
from crawlframe.exceptions import CloseSpider
from crawlframe.http import Headers, Response
from crawlframe.redaction import redact
from crawlframe.spiders import Spider
from crawlframe.utils.spider import DefaultSpider


class DownloadCommand(UrlCommand):
    """What `fetch`, `view` and `shell` share: they download as a spider would, and call none of its callbacks."""

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--no-redirect", action="store_true", help="stop at a redirect, and take its response")

    def download(self, args: list[str], opts: Namespace) -> Response:
        request = self.request_for(args)
        if opts.no_redirect:
            request.meta["dont_redirect"] = True
        outcomes: list[Response | Exception] = []

        async def start(spider: Spider) -> AsyncIterator[Any]:
            try:
                outcomes.append(await spider.crawler.engine.download_async(request))
            except Exception as error:
                outcomes.append(error)
            raise CloseSpider("finished")  # even if the spider would stay open for more
            yield

        spidercls = self.chosen_spider(request, opts) or DefaultSpider
        self.run_crawlers([self.trial_crawler(spidercls, start)], opts.spargs)
        outcome = outcomes[0] if outcomes else RuntimeError("the crawl was stopped first")
        if isinstance(outcome, Exception):
            raise RuntimeError(f"Cannot download {request.url}: {describe(outcome)}") from outcome
        return outcome


class Command(DownloadCommand):
    def short_desc(self) -> str:
        return "Download a URL as a spider would, and print the body"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--headers", action="store_true", help="print the request's and the response's headers")

    def run(self, args: list[str], opts: Namespace) -> None:
        response = self.download(args, opts)
        assert response.request is not None
        if opts.headers:
            lines = [*_lines(b">", response.request.headers), b">", *_lines(b"<", response.headers)]
            sys.stdout.buffer.write(b"\n".join(lines) + b"\n")
        else:
            # A file or a pipe gets the body byte for byte.
            sys.stdout.buffer.write(response.body + b"\n" * sys.stdout.isatty())
        sys.stdout.flush()


def _lines(mark: bytes, headers: Headers) -> Iterator[bytes]:
    for name in headers:
        for value in headers.getlist(name):
            yield redact((b"%s %s: %s" % (mark, name, value)).decode("latin-1")).encode("latin-1")
