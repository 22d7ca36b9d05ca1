"""Collecting the facts of a summary: counting failures and drops by cause, and reading the counts back.

All counts are stats, so they travel to the parent of `--workers`, a job's next run and Redis with the others.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.statkeys import (
    CATALOGUE,
    ERRORS,
    EXAMPLE,
    FAILED,
    LEFT_OUT,
    REQUESTS_OVER_RESPONSES,
    SHAPE,
    UNRECEIVED_ITEMS,
    all_stats,
    keep_example,
    whole,
)
from crawlframe._internal.tracebacks import raising_module, user_place
from crawlframe._internal.wording import one_line
from crawlframe.exceptions import IgnoreRequest, LeftOut
from crawlframe.extensions.feedexport import FeedExporter
from crawlframe.http import Request, Response
from crawlframe.summary.record import Case, Output, Shape
from crawlframe.summary.thresholds import Facts, Stage, status_asked_by

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.summary.verdict import Verdict

MOST_CAUSES = 100
MOST_SHAPES = 10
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


class FailureCounter:
    """Counts a crawl's failures and drops in its stats, and reports to the verdict those that may end it.

    Nothing here runs for a page or an item that goes well.
    """

    def __init__(self, crawler: Crawler, verdict: Verdict) -> None:
        self._stats = crawler.stats
        self._verdict = verdict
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
        """Return whether the error is counted already: `spider_error` and `request_failed` both announce it."""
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
                self._verdict.fail(f"{type(error).__name__} while {doing}")
            elif during is signals.item_scraped:
                self._stats.inc_value(UNRECEIVED_ITEMS)
        self._fail("other", error, f"while {doing}")

    def _request_ignored(self, request: Request, error: IgnoreRequest) -> None:
        if isinstance(error, LeftOut):
            self._count(f"{LEFT_OUT}{error.kind}/", error.cause, lambda: request.url)
            return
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
            self._verdict.quit()
            return
        if isinstance(error, SystemExit):
            self._verdict.exit(status := status_asked_by(error))
            if not status:
                return
        cause = " at ".join(filter(None, (type(error).__name__, user_place(error))))
        self._count_error(kind, cause, lambda: _example(where, error))

    def _count_error(self, kind: str, cause: str, example: Callable[[], str]) -> None:
        self._count(f"{FAILED}{kind}/", cause, example)
        self._stats.inc_value(ERRORS)
        self._verdict.count_errors()

    def _count(self, prefix: str, cause: str, example: Callable[[], str]) -> None:
        counter = prefix + cause
        if counter not in self._counters and not self._has_room_for(counter):
            counter = prefix + OTHER_CAUSES
        if counter not in self._counters:
            self._counters.add(counter)
            keep_example(self._stats, counter, example())
        self._stats.inc_value(counter)

    def _has_room_for(self, counter: str) -> bool:
        """Return whether a cause gets its own counter. Those of a job's earlier runs count towards the limit."""
        stats = all_stats(self._stats)
        self._is_full = self._is_full or sum(str(key).startswith((FAILED, LEFT_OUT)) for key in stats) >= MOST_CAUSES
        return counter in stats or not self._is_full


def _drop_cause(error: BaseException) -> str:
    """Return the class and place of a drop. Its message often names the item, so it would not group them."""
    name, place = type(error).__name__, user_place(error)
    return f"{name} at {place}" if place else f"{name} in {raising_module(error).removeprefix('crawlframe.')}"


def _url_of(source: Any) -> str:
    """Return the URL of a response or of a failure's request, or "" for an output of `start()`."""
    return str(getattr(getattr(source, "request", None) if isinstance(source, Failure) else source, "url", ""))


def _example(where: str, error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{one_line(where, 150)} ({message})" if where and message else where or message


class Counts:
    """The stats of the whole crawl. A collector of any class will do, also one that gives numbers back as text."""

    def __init__(self, crawler: Crawler, shared: dict[Any, Any] | None = None) -> None:
        self._crawler = crawler
        self.stats: dict[Any, Any] = dict(all_stats(crawler.stats))
        if shared is None:
            shared = (crawler.job and crawler.job.crawl_stats) or {}
            if whole(shared.get("item_scraped_count")) < self["item_scraped_count"]:  # a new round has emptied them
                return
        self.stats |= shared

    def __getitem__(self, name: str) -> int:
        return whole(self.stats.get(name))

    @property
    def pages(self) -> int:
        return max(self["response_received_count"] - self["robotstxt/response_count"], 0)

    @property
    def items(self) -> int:
        return max(self["item_scraped_count"] - self["item_none_count"], 0)

    def example(self, counter: str) -> str | None:
        example = self.stats.get(EXAMPLE + counter)
        return one_line(str(example)) if example else None

    def failures(self) -> list[Case]:
        return self._cases(FAILED, {stat.key: stat.failure for stat in CATALOGUE if stat.failure})

    def left_out(self) -> list[Case]:
        return self._cases(LEFT_OUT, {stat.key: stat.drop for stat in CATALOGUE if stat.drop})

    def shapes(self) -> list[Shape]:
        """Return the shapes of URL that took most requests, the greatest first."""
        counters = sorted(key for key in self.stats if isinstance(key, str) and key.startswith(SHAPE))
        counters.sort(key=lambda counter: -self[counter])
        return [Shape(one_line(counter.removeprefix(SHAPE)), self[counter]) for counter in counters[:MOST_SHAPES]]

    def _cases(self, prefix: str, counters: dict[str, str]) -> list[Case]:
        """Return the cases of one family, the most frequent first."""
        cases = [Case(kind, None, self[counter], self.example(counter)) for counter, kind in counters.items()]
        for counter in self.stats:
            if isinstance(counter, str) and counter.startswith(prefix):
                kind, _, cause = counter.removeprefix(prefix).partition("/")
                cases.append(Case(kind, one_line(cause), self[counter], self.example(counter)))
        return sorted((case for case in cases if case.times), key=lambda case: -case.times)

    def facts(self, emptied: Sequence[str]) -> Facts:
        failed = Counter[str]()
        for case in self.failures():
            failed[case.kind] += case.times
        absent = sum(case.times for case in self.left_out() if case.kind == "status")
        failed_requests = sum(failed[kind] for kind in ("download", "status", "response", "callback", "worker"))
        requests = max(self["response_received_count"] + self[REQUESTS_OVER_RESPONSES] + failed["worker"], 0)
        items = self["item_scraped_count"] + self["item_dropped_count"] + failed["pipeline"]
        exporter = self._crawler.get_extension(FeedExporter)
        return Facts(
            Stage("request", min(failed_requests, requests), requests, absent),
            Stage("item", min(failed["pipeline"] + self[UNRECEIVED_ITEMS], items), items),
            Stage("file", failed["file"], failed["file"] + self["file_count"]),
            has_feed=bool(exporter and exporter.feeds),
            emptied=emptied,
        )

    def outputs(self) -> Iterator[Output]:
        crawler = self._crawler
        exporter = crawler.get_extension(FeedExporter)
        for report in exporter.reports if exporter else ():
            kept_at = report.kept_at and one_line(report.kept_at)
            yield Output("feed", one_line(report.uri), report.items, report.state, kept_at)
        for stat in CATALOGUE:
            if stat.output and self[stat.key]:
                kind, *settings = stat.output
                places = dict.fromkeys(str(place) for name in settings if (place := crawler.settings[name]))
                yield Output(kind, one_line(" and ".join(places) or "the pipeline's store"), self[stat.key])
