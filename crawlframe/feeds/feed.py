"""One entry of FEEDS: its options, its format, and the URI of each batch."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import self_contained
from crawlframe._internal.components import build_component, check_contract
from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import NotConfigured
from crawlframe.feeds.slot import FeedSlot
from crawlframe.feeds.uris import PARAMETER, UriTemplate, shown, with_password_of
from crawlframe.interfaces import IFeedStorage, IItemExporter, IItemFilter, IPostProcessor
from crawlframe.settings import BaseSettings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.misc import arg_to_iter, load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_SCHEME = re.compile(r"(stdout|file):|([a-zA-Z][\w+.-]+)://")
_OPTIONS = [
    "batch_item_count",
    "encoding",
    "fields",
    "format",
    "indent",
    "item_classes",
    "item_export_kwargs",
    "item_filter",
    "overwrite",
    "postprocessing",
    "store_empty",
    "uri_params",
]


class UnavailableFeed(ValueError):
    """The feed asks for a scheme, a format or a way of batching that is not to be had."""


class ItemFilter:
    """Accepts the items of the feed's `item_classes`, or all if it names none."""

    def __init__(self, feed_options: dict[str, Any] | None) -> None:
        self.feed_options = feed_options
        self.item_classes = tuple(map(load_object, arg_to_iter((feed_options or {}).get("item_classes"))))

    def accepts(self, item: Any) -> bool:
        return not self.item_classes or isinstance(item, self.item_classes)


class Feed:
    """One entry of FEEDS, with its parts loaded. It makes the slot of each batch."""

    def __init__(self, crawler: Crawler, uri: str | PurePath, options: dict[str, Any]) -> None:
        self.crawler = crawler
        self.uri_template = str(uri)
        self._template = UriTemplate(self.uri_template)
        with self.blame():
            self.options, storage, exporter = plan_feed(self.uri_template, options, crawler.settings)
            self.storage_cls, self.exporter_cls = load_object(storage), load_object(exporter)
            self.rewrites_file = bool(getattr(self.exporter_cls, "rewrites_file", False))
            self.filter = load_object(self.options.get("item_filter") or ItemFilter)(self.options)
            for part, contract in ((self.storage_cls, IFeedStorage), (self.exporter_cls, IItemExporter)):
                if isinstance(part, type):
                    check_contract(part, contract)
            check_contract(self.filter, IItemFilter)
            self.plugins = [load_object(plugin) for plugin in arg_to_iter(self.options.get("postprocessing"))]
            for plugin in self.plugins:
                if isinstance(plugin, type):
                    check_contract(plugin, IPostProcessor)
        # A part of the user's may do more than write, so it is never tried out on a scratch file.
        self.can_try_exporter = self_contained.holds_for(self.exporter_cls)
        self.can_try_plugins = bool(self.plugins) and all(map(self_contained.holds_for, self.plugins))
        for message in misspelt_options(self.uri_template, self.options):
            logger.warning("%s", message)

    def blame(self) -> Any:
        return blame(f"Cannot write the feed {shown(self.uri_template)}")

    def check_early(self) -> None:
        """Try the destination before anything starts, unless its name needs what the spider will only have later."""
        spider = self.crawler.spider
        names = set(PARAMETER.findall(self.uri_template)) - {"time", "batch_time", "batch_id"}
        if spider is not None and not self.options["uri_params"] and all(hasattr(spider, name) for name in names):
            if self.crawler.job is None:
                self.checked_slot(spider)
                return
            with self.blame():  # a kill may have torn the content, which the job repairs first
                self.new_slot(spider, 1, overwrite=True).check()

    def checked_slot(self, spider: Spider) -> FeedSlot:
        with self.blame():
            slot = self.new_slot(spider, 1)
            slot.check()
        return slot

    def new_slot(self, spider: Spider, batch_id: int, earlier_uri: str | None = None, **options: Any) -> FeedSlot:
        """Return the slot of a batch. A job passes the `identity` that it had in an earlier run, and other options."""
        uri = self._uri(spider, batch_id, is_first=batch_id == 1 and earlier_uri is None)
        if earlier_uri is not None:
            uri = with_password_of(uri, earlier_uri)
        options = self.options | options if options else self.options
        try:
            storage = build_component(self.storage_cls, self.crawler, self.crawler.settings, uri, feed_options=options)
        except (NotConfigured, ImportError) as error:
            raise UnavailableFeed(str(error) or "its storage is switched off") from None
        if options.get("overwrite") is False and getattr(storage, "overwrite", None) is True:
            if not hasattr(storage, "supersede"):
                raise ValueError("its storage only replaces files, so it cannot add to one. Set the option `overwrite`")
            storage.overwrite = False  # a subclass has kept the options from its base
        return FeedSlot(self, storage, uri, batch_id, spider)

    def _uri(self, spider: Spider, batch_id: int, *, is_first: bool) -> str:
        now = datetime.now(timezone.utc)
        time, batch_time = (moment.isoformat().replace(":", "-") for moment in (now.replace(microsecond=0), now))
        values = {"time": time, "batch_time": batch_time, "batch_id": batch_id}
        wanted = dir(spider) if self.options["uri_params"] else PARAMETER.findall(self.uri_template)
        values = {name: getattr(spider, name) for name in wanted if hasattr(spider, name)} | values
        if self.options["uri_params"]:
            returned = load_object(self.options["uri_params"])(values, spider)
            values = values if returned is None else returned

        def fill(parameter: re.Match[str]) -> str:
            if parameter[1] not in values:
                source = "uri_params gave no" if self.options["uri_params"] else "the spider has no attribute"
                raise KeyError(f"its name uses {parameter[0]}, but {source} {parameter[1]!r}")
            return parameter[0] % values

        return self._template.fill(fill, is_first=is_first)


