"""The engine of a worker: its master decides when `start()` is read and when the crawl is over."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.core.engine import ExecutionEngine
from crawlframe.exceptions import CloseSpider, DontCloseSpider
from crawlframe.http import Request, Response
from crawlframe.signalmanager import first_raised
from crawlframe.workers.messages import Vote
from crawlframe.workers.slot import RemoteSlot

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.workers.remote import RemoteJob


class WorkerEngine(ExecutionEngine):
    job: RemoteJob

    def __init__(self, crawler: Crawler, *args: Any, **kwargs: Any) -> None:
        super().__init__(crawler, *args, **kwargs)
        if not hasattr(self.downloader, "slot_class"):
            raise ValueError("A crawl in several processes needs a DOWNLOADER that is derived from crawlframe's")
        self.downloader.slot_class = partial(RemoteSlot, self.job)
        self._start.finished = True

    def _read_start(self) -> None:
        return None

    def _send_requests(self) -> None:
        super()._send_requests()
        self.job.review()

    async def _download(self, request: Request) -> Request | Response:
        task = self.job.desk.task_of(request)
        try:
            return await super()._download(request)
        finally:
            if task is not None:
                self.job.downloaded(task)

    def _spider_idle(self, reason: str | None = None) -> None:
        """That this process is idle says nothing about the crawl."""

    def vote(self) -> Vote:
        """The whole crawl seems idle: send `spider_idle`. Requests that it adds go to the master as outcomes."""
        if not self.running or not self._is_free():
            return Vote(is_busy=True)
        expected = (DontCloseSpider, CloseSpider)
        results = self.signals.send_catch_log(signals.spider_idle, spider=self.spider, dont_log=expected)
        close = first_raised(results, CloseSpider)
        return Vote(not self._is_free(), bool(first_raised(results, DontCloseSpider)), close and close.reason)

    def _is_free(self) -> bool:
        return self.spider_is_idle() and not self.job.desk.open_units and not self.job.has_unsent_outcomes

    async def _close(self, reason: str) -> None:
        self.job.closing(reason)
        await super()._close(reason)
