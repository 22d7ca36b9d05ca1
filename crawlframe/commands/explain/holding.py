"""The scheduler and the item processor of a crawl that stands still: they hold what they are given."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from crawlframe.commands.explain.steps import Step, label
from crawlframe.components import load_component
from crawlframe.crawler.isolated import IsolatedCrawler
from crawlframe.http import Request
from crawlframe.interfaces import IDupeFilter
from crawlframe.pipelines import ItemPipelineManager
from crawlframe.waiting import taskless


class HoldingScheduler:
    """It asks the dupe filter about each request, but hands out only the one that it is given to send."""

    def __init__(self, crawler: IsolatedCrawler) -> None:
        self.df = load_component(crawler, "DUPEFILTER_CLASS", IDupeFilter)
        self.to_send: Request | None = None
        self.refusals: dict[Request, Step] = {}
        self._crawler = crawler
        self._first: dict[bytes, Request] = {}

    @classmethod
    def from_crawler(cls, crawler: IsolatedCrawler) -> HoldingScheduler:
        return cls(crawler)

    def enqueue_request(self, request: Request) -> bool:
        if request.dont_filter:
            return True
        first = self._first.setdefault(self._crawler.request_fingerprinter.fingerprint(request), request)
        if not self.df.request_seen(request):
            return True
        why = "it counts as seen before" if first is request else f"it is a duplicate of {first!r}, which came first"
        self.refusals[request] = Step(label(self.df), stop=why)
        return False

    def next_request(self) -> Request | None:
        request, self.to_send = self.to_send, None
        return request

    def has_pending_requests(self) -> bool:
        return self.to_send is not None


class HoldingItems(ItemPipelineManager):
    """No item goes further by itself. `first_hooks` are those that would run before the pipelines."""

    def __init__(self, *middlewares: Any, crawler: Any = None) -> None:
        super().__init__(crawler=crawler)
        self.first_hooks: list[tuple[Callable[..., Any], str]] = []
        self.held: list[tuple[Any, Any]] = []

    def put_first(self, process_item: Callable[..., Any], label: str) -> None:
        self.first_hooks.insert(0, (process_item, label))

    @taskless
    async def process_item_async(self, item: Any) -> Any:
        try:
            self.held.append((item, deepcopy(item)))  # the callback may fill the same object again
        except Exception:
            self.held.append((item, item))
        return item
