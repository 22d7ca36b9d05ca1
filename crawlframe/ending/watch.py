"""Counting what fails and what is dropped, by cause. Nothing here runs for a page or an item that goes well."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe.ending.tally import ERRORS, FAILED, LEFT_OUT, UNRECEIVED_ITEMS, keep_example
from crawlframe.ending.verdict import status_asked_by
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.tracebacks import raising_module, user_place
from crawlframe.wording import one_line

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.ending.judge import Judge

MOST_CAUSES = 100
OTHER_CAUSES = "other causes"

# The page does not exist, so nothing was lost.
_ABSENT = (404, 410)
# These middlewares count what they drop.
_OWN_COUNTERS = {
    "crawlframe.downloadermiddlewares.offsite": "offsite/filtered",
    "crawlframe.downloadermiddlewares.robotstxt": "robotstxt/forbidden",
}
# An exception outside any signal, or in a receiver of one of these, cuts short a step that the whole crawl depends on:
# it opens or closes an output, or finds more work. With the other signals, it concerns one request or item.
_OF_THE_WHOLE_CRAWL = (
    *(None, signals.engine_started, signals.spider_opened, signals.spider_idle, signals.spider_closed),
    *(signals.feed_slot_closed, signals.feed_exporter_closed, signals.engine_stopped),
    signals.item_settled,  # its request is done, so no run would bring the item again
)


class Watch:
    """Counts a crawl's failures and drops in its stats, and tells the judge of those that may end the crawl."""

    def __init__(self, crawler: Crawler, judge: Judge) -> None:
        self._stats = crawler.stats
        self._judge = judge
        self._counters: set[str] = set()  # those with an example
        self._is_full = False
        crawler.signals.connect(self._request_failed, signals.request_failed)
        crawler.signals.connect(self._request_ignored, signals.request_ignored)
        crawler.signals.connect(self._spider_error, signals.spider_error)
        crawler.signals.connect(self._item_dropped, signals.item_dropped)
        crawler.signals.connect(self._item_error, signals.item_error)
        crawler.signals.connect(self._error_caught, signals.error_caught)

    def _request_failed(self, request: Request, error: BaseException, signal: Any) -> None:
        if self._is_echo(error, signal):
            return
        response = getattr(error, "response", None) if isinstance(error, IgnoreRequest) else None
        if not isinstance(response, Response):
            self._fail("download", error, request.url)
        elif 200 <= response.status < 300:  # such as a block page
            self._fail("response", error, request.url)
        else:
            self._count_status(response.status, request.url)

    def _count_status(self, status: int, url: str) -> None:
        if status in _ABSENT:
            self._count(f"{LEFT_OUT}status/", str(status), lambda: url)
        else:
            self._count_error("status", str(status), lambda: url)

    def count_stale_page(self, request: Request, error: Exception | int) -> None:
        """Count the exception or the status in whose place the HTTP cache has answered."""
        if isinstance(error, int):
            self._count_status(error, request.url)
        else:
            self._fail("download", error, request.url)

    def _spider_error(self, failure: Failure, response: Any, signal: Any) -> None:
        assert failure.value is not None
        if not self._is_echo(failure.value, signal):
            self._fail("start" if response is None else "callback", failure.value, _url_of(response))

    def _is_echo(self, error: BaseException, signal: Any) -> bool:
        """One error is announced by `spider_error` and by `request_failed`, in either order."""
        is_echo = vars(error).pop("_announced_by", signal) is not signal
        if not is_echo:
            vars(error)["_announced_by"] = signal
        return is_echo

    def _item_error(self, failure: Failure, response: Any) -> None:
        assert failure.value is not None
        self._fail("pipeline", failure.value, _url_of(response))

    def _error_caught(self, error: BaseException, doing: str, during: Any = None) -> None:
        if not isinstance(error, SystemExit):
            if during in _OF_THE_WHOLE_CRAWL:
                self._judge.fail(f"{type(error).__name__} while {doing}")
            elif during is signals.item_scraped:
                self._stats.inc_value(UNRECEIVED_ITEMS)
        self._fail("other", error, f"while {doing}")

    def _request_ignored(self, request: Request, error: IgnoreRequest) -> None:
        module = raising_module(error)
        counter = next((counter for owner, counter in _OWN_COUNTERS.items() if module.startswith(owner)), None)
        if counter is None:
            self._count(f"{LEFT_OUT}ignored/", _drop_cause(error), lambda: _example(request.url, error))
        elif counter not in self._counters:
            self._counters.add(counter)
            keep_example(self._stats, counter, request.url)

    def _item_dropped(self, exception: Exception, response: Any) -> None:
        self._count(f"{LEFT_OUT}item/", _drop_cause(exception), lambda: _example(_url_of(response), exception))

    def _fail(self, kind: str, error: BaseException, where: str) -> None:
        if isinstance(error, getattr(sys.modules.get("bdb"), "BdbQuit", ())):  # `q` at a breakpoint
            self._judge.quit()
            return
        if isinstance(error, SystemExit):
            self._judge.exit(status := status_asked_by(error))
            if not status:
                return
        cause = " at ".join(filter(None, (type(error).__name__, user_place(error))))
        self._count_error(kind, cause, lambda: _example(where, error))

    def _count_error(self, kind: str, cause: str, example: Callable[[], str]) -> None:
        self._count(f"{FAILED}{kind}/", cause, example)
        self._stats.inc_value(ERRORS)
        self._judge.count_errors()

    def _count(self, prefix: str, cause: str, example: Callable[[], str]) -> None:
        counter = prefix + cause
        if counter not in self._counters and not self._has_room_for(counter):
            counter = prefix + OTHER_CAUSES
        if counter not in self._counters:
            self._counters.add(counter)
            keep_example(self._stats, counter, example())
        self._stats.inc_value(counter)

    def _has_room_for(self, counter: str) -> bool:
        """The stats are asked, since they also have the causes of a job's earlier runs."""
        stats = self._stats.get_stats()
        self._is_full = self._is_full or sum(str(key).startswith((FAILED, LEFT_OUT)) for key in stats) >= MOST_CAUSES
        return counter in stats or not self._is_full


def _drop_cause(error: BaseException) -> str:
    """Messages often name the very item, so drops are told apart by where they are raised."""
    name, place = type(error).__name__, user_place(error)
    return f"{name} at {place}" if place else f"{name} in {raising_module(error).removeprefix('crawlframe.')}"


def _url_of(source: Any) -> str:
    """The source of an output is a response, a failure with its request, or for `start()` nothing."""
    return str(getattr(getattr(source, "request", None) if isinstance(source, Failure) else source, "url", ""))


def _example(where: str, error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{one_line(where, 150)} ({message})" if where and message else where or message
