"""`crawlframe explain`: why a page is scraped, or is not."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from crawlframe.commands import is_file_name, require_project
from crawlframe.commands._trial import TrialCommand, json_object, show
from crawlframe.exceptions import UsageError
from crawlframe.http import Request
from crawlframe.redaction import redact


class Command(TrialCommand):
    def syntax(self) -> str:
        return "[options] <spider> <url>"

    def short_desc(self) -> str:
        return "Show why a spider does or does not scrape a URL"

    def long_desc(self) -> str:
        return (
            "Find how the spider comes to ask for the URL, and follow that request through the middlewares, the "
            "callback and the pipelines. Feeds, jobs and Redis crawls are left alone, and so are pipelines that store."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("--from", dest="origin", metavar="URL", help="the page that should lead to the URL")
        add("--search", type=int, default=20, metavar="N", help="look for that page among N pages (default: 20)")
        add("-c", "--callback", metavar="METHOD", help="do not search, and suppose a request with this callback")
        add("-m", "--meta", type=json_object, default={}, metavar="JSON", help="the meta of that request")
        add("--cbkwargs", type=json_object, default={}, metavar="JSON", help="its keyword arguments")
        add("--depth", type=int, metavar="N", help="its depth (default: 1)")
        add("--pipelines", choices=("safe", "all", "none"), default="safe", help="which to run; all stores the items")
        add("--extensions", action="store_true", help="run the project's extensions too")
        add("-v", "--verbose", action="store_true", help="name the components that change nothing, and show all items")

    def overrides(self, opts: Namespace) -> dict[str, Any]:
        """The crawler keeps itself apart, and has to know the real settings."""
        return {"LOG_ENABLED": False, "LOG_FILE": None, "LOG_STDOUT": False}

    def process_options(self, args: list[str], opts: Namespace) -> None:
        if len(args) != 2:
            raise UsageError("give a spider and one URL. Put the URL in quotes if it holds a space or &")
        if opts.search < 0 or (opts.depth is not None and opts.depth < 1):
            raise UsageError("--search must be 0 or more, and --depth 1 or more", print_help=False)
        if opts.origin and _supposes(opts):
            raise UsageError(
                "--from takes the request from that page, so it goes without -c, -m, --cbkwargs and --depth"
            )
        if not is_file_name(args[0]):
            require_project("explain", ". Or name the spider's file, before the URL")
        super().process_options(args, opts)

    def run(self, args: list[str], opts: Namespace) -> None:
        from crawlframe.explain.inquiry import Inquiry, Question

        question = Question(
            url=_checked(args[1]),
            origin=opts.origin and _checked(opts.origin),
            search=0 if _supposes(opts) else opts.search,
            supposes=_supposes(opts),
            callback=opts.callback,
            meta=opts.meta,
            cb_kwargs=opts.cbkwargs,
            depth=opts.depth or 1,
            pipelines=opts.pipelines,
            extensions=opts.extensions,
            verbose=opts.verbose,
        )
        inquiry = Inquiry(self.spider_class(args[0]), self.settings, question, show)
        try:
            self.run_crawlers([inquiry], opts.spargs)
        except SystemExit:
            show("The spider called sys.exit() before there was a verdict.")
            raise
        inquiry.raise_error()
        if inquiry.has_verdict:
            self.exitcode = 0  # also where a crawl of that one page would count as failed
        else:
            show("The crawl was stopped before there was a verdict.")
            self.exitcode = self.exitcode or 1


def _supposes(opts: Namespace) -> bool:
    return bool(opts.callback or opts.meta or opts.cbkwargs or opts.depth)


def _checked(url: str) -> str:
    try:
        return Request(url).url
    except ValueError as error:
        raise UsageError(redact(str(error))) from None
