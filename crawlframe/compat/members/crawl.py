"""What projects for older releases reach for in the runner, the engine and the downloader."""

from __future__ import annotations

import inspect
from typing import Any

from crawlframe._internal.components import is_built_in
from crawlframe.compat.subclasses import Computed
from crawlframe.http import Request


class OldCrawlerRunnerBase:
    @Computed
    def spiders(self: Any) -> Any:
        return self.spider_loader


class OldExecutionEngine:
    @property
    def slot(self: Any) -> Any:
        return self._slot

    @Computed
    def open_spiders(self: Any) -> list[Any]:
        return [] if self.spider is None or self.state.name == "CLOSED" else [self.spider]


class OldDownloader:
    def _get_slot_key(self: Any, request: Request, spider: Any = None) -> Any:
        return self.get_slot_key(request)


class OldHTTP11DownloadHandler:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        if is_built_in(cls.from_crawler) and list(inspect.signature(cls).parameters)[:1] == ["settings"]:
            cls.from_crawler = classmethod(lambda cls, crawler: cls(crawler.settings, crawler))
