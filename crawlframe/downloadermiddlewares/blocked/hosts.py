"""Backing off from a host that blocks, and coming back to full speed."""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING, Any

from crawlframe.downloadermiddlewares.backoff import log_backoff, seconds_setting
from crawlframe.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# A few forbidden or broken pages say nothing of their host. This many in a row do.
PAGES_IN_A_ROW = 5
# What each page that is served leaves of the back-off: one doubling is undone by about 14 pages.
_EASING = 0.95
# A host that limits the rate gets this share of its back-off between any two requests.
_DELAY_SHARE = 1 / 8
# It has recovered when its back-off is down to this share of the first.
_RECOVERED_SHARE = 1 / 4
# A host that serves no page after this many seconds of back-off is down or closed, and more will not help.
LONGEST_FUTILE_BACKOFF = 300
_MOST_HOSTS = 10_000


class Backoff:
    """The back-off of one host, in `seconds`. There is no I/O and no clock in here."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self.seconds = 0.0
        self.backed_off_at = -math.inf
        self._limits_rate = False
        self._has_served = True  # since the last back-off
        self._in_a_row = 0
        self._was_blocked = False  # the last answer
        self._waited = 0.0  # since the last page that it served
        self.is_given_up = False

    @property
    def delay(self) -> float:
        return self.seconds * _DELAY_SHARE if self._limits_rate and not self.is_given_up else 0.0

    def snapshot(self) -> tuple[Any, ...]:
        return self.seconds, self._limits_rate, self._waited, self.is_given_up

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        seconds, self._limits_rate, self._waited, self.is_given_up = snapshot
        self.seconds = min(seconds, self._longest)

    def blocked(self, status: int, *, is_new: bool) -> bool:
        """Return whether to back off. `is_new`: this page has not been held against the host before."""
        self._in_a_row += is_new
        # 503 is how many servers limit the rate, but also what a broken page says each time. A limit hits the next too.
        limits_rate = status == 429 or (status == 503 and self._was_blocked and (is_new or self._has_served))
        self._was_blocked = True
        if not limits_rate and self._in_a_row < PAGES_IN_A_ROW:
            return False
        self.is_given_up = status != 429 and self._waited >= LONGEST_FUTILE_BACKOFF  # 429 asks for patience
        if self.is_given_up:
            return False
        self._limits_rate |= limits_rate
        self._in_a_row, self._has_served = 0, False
        self.seconds = min(max(2 * self.seconds, self._first), self._longest)
        self._waited += self.seconds
        return True

    def served(self) -> None:
        if self.is_given_up:
            self.seconds = 0.0
        self._in_a_row, self._has_served, self._waited = 0, True, 0.0
        self._was_blocked = self.is_given_up = False
        self.seconds *= _EASING
        if self.seconds < self._first * _RECOVERED_SHARE:
            self.seconds = 0.0


class HostBackoffs:
    """Keeps a `Backoff` for each host that is in trouble, and has the downloader follow it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._bounds = [seconds_setting(crawler.settings, f"BLOCKED_{which}_REST") for which in ("FIRST", "LONGEST")]
        self._backoffs: dict[str, Backoff] = {}

    def snapshot(self) -> dict[str, tuple[Any, ...]]:
        return {key: backoff.snapshot() for key, backoff in self._backoffs.items() if backoff.seconds}

    def restore(self, snapshot: dict[str, tuple[Any, ...]]) -> None:
        if all(self._bounds) and hasattr(self._crawler.engine.downloader, "back_off"):
            for key, saved in snapshot.items():
                backoff = self._backoffs[key] = Backoff(*self._bounds)
                backoff.restore(saved)
                self._set_delay(key, backoff.delay)

    def blocked(self, request: Request, status: int, *, is_new: bool, has_named_wait: bool) -> None:
        """Record a block, and back off from its host if that is due.

        `has_named_wait`: the host has said how long to wait, so only the delay is left to choose.
        """
        engine, key = self._crawler.engine, request.meta.get("download_slot")
        if key is None or not all(self._bounds) or not hasattr(engine.downloader, "back_off"):
            return
        backoff = self._backoffs[key] = self._backoffs.pop(key) if key in self._backoffs else Backoff(*self._bounds)
        if len(self._backoffs) > _MOST_HOSTS:
            self._forget(next(iter(self._backoffs)))
        # Requests that were under way together are blocked together. That is one offence.
        if self._was_sent_before(request, backoff):
            return
        was_given_up = backoff.is_given_up
        if not backoff.blocked(status, is_new=is_new):
            if backoff.is_given_up and not was_given_up:
                message = "%s has served no page after %d s of back-off, so it gets no more back-off until it does"
                logger.warning(message, key, LONGEST_FUTILE_BACKOFF, extra={"spider": self._crawler.spider})
                self._set_delay(key, 0)
            return
        backoff.backed_off_at = engine.clock.seconds()
        self._crawler.stats.inc_value("blocked/backoff_count")
        if not has_named_wait:
            log_backoff(self._crawler, key, backoff.seconds, f", since it blocks requests (status {status})")
            engine.downloader.back_off(key, backoff.seconds)
        self._set_delay(key, backoff.delay)

    def served(self, request: Request) -> None:
        if not self._backoffs:
            return
        key = request.meta.get("download_slot", "")
        backoff = self._backoffs.get(key)
        if backoff is None or self._was_sent_before(request, backoff):
            return
        had_delay = backoff.delay > 0
        backoff.served()
        if had_delay:
            self._set_delay(key, backoff.delay)
        if not backoff.seconds:
            del self._backoffs[key]

    def _was_sent_before(self, request: Request, backoff: Backoff) -> bool:
        sent = self._crawler.engine.clock.seconds() - request.meta.get("download_latency", 0)
        return bool(sent <= backoff.backed_off_at)

    def _forget(self, key: str) -> None:
        if self._backoffs.pop(key).delay:
            self._set_delay(key, 0)

    def _set_delay(self, key: str, seconds: float) -> None:
        robots = self._crawler.get_downloader_middleware(RobotsTxtMiddleware)
        self._crawler.engine.downloader.set_least_delay(key, max(seconds, robots.delays.get(key, 0) if robots else 0))
