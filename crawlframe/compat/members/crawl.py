"""What projects reach for in the spider, the response and the engine."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any

from crawlframe.compat.subclasses import Computed, Method, overrides, wrap_inherited
from crawlframe.components import is_built_in
from crawlframe.http import Request
from crawlframe.waiting import as_deferred


class OldSpider:
    def make_requests_from_url(self, url: str) -> Request:
        return Request(url, dont_filter=True)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if overrides(cls, "make_requests_from_url"):
            from crawlframe.spiders.base import Spider

            wrap_inherited(Spider, "start_requests", _through_make_requests_from_url)


def _through_make_requests_from_url(start_requests: Method) -> Method:
    def call(self: Any) -> Any:
        if overrides(type(self), "make_requests_from_url"):
            return map(self.make_requests_from_url, self.start_urls)
        return start_requests(self)

    return call


class OldResponse:
    """Middlewares change a response in place with these. What was worked out from the old value is forgotten."""

    def _set_url(self: Any, url: str) -> None:
        self._url, self._parsed_url, self._base_url, self._selector = url, None, None, None

    def _set_body(self: Any, body: bytes | str | None) -> None:
        self._body, self._spool = self._as_bytes(body), None
        for name in ("_text", "_selector", "_base_url", "_cached_decoded_json"):
            vars(self).pop(name, None)


class OldTextResponse:
    def body_as_unicode(self: Any) -> Any:
        return self.text


class OldCrawlerRunnerBase:
    @Computed
    def spiders(self: Any) -> Any:
        return self.spider_loader


class OldExecutionEngine:
    @property
    def slot(self: Any) -> Any:
        """What projects reach the scheduler through."""
        if self.spider is None:
            return None
        return SimpleNamespace(
            scheduler=self.scheduler,
            inprogress=self.downloader.active,
            closing=self.state.name == "CLOSING",
            nextcall=SimpleNamespace(schedule=self.wake),
        )

    _slot = slot

    @Computed
    def open_spiders(self: Any) -> list[Any]:
        return [] if self.spider is None or self.state.name == "CLOSED" else [self.spider]


class OldScheduler:
    """Monitoring extensions take the length of the queue in memory, and of that on disk if there is one."""

    mqs = Computed(lambda self: () if self._job else self.frontier)
    dqs = Computed(lambda self: self.frontier if self._job else None)


class OldScraper:
    @Computed
    def slot(self: Any) -> Any:
        """What monitoring extensions read the load from. They only count `active`."""
        return SimpleNamespace(
            active=range(self.active_responses),
            active_size=self.active_size,
            max_active_size=self.max_active_size,
            itemproc_size=self.active_items,
            queue=(),
            is_idle=self.is_idle,
            needs_backout=self.needs_backout,
        )


class OldDownloader:
    def _get_slot_key(self: Any, request: Request, spider: Any = None) -> Any:
        return self.get_slot_key(request)

    def _get_slot(self: Any, request: Request, spider: Any = None) -> tuple[str, Any]:
        key = self.get_slot_key(request)
        return key, self.slot(key)


class OldHTTP11DownloadHandler:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if is_built_in(cls.from_crawler) and list(inspect.signature(cls).parameters)[:1] == ["settings"]:
            cls.from_crawler = classmethod(lambda cls, crawler: cls(crawler.settings, crawler))


class OldItemPipelineManager:
    def process_item(self: Any, item: Any, spider: Any = None) -> Any:
        """What projects send an item through the pipelines with, from outside a callback."""
        return as_deferred(self.process_item_async(item))
