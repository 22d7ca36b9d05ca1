"""Methods and attributes that Scrapy's classes once had. `compat.patches` copies them onto ours."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any

from crawlframe.components import is_built_in
from crawlframe.http import Request
from crawlframe.settings import default_settings
from crawlframe.utils.misc import load_object
from crawlframe.waiting import as_deferred


class OldSpider:
    def make_requests_from_url(self, url: str) -> Request:
        return Request(url, dont_filter=True)


class OldTextResponse:
    def body_as_unicode(self: Any) -> Any:
        return self.text


class OldExecutionEngine:
    @property
    def slot(self: Any) -> Any:
        """What projects reach the scheduler through."""
        if self.spider is None:
            return None
        return SimpleNamespace(scheduler=self.scheduler, inprogress=self.downloader.active)

    _slot = slot


class OldDownloader:
    def _get_slot_key(self: Any, request: Request, spider: Any = None) -> Any:
        return self.get_slot_key(request)


class OldHTTP11DownloadHandler:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if is_built_in(cls.from_crawler) and list(inspect.signature(cls).parameters)[:1] == ["settings"]:
            cls.from_crawler = classmethod(lambda cls, crawler: cls(crawler.settings, crawler))


class OldItemPipelineManager:
    def process_item(self: Any, item: Any, spider: Any = None) -> Any:
        """What projects send an item through the pipelines with, from outside a callback."""
        return as_deferred(self.process_item_async(item))


class _RetryExceptions:
    """Those of the settings on a middleware, and the default ones on its class."""

    def __get__(self, middleware: Any, cls: Any = None) -> Any:
        return vars(middleware or cls).get("exceptions_to_retry") or tuple(
            map(load_object, default_settings.RETRY_EXCEPTIONS)
        )


class OldRetryMiddleware:
    EXCEPTIONS_TO_RETRY = _RetryExceptions()

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if "EXCEPTIONS_TO_RETRY" in vars(cls):  # it takes the place of the setting
            cls.exceptions_to_retry = property(lambda self: tuple(self.EXCEPTIONS_TO_RETRY), lambda self, value: None)


class OldBaseItemExporter:
    def _get_serialized_fields(self: Any, item: Any, default_value: Any = None, include_empty: Any = None) -> Any:
        from crawlframe.exporters.base import BaseItemExporter

        return BaseItemExporter.get_serialized_fields(self, item, default_value, include_empty)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if "_get_serialized_fields" in vars(cls) and "get_serialized_fields" not in vars(cls):
            cls.get_serialized_fields = cls._get_serialized_fields
