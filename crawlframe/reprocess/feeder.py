"""Sending the records of files through a crawl that has no requests."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import IgnoreRequest
from crawlframe.readers.source import STANDARD_INPUT, BrokenFile, Record, file_name
from crawlframe.reprocess.files import identity_of
from crawlframe.reprocess.items import ReadOptions, item_from, read_records
from crawlframe.reprocess.report import RecordLog
from crawlframe.spiders import Spider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_LOGGED_FAULTS = 10
_MOST_PLACES = 100_000


class Feeder:
    """Makes the items of files the start of a crawl, and logs what the pipelines do with each."""

    def __init__(self, paths: Sequence[str], options: ReadOptions, classes: Sequence[type]) -> None:
        self._paths = paths
        self._options = options
        self._classes = classes
        self._begun: dict[str, Iterator[Record]] = {}
        self._places: dict[int, str] = {}  # by the `id` of an item that is in the pipelines
        self.is_finished = False

    def check(self) -> None:
        """Read each file's first record, so that a wrong file is refused before any output is replaced."""
        for path in self._paths:
            records = read_records(path, self._options)
            try:
                first = list(islice(records, 1))
            except (BrokenFile, OSError) as error:
                raise ValueError(f"Cannot read {file_name(path)}: {getattr(error, 'strerror', error)}") from None
            if path == STANDARD_INPUT or not identity_of(path) or len(self._paths) == 1:  # a pipe is read only once
                self._begun[path] = chain(first, records)

    def spider_class(self, base: type[Spider], report: RecordLog) -> type[Spider]:
        """Return a subclass of `base` whose `start` yields the items. Pipelines see its name and attributes."""
        self._report = report

        async def start(spider: Spider) -> AsyncIterator[Any]:
            self._report.begin()
            self._connect(spider.crawler)
            for path in self._paths:
                for item in self._items(path, spider.crawler):
                    yield item
            self.is_finished = True

        return type(base.__name__, (base,), {"name": getattr(base, "name", None) or "process", "start": start})

    def _connect(self, crawler: Crawler) -> None:
        def kept(item: Any) -> None:
            self._places.pop(id(item), None)
            if item is None:
                self._report.lost("dropped", "unknown line", "a pipeline returned None")
            else:
                self._report.kept += 1

        def dropped(item: Any, exception: Exception) -> None:
            self._report.dropped(self._places.pop(id(item), "unknown line"), item, exception)

        def failed(item: Any, failure: Any) -> None:
            crawler.verdict.fail()
            self._report.failed(self._places.pop(id(item), "unknown line"), item, failure.value)

        def closed() -> None:
            if not self.is_finished:
                crawler.verdict.fail()

        crawler.signals.connect(closed, signals.spider_closed)
        crawler.signals.connect(kept, signals.item_scraped)
        crawler.signals.connect(dropped, signals.item_dropped)
        crawler.signals.connect(failed, signals.item_error)

    def _items(self, path: str, crawler: Crawler) -> Iterator[Any]:
        name, report = file_name(path), self._report
        try:
            for record in self._begun.pop(path, None) or read_records(path, self._options):
                report.read += 1
                place = f"{name} {record.place}" if len(self._paths) > 1 else record.place
                try:
                    if record.fields is None:
                        raise ValueError(record.fault)
                    item = item_from(record.fields, self._classes)
                except ValueError as fault:
                    crawler.verdict.fail()
                    report.lost("unreadable", place, str(fault), str(fault).partition(": ")[0], record.fields)
                    if report.fates["unreadable"] <= _LOGGED_FAULTS:
                        logger.error("%s of %s is left out: %s", record.place.capitalize(), name, fault)
                    yield None  # the engine gets its turn
                    continue
                if len(self._places) > _MOST_PLACES:  # of items that pipelines have replaced by others
                    self._places.clear()
                self._places[id(item)] = place
                yield item
        except (BrokenFile, OSError) as error:
            crawler.verdict.fail()
            report.unfinished.append(f"The rest of {name} was not read: {error}")


def keep_from_crawling(crawler: Crawler) -> None:
    """Refuse the requests that a spider makes through signals, and close when idle. Pipelines can still download."""

    def refuse() -> None:
        raise IgnoreRequest

    def close() -> None:
        crawler.engine.close_spider(reason="finished")

    crawler.signals.connect(refuse, signals.request_scheduled)
    crawler.signals.connect(close, signals.spider_idle)
