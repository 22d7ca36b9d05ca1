"""One entry of FEEDS: its options, its format, and the URI of each batch."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from crawlframe.components import check_contract
from crawlframe.feeds.slot import FeedSlot, hide_password
from crawlframe.interfaces import IFeedStorage, IItemExporter, IItemFilter
from crawlframe.settings import BaseSettings
from crawlframe.tracebacks import blame
from crawlframe.utils.misc import build_from_crawler, load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_PARAMETER = re.compile(r"%\((\w+)\)[-#0 +]*\d*(?:\.\d+)?[sdifr]")
_SCHEME = re.compile(r"(stdout|file):|([a-zA-Z][\w+.-]+)://")


class ItemFilter:
    """Accepts the items of the feed's `item_classes`, or all if it names none."""

    def __init__(self, feed_options: dict[str, Any] | None) -> None:
        self.feed_options = feed_options
        self.item_classes = tuple(map(load_object, (feed_options or {}).get("item_classes") or ()))

    def accepts(self, item: Any) -> bool:
        return not self.item_classes or isinstance(item, self.item_classes)


class Feed:
    def __init__(self, crawler: Crawler, uri: str | PurePath, options: dict[str, Any]) -> None:
        self.crawler = crawler
        self.uri_template = str(uri)
        with self._blame():
            self.options = _with_defaults(dict(options), self.uri_template, crawler.settings)
            scheme = _SCHEME.match(self.uri_template)
            self.storage_cls = self._look_up("FEED_STORAGES", "scheme", (scheme[1] or scheme[2]) if scheme else "")
            self.exporter_cls = self._look_up("FEED_EXPORTERS", "format", self.options["format"])
            self.filter = load_object(self.options.get("item_filter") or ItemFilter)(self.options)
            for part, contract in ((self.storage_cls, IFeedStorage), (self.exporter_cls, IItemExporter)):
                if isinstance(part, type):
                    check_contract(part, contract)
            check_contract(self.filter, IItemFilter)
            if self.options.get("postprocessing"):
                raise ValueError("crawlframe does not have the feed option 'postprocessing'")
            names = set(_PARAMETER.findall(self.uri_template))
            if self.options["batch_item_count"] and not names & {"batch_id", "batch_time"}:
                raise ValueError("with batch_item_count, its name needs %(batch_id)d or %(batch_time)s")

    def _blame(self) -> Any:
        return blame(f"Cannot write the feed {hide_password(self.uri_template)}")

    def _look_up(self, setting: str, what: str, key: str) -> Any:
        table = {name: path for name, path in self.crawler.settings.getwithbase(setting).items() if path is not None}
        if key not in table:
            problem = f"the {what} {key!r} is unknown" if key else f"its name shows no {what}"
            raise ValueError(f"{problem}. {setting} has {', '.join(sorted(filter(None, table)))}")
        return load_object(table[key])

    def check_early(self) -> None:
        """Try the destination before anything starts, unless its name needs what the spider will only have later."""
        spider = self.crawler.spider
        names = set(_PARAMETER.findall(self.uri_template)) - {"time", "batch_time", "batch_id"}
        if spider is not None and not self.options["uri_params"] and all(hasattr(spider, name) for name in names):
            self.checked_slot(spider)

    def checked_slot(self, spider: Spider) -> FeedSlot:
        with self._blame():
            slot = self.new_slot(spider, 1)
            slot.check()
        return slot

    def new_slot(self, spider: Spider, batch_id: int) -> FeedSlot:
        uri = self._uri(spider, batch_id)
        storage = build_from_crawler(self.storage_cls, self.crawler, uri, feed_options=self.options)
        return FeedSlot(self, storage, uri, batch_id, spider)

    def _uri(self, spider: Spider, batch_id: int) -> str:
        now = datetime.now(timezone.utc)
        time, batch_time = (moment.isoformat().replace(":", "-") for moment in (now.replace(microsecond=0), now))
        values = {"time": time, "batch_time": batch_time, "batch_id": batch_id}
        wanted = dir(spider) if self.options["uri_params"] else _PARAMETER.findall(self.uri_template)
        values = {name: getattr(spider, name) for name in wanted if hasattr(spider, name)} | values
        if self.options["uri_params"]:
            values = load_object(self.options["uri_params"])(values, spider) or values

        def fill(parameter: re.Match[str]) -> str:
            if parameter[1] not in values:
                raise ValueError(f"its name uses {parameter[0]}, but the spider has no attribute {parameter[1]!r}")
            return parameter[0] % values

        return _PARAMETER.sub(fill, self.uri_template)


def _with_defaults(options: dict[str, Any], uri: str, settings: BaseSettings) -> dict[str, Any]:
    indent = None if settings["FEED_EXPORT_INDENT"] is None else settings.getint("FEED_EXPORT_INDENT")
    return {
        "batch_item_count": settings.getint("FEED_EXPORT_BATCH_ITEM_COUNT"),
        "encoding": settings["FEED_EXPORT_ENCODING"],
        "fields": settings.getdictorlist("FEED_EXPORT_FIELDS") or None,
        "format": PurePath(uri).suffix[1:].lower(),
        "indent": indent,
        "item_export_kwargs": {},
        "store_empty": settings.getbool("FEED_STORE_EMPTY"),
        "uri_params": settings["FEED_URI_PARAMS"],
    } | options
