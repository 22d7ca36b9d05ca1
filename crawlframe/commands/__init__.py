"""The base classes of commands. Each public module here is the command of its name."""

from __future__ import annotations

import argparse
import asyncio
import gc
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe._internal.waiting import Waiter, begin, spawn
from crawlframe.commands._flags import add_flags, flag_settings
from crawlframe.exceptions import USER_ERRORS, UsageError
from crawlframe.settings import SETTINGS_PRIORITIES, Settings
from crawlframe.utils.conf import arglist_to_dict
from crawlframe.utils.project import inside_project

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.workers.local.launch import WorkerConfig

_PLUGINS = "crawlframe.extensions.postprocessing"
_COMPRESSORS = {"bz2": "Bz2Plugin", "gz": "GzipPlugin", "xz": "LZMAPlugin"}


class ScrapyHelpFormatter(argparse.HelpFormatter):
    def add_usage(self, usage: str | None, actions: Any, groups: Any, prefix: str | None = None) -> None:
        super().add_usage(usage, actions, groups, "Usage: " if prefix is None else prefix)


class ScrapyCommand:
    """The base class of commands. Subclasses implement `short_desc` and `run`."""

    requires_project = False
    requires_crawler_process = True
    crawler_process: Any = None
    default_settings: dict[str, Any] = {}
    exitcode = 0
    exits_with_verdict = True  # false: it judges its crawl by itself, and takes over only an outright failure
    command_line: list[str] | None = None  # the arguments that would run it again in another process
    settings: Settings
    _crawlers: Sequence[Crawler] = ()

    def syntax(self) -> str:
        return "[options]"

    def short_desc(self) -> str:
        return ""

    def long_desc(self) -> str:
        return self.short_desc()

    def help(self) -> str:
        return self.long_desc()

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("global options").add_argument
        add("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="override a setting (repeatable)")
        add("-L", "--loglevel", metavar="LEVEL", help="log from this level up: DEBUG, INFO, WARNING, ERROR or CRITICAL")
        add("--logfile", metavar="FILE", help="log to this file")
        add("--nolog", action="store_true", help="log nothing")
        add("--pidfile", metavar="FILE", help="write the process id to this file")
        add("--profile", dest="cprofile", metavar="FILE", help="write cProfile's statistics to this file")
        add("--pdb", dest="post_mortem", action="store_true", help="debug each exception that is logged as an error")

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        overrides: dict[str, Any] = _pairs(opts.set, "-s")
        if opts.logfile:
            overrides |= {"LOG_ENABLED": True, "LOG_FILE": opts.logfile}
        if opts.loglevel:
            overrides |= {"LOG_ENABLED": True, "LOG_LEVEL": opts.loglevel.upper()}
        if opts.nolog:
            overrides["LOG_ENABLED"] = False
        try:
            self.settings.update(overrides, "cmdline")
        except ValueError as error:
            raise UsageError(error, print_help=False) from None
        if opts.pidfile:
            Path(opts.pidfile).write_text(f"{os.getpid()}\n")
        if getattr(opts, "post_mortem", False):  # a subclass may have taken the flag for itself
            logging.root.addHandler(_PostMortem(logging.ERROR))

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        raise NotImplementedError(f"{type(self).__module__}.{type(self).__name__} has no method run()")

    def run_crawlers(
        self, crawlers: Sequence[Crawler], spider_arguments: dict[str, Any], *, handles_signals: bool = True
    ) -> None:
        """Run crawlers side by side, and set the exit status. The first error that prevented a start is raised."""
        process, self._crawlers = self.crawler_process, crawlers
        errors: list[BaseException] = []

        async def watch(crawl: Waiter) -> None:
            try:
                await crawl
            except USER_ERRORS as error:
                errors.append(error)

        for crawler in crawlers:
            crawler.verdict.explains_status = self.exits_with_verdict
        crawls = [process.crawl(crawler, **spider_arguments) for crawler in crawlers]
        for crawl in crawls:
            spawn(watch(begin(crawl)))
        gc.freeze()  # or the collector would scan the imported modules over and over
        process.start(**{} if handles_signals else {"install_signal_handlers": False})
        # The loop may have stopped between a task's end and its callbacks.
        ended = [
            crawl for crawl in crawls if isinstance(crawl, asyncio.Task) and crawl.done() and not crawl.cancelled()
        ]
        errors += filter(None, (task.exception() for task in ended))
        if errors:
            raise errors[0]
        statuses = map(self._status_of, crawlers)
        self.exitcode = 128 + process.forced_by if process.forced_by else min(filter(None, statuses), default=0)

    def _status_of(self, crawler: Crawler) -> int | None:
        if crawler.ending is None:
            return int(crawler.failed)
        return crawler.ending.exit_status if self.exits_with_verdict or crawler.ending.outcome == "failed" else 0


CrawlframeCommand = ScrapyCommand


class SpiderCommand(ScrapyCommand):
    """A command that creates a spider, whose arguments it leaves in `opts.spargs`."""

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("-a", dest="spargs", action="append", default=[], metavar="NAME=VALUE", help="add a spider argument")
        add("--dev", action="store_true", help="record responses, and replay them with no traffic on later runs")

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        super().process_options(args, opts)
        opts.spargs = _pairs(opts.spargs, "-a")
        if opts.dev:
            self.settings.set("HTTPCACHE_ENABLED", True, "cmdline")


class BaseRunSpiderCommand(SpiderCommand):
    """A command that can write the items to files."""

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("-o", "--output", action="append", metavar="FILE", help="add the items to FILE[:FORMAT]; - is stdout")
        add("-O", "--overwrite-output", action="append", metavar="FILE", help="like -o, but replace the file")
        add(
            "-t", "--output-format", metavar="FORMAT", help="the format of the files that do not give one after a colon"
        )

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        super().process_options(args, opts)
        feeds = {}
        for targets, overwrite in ((opts.output, False), (opts.overwrite_output, True)):
            for target in targets or ():
                uri, options = self._feed(target, opts.output_format)
                feeds[uri] = options | {"overwrite": overwrite}
        if feeds:
            from_flag = (
                self.settings.getdict("FEEDS")
                if self.settings.getpriority("FEEDS") == SETTINGS_PRIORITIES["cmdline"]
                else {}
            )
            self.settings.set("FEEDS", from_flag | feeds, "cmdline")
        elif opts.output_format:
            raise UsageError("-t gives the format of a file, but there is no -o or -O", print_help=False)

    def _feed(self, target: str, default_format: str | None) -> tuple[str, dict[str, Any]]:
        uri, _, named = target.rpartition(":")
        if not uri or not named.isidentifier():
            uri, named = target, ""
        inner, outer = Path(Path(uri).stem).suffix[1:].lower(), Path(uri).suffix[1:].lower()
        is_own_format = named or default_format or outer in self.settings["FEED_EXPORTERS"]
        if inner and outer in _COMPRESSORS and not is_own_format:
            return uri, {"format": inner, "postprocessing": [f"{_PLUGINS}.{_COMPRESSORS[outer]}"]}
        fallback = outer or ("jsonlines" if uri == "-" else "")
        chosen = named or default_format or fallback
        if not chosen:
            raise UsageError(f"The name {uri} shows no format. End it in .json, or add -t json", print_help=False)
        return "stdout:" if uri == "-" else uri, {"format": chosen}

    def run_spider(self, spider: Any, opts: argparse.Namespace) -> None:
        """Crawl with a spider's class or name, and set the exit status. An error that prevents the start is raised."""
        self.run_crawlers([self.crawler_process.create_crawler(spider)], opts.spargs)


class CrawlCommand(BaseRunSpiderCommand):
    """A command that runs one whole crawl, in this process or with workers. Each of those runs the command again."""

    _worker_config: WorkerConfig | None = None
    _directory: str | None = None
    _failure_command: str | None = None  # "" once the options are read, if they have none

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="spread the crawl over N processes")
        add_flags(parser)

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        self._failure_command = getattr(opts, "failure_command", None) or ""
        if opts.workers < 1:
            raise UsageError(f"--workers must be 1 or more, not {opts.workers}", print_help=False)
        if opts.workers > 1 and self.command_line is None:
            raise UsageError("--workers cannot pass on the settings that were given to execute()", print_help=False)
        if opts.workers > 1:
            self._directory = os.getcwd()  # importing the spider may change it
        is_worker = opts.workers > 1 and "CRAWLFRAME_WORKER" in os.environ
        if is_worker:
            opts.pidfile = opts.cprofile = opts.post_mortem = None
        super().process_options(args, opts)
        self.settings.update(flagged := flag_settings(opts, self.settings), "cmdline")
        if flagged.keys() & {"URLLIST_COLUMN", "URLLIST_SHEET"} and not self.settings["URLLIST_FILE"]:
            raise UsageError("--urls-column and --urls-sheet go with --urls", print_help=False)
        if "REPLAY_RUN" in flagged and not self.settings["REPLAY_ARCHIVE"]:
            raise UsageError("--run goes with --offline", print_help=False)
        if target := flagged.get("HISTORY_CHANGES"):
            self.settings.set("HISTORY_CHANGES", dict([self._feed(target, opts.output_format)]), "cmdline")
        if is_worker:
            from crawlframe.workers.local.child import become_worker

            self._worker_config = become_worker(self.settings)

    def run_spider(self, spider: Any, opts: argparse.Namespace) -> None:
        if getattr(opts, "workers", 1) == 1:
            super().run_spider(spider, opts)
            return
        from crawlframe.workers.local.child import WorkerCrawler
        from crawlframe.workers.local.launch import CommandLine
        from crawlframe.workers.local.parent import ParentCrawler

        process = self.crawler_process
        spidercls = process.spider_loader.load(spider) if isinstance(spider, str) else spider
        crawler: Crawler
        if self._worker_config is None:
            command = CommandLine(self.command_line or [], self._directory)
            crawler = ParentCrawler(spidercls, process.settings, opts.workers, command)
        else:
            crawler = WorkerCrawler(spidercls, process.settings, self._worker_config)
        self.run_crawlers([crawler], opts.spargs, handles_signals=self._worker_config is None)


class _PostMortem(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[2]:
            import pdb

            print(f"{record.getMessage()}: {record.exc_info[1]!r}")
            pdb.post_mortem(record.exc_info[2])


def is_file_name(name: str) -> bool:
    """Return whether an argument names a spider's Python file."""
    return name.endswith((".py", ".pyw"))


def require_project(command_name: str, way_out: str = "") -> None:
    if not inside_project():
        lack = "there is no crawlframe.cfg or scrapy.cfg in or above this folder"
        raise UsageError(f"{command_name} works only in a project, and {lack}{way_out}", print_help=False)


def _pairs(given: list[str], flag: str) -> dict[str, str]:
    try:
        return arglist_to_dict(given)
    except ValueError as error:
        raise UsageError(f"Invalid {flag} value {error.args[0]!r}: write {flag} NAME=VALUE", print_help=False) from None
