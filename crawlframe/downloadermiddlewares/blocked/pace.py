"""Backing off from a host that blocks, and coming back to full speed."""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING, Any

from crawlframe.downloadermiddlewares.backoff import log_rest, seconds_setting
from crawlframe.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# A few forbidden or broken pages say nothing of their host. This many in a row do.
PAGES_IN_A_ROW = 5
# What each page that is served leaves of the rest: one back-off is undone by about 14 pages.
_EASING = 0.95
# A host that limits the rate gets this share of its rest between any two requests.
_DELAY_SHARE = 1 / 8
# It has recovered when its rest is down to this share of the first.
_RECOVERED_SHARE = 1 / 4
# A host that serves no page after rests of this many seconds in all is down or closed, and more rest will not help.
LONGEST_FUTILE_REST = 300
_MOST_HOSTS = 10_000


class Pace:
    """What is known of one host. There is no I/O and no clock in here."""

    def __init__(self, first_rest: float, longest_rest: float) -> None:
        self._first_rest, self._longest_rest = first_rest, longest_rest
        self.rest = 0.0
        self.backed_off_at = -math.inf
        self._limits_rate = False
        self._has_served = True  # since the last back-off
        self._in_a_row = 0
        self._was_blocked = False  # the last answer
        self._rested = 0.0  # since the last page that it served
        self.is_given_up = False

    @property
    def delay(self) -> float:
        return self.rest * _DELAY_SHARE if self._limits_rate and not self.is_given_up else 0.0

    def snapshot(self) -> tuple[Any, ...]:
        return self.rest, self._limits_rate, self._rested, self.is_given_up

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        rest, self._limits_rate, self._rested, self.is_given_up = snapshot
        self.rest = min(rest, self._longest_rest)

    def blocked(self, status: int, *, is_new: bool) -> bool:
        """Tell whether to back off. `is_new`: this page has not been held against the host before."""
        self._in_a_row += is_new
        # 503 is how many servers limit the rate, but also what a broken page says each time. A limit hits the next too.
        limits_rate = status == 429 or (status == 503 and self._was_blocked and (is_new or self._has_served))
        self._was_blocked = True
        if not limits_rate and self._in_a_row < PAGES_IN_A_ROW:
            return False
        self.is_given_up = status != 429 and self._rested >= LONGEST_FUTILE_REST  # 429 asks for patience
        if self.is_given_up:
            return False
        self._limits_rate |= limits_rate
        self._in_a_row, self._has_served = 0, False
        self.rest = min(max(2 * self.rest, self._first_rest), self._longest_rest)
        self._rested += self.rest
        return True

    def served(self) -> None:
        if self.is_given_up:
            self.rest = 0.0
        self._in_a_row, self._has_served, self._rested = 0, True, 0.0
        self._was_blocked = self.is_given_up = False
        self.rest *= _EASING
        if self.rest < self._first_rest * _RECOVERED_SHARE:
            self.rest = 0.0


class HostPaces:
    """Keeps a `Pace` for each host that is in trouble, and has the downloader follow it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._rests = [seconds_setting(crawler.settings, f"BLOCKED_{which}_REST") for which in ("FIRST", "LONGEST")]
        self._paces: dict[str, Pace] = {}

    def snapshot(self) -> dict[str, tuple[Any, ...]]:
        return {key: pace.snapshot() for key, pace in self._paces.items() if pace.rest}

    def restore(self, snapshot: dict[str, tuple[Any, ...]]) -> None:
        if all(self._rests) and hasattr(self._crawler.engine.downloader, "rest"):
            for key, saved in snapshot.items():
                pace = self._paces[key] = Pace(*self._rests)
                pace.restore(saved)
                self._set_delay(key, pace.delay)

    def blocked(self, request: Request, status: int, *, is_new: bool, has_named_rest: bool) -> None:
        """`has_named_rest`: the host has said how long to rest, so only the delay is left to choose."""
        engine, key = self._crawler.engine, request.meta.get("download_slot")
        if key is None or not all(self._rests) or not hasattr(engine.downloader, "rest"):
            return
        pace = self._paces[key] = self._paces.pop(key) if key in self._paces else Pace(*self._rests)
        if len(self._paces) > _MOST_HOSTS:
            self._forget(next(iter(self._paces)))
        # Requests that were under way together are blocked together. That is one offence.
        if self._was_sent_before(request, pace):
            return
        was_given_up = pace.is_given_up
        if not pace.blocked(status, is_new=is_new):
            if pace.is_given_up and not was_given_up:
                message = "%s has served no page after rests of %d s in all, so it gets no more rests until it does"
                logger.warning(message, key, LONGEST_FUTILE_REST, extra={"spider": self._crawler.spider})
                self._set_delay(key, 0)
            return
        pace.backed_off_at = engine.clock.seconds()
        self._crawler.stats.inc_value("blocked/backoff_count")
        if not has_named_rest:
            log_rest(self._crawler, key, pace.rest, f", since it blocks requests (status {status})")
            engine.downloader.rest(key, pace.rest)
        self._set_delay(key, pace.delay)

    def served(self, request: Request) -> None:
        if not self._paces:
            return
        key = request.meta.get("download_slot", "")
        pace = self._paces.get(key)
        if pace is None or self._was_sent_before(request, pace):
            return
        had_delay = pace.delay > 0
        pace.served()
        if had_delay:
            self._set_delay(key, pace.delay)
        if not pace.rest:
            del self._paces[key]

    def _was_sent_before(self, request: Request, pace: Pace) -> bool:
        sent = self._crawler.engine.clock.seconds() - request.meta.get("download_latency", 0)
        return bool(sent <= pace.backed_off_at)

    def _forget(self, key: str) -> None:
        if self._paces.pop(key).delay:
            self._set_delay(key, 0)

    def _set_delay(self, key: str, seconds: float) -> None:
        robots = self._crawler.get_downloader_middleware(RobotsTxtMiddleware)
        self._crawler.engine.downloader.set_least_delay(key, max(seconds, robots.delays.get(key, 0) if robots else 0))
