"""`crawlframe process`: sends the items of existing feeds through the pipelines."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from typing import TYPE_CHECKING, Any

from crawlframe._internal.statkeys import all_stats
from crawlframe._internal.tracebacks import blame
from crawlframe.commands import BaseRunSpiderCommand
from crawlframe.crawler.isolated import NO_STORES
from crawlframe.exceptions import UsageError
from crawlframe.reprocess.files import InputGuard, convert_to_utf8, identity_of
from crawlframe.settings import SETTINGS_PRIORITIES, default_settings
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.reprocess.items import ReadOptions
    from crawlframe.reprocess.report import RecordLog

_CMDLINE = SETTINGS_PRIORITIES["cmdline"]
_STDIN, _STDOUT = 0, 1
_NO_PART = ("JOBDIR", "FRONTIER_URL")
# What belongs to the project's crawls: their files, their queue and their limits. Only `-s` brings one back.
_OF_CRAWLS = (
    *NO_STORES,
    *("SPIDER_MIDDLEWARES", "URLLIST_FILE", "ENDING_MAX_ERRORS", "ENDING_MIN_ITEMS", "ENDING_REPORT"),
    "ENDING_MIN_FILLED",
    *(name for name in vars(default_settings) if name.startswith("CLOSESPIDER_")),
)


class Command(BaseRunSpiderCommand):
    default_settings = {
        "DEFAULT_DROPITEM_LOG_LEVEL": "DEBUG",  # the summary has them
        "ENDING_SUMMARY": False,
        "ITEMPROCESS_NOW": "unknown",
        "LOG_LEVEL": "WARNING",
        "PROGRESS_ENABLED": False,
    }

    def syntax(self) -> str:
        return "[options] <feed>..."

    def short_desc(self) -> str:
        return "Send the items of existing feeds through the pipelines"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_argument
        add("--spider", metavar="NAME", help="use this spider's name, settings and attributes")
        add("--item-class", action="append", default=[], metavar="PATH", help="make items of this class (repeatable)")
        add("--dropped", metavar="FILE", help="list what is not kept in FILE, as JSON Lines")
        add("--min-items", type=int, metavar="N", help="exit with 3 if fewer than N items are kept")
        add = parser.add_argument_group("reading").add_argument
        add("--input-format", metavar="FORMAT", help="json, jsonl, csv, tsv, xml or xlsx, if the name does not say")
        add("--encoding", help="the encoding of the input, such as gbk or big5 (default: found as a page's is)")
        add("--type", action="append", default=[], metavar="FIELD=TYPE", help="number, boolean, list, json or text")
        add("--delimiter", metavar="CHARACTER", help="the delimiter of CSV")
        add("--sheet", metavar="NAME", help="the sheet of a workbook")
        add("--node", metavar="NAME", help="the XML elements that are items (default: the children of the root)")
        add("--text", action="store_true", help="only convert one file of any kind to UTF-8")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        if not args:
            raise UsageError("name a feed to read, or - for standard input")
        self._reading = _read_options(opts)
        self._guard = InputGuard(_STDIN if path == "-" else path for path in args)
        if opts.text:
            if len(args) != 1 or len(opts.overwrite_output or ()) != 1 or opts.output:
                raise UsageError("--text takes one file, and one -O", print_help=False)
            self.requires_crawler_process = False
            self._check_outputs(opts.overwrite_output)
            return
        super().process_options(args, opts)
        for name in _NO_PART:
            if self.settings.getpriority(name) == _CMDLINE and self.settings[name]:
                raise UsageError(f"process does not go with {name}. After a stop, run it again", print_help=False)
        for name in _OF_CRAWLS:
            self.settings.set(name, getattr(default_settings, name, None), _CMDLINE - 1)
        if opts.min_items is not None:
            self.settings.set("ENDING_MIN_ITEMS", opts.min_items, _CMDLINE)
        self._check_outputs([*self.settings.getdict("FEEDS"), opts.dropped])

    def _check_outputs(self, outputs: list[Any]) -> None:
        """Refuse an output that is an input. The guard would too, but later, and not standard output."""
        for output in filter(None, outputs):
            if self._guard.covers(_STDOUT if output in ("-", "stdout:") else output):
                raise UsageError(f"{output} is the input. Write to another file", print_help=False)
        places = [identity_of(output) or os.path.realpath(output) for output in filter(None, outputs)]
        if len(set(places)) < len(places):
            raise UsageError("two outputs are the same file", print_help=False)

    def run(self, args: list[str], opts: Namespace) -> None:
        try:
            if opts.text:
                encoding = convert_to_utf8(args[0], self._reading.encoding, opts.overwrite_output[0])
                print(f"Converted {args[0]} from {encoding} to utf-8", file=sys.stderr)
            else:
                self._process(args, opts)
        finally:
            self._guard.lift()

    def _process(self, paths: list[str], opts: Namespace) -> None:
        from crawlframe.reprocess.feeder import Feeder, keep_from_crawling
        from crawlframe.reprocess.report import RecordLog
        from crawlframe.spiders import Spider

        feeder = Feeder(paths, self._reading, list(map(_item_class, opts.item_class)))
        base = self.crawler_process.spider_loader.load(opts.spider) if opts.spider else Spider
        feeder.check()
        with closing(RecordLog(opts.dropped)) as report:
            crawler = self.crawler_process.create_crawler(feeder.spider_class(base, report))
            keep_from_crawling(crawler)
            self.run_crawlers([crawler], opts.spargs)
        stats = all_stats(crawler.stats)
        if not feeder.is_finished:
            self.exitcode = self.exitcode or 1
            report.unfinished.append(f"It stopped before the end of the input ({stats.get('finish_reason')})")
        if (ending := crawler.ending) is not None:
            for output in ending.outputs:
                if output.state == "spared":
                    kept = f". The items are in {output.kept_at}" if output.kept_at else ""
                    report.unfinished.append(f"{output.place} is left as it was{kept}")
        self._summarise(report, stats)

    def _summarise(self, report: RecordLog, stats: dict[str, Any]) -> None:
        if unwritten := stats.get("feedexport/item_error_count"):
            report.unfinished.append(f"{unwritten} of the kept items could not be written to a feed")
        if not self.settings.getdict("FEEDS"):
            report.unfinished.append("No feed was written. Name one with -o or -O")
        print(report.summary(stats), file=sys.stderr)


def _read_options(opts: Namespace) -> ReadOptions:
    from crawlframe.pipelines.processing.decoding import codec_named
    from crawlframe.reprocess.items import ReadOptions

    types = dict(pair.rpartition("=")[::2] for pair in opts.type)
    delimiter = "\t" if opts.delimiter in ("tab", r"\t") else opts.delimiter
    try:
        encoding = opts.encoding and codec_named(opts.encoding)
        return ReadOptions(opts.input_format, encoding, delimiter, opts.sheet, opts.node, types)
    except ValueError as error:
        raise UsageError(error, print_help=False) from None


def _item_class(path: str) -> type:
    from itemadapter import ItemAdapter

    with blame(f"Cannot load {path} (from --item-class)"):
        cls = load_object(path)
        if not isinstance(cls, type) or not ItemAdapter.is_item_class(cls):
            raise ValueError("it is not an item class")
    return cls