def plan_feed(uri: str, given: Mapping[str, Any], settings: BaseSettings) -> tuple[dict[str, Any], Any, Any]:
    """Check an entry of FEEDS, and load nothing. Return its options in full, its storage and its exporter."""
    options, scheme = _with_defaults(given, uri, settings), _SCHEME.match(uri)
    storage = _look_up(settings, "FEED_STORAGES", "scheme", (scheme[1] or scheme[2]) if scheme else "")
    exporter = _look_up(settings, "FEED_EXPORTERS", "format", options["format"])
    if options["batch_item_count"] and not {"batch_id", "batch_time"}.intersection(PARAMETER.findall(uri)):
        raise UnavailableFeed("with batch_item_count, its name needs %(batch_id)d or %(batch_time)s")
    return options, storage, exporter


def misspelt_options(uri: str, options: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning for each near miss. Other unknown options may be those of a plugin or a storage."""
    for name in options:
        if name not in _OPTIONS and (hint := did_you_mean(str(name), _OPTIONS, 0.8)):
            yield f"The feed {shown(uri)} has the unknown option {name!r}.{hint}"


def _look_up(settings: BaseSettings, setting: str, what: str, key: str) -> Any:
    table = {name: path for name, path in settings.getwithbase(setting).items() if path is not None}
    if key not in table:
        problem = f"the {what} {key!r} is unknown" if key else f"its name shows no {what}"
        raise UnavailableFeed(f"{problem}. {setting} has {', '.join(sorted(filter(None, table)))}")
    return table[key]


def _with_defaults(given: Mapping[str, Any], uri: str, settings: BaseSettings) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ValueError(f"its options must be a dict, such as {{'format': 'json'}}, not {given!r}")
    indent = None if settings["FEED_EXPORT_INDENT"] is None else settings.getint("FEED_EXPORT_INDENT")
    options = {
        "batch_item_count": settings.getint("FEED_EXPORT_BATCH_ITEM_COUNT"),
        "encoding": settings["FEED_EXPORT_ENCODING"],
        "fields": settings.getdictorlist("FEED_EXPORT_FIELDS") or None,
        "format": PurePath(uri).suffix[1:].lower(),
        "indent": indent,
        "item_export_kwargs": {},
        "store_empty": settings.getbool("FEED_STORE_EMPTY"),
        "uri_params": settings["FEED_URI_PARAMS"],
    } | dict(given)
    count = options["batch_item_count"] or 0
    if not str(count).isdecimal():
        raise ValueError(f"batch_item_count must be a whole number that is not negative, not {count!r}")
    options["batch_item_count"] = int(count)
    if isinstance(options["fields"], str):
        options["fields"] = options["fields"].split(",")
    return options
