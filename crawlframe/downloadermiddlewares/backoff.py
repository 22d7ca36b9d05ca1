"""How long to wait before trying again: by doubling, or as a Retry-After header asks (RFC 9110 10.2.3)."""

from __future__ import annotations

import logging
import math
import random
import re
from datetime import timezone
from typing import TYPE_CHECKING

from crawlframe.http import Headers, Request, Response
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

WARNED_BACKOFF_SECONDS = 8
_MOST_DOUBLINGS = 64
_SECONDS = re.compile(rb"\d+(\.\d+)?")


def seconds_setting(settings: BaseSettings, name: str) -> float:
    seconds = settings.getfloat(name)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {settings[name]!r}")
    return seconds


def doubled(first: float, times: int, longest: float) -> float:
    """Return the wait after that many failures in a row."""
    return min(first * 2.0 ** min(times - 1, _MOST_DOUBLINGS), longest)


def retry_wait(settings: BaseSettings, failures: int) -> float:
    """Up to a quarter is taken off at random, so that requests which failed together do not come back together."""
    first, longest = seconds_setting(settings, "RETRY_FIRST_WAIT"), seconds_setting(settings, "RETRY_LONGEST_WAIT")
    return doubled(first, failures, longest) * random.uniform(0.75, 1)


def asked_wait(headers: Headers, now: float) -> float:
    """Return the seconds that a response asks for, or 0. A date counts from the site's own clock, if it tells that."""
    value = (headers.get(b"Retry-After") or b"").strip()
    if _SECONDS.fullmatch(value):
        return float(value)
    until = _unix_time(value)
    return 0.0 if until is None else max(until - (_unix_time(headers.get(b"Date") or b"") or now), 0.0)


def _unix_time(date: bytes) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(date.decode("latin-1"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError, IndexError, TypeError):
        return None


def honour_retry_after(crawler: Crawler, request: Request, response: Response) -> float:
    """Back off from the host for as long as its response asks, within the limit. Return those seconds."""
    if b"Retry-After" not in response.headers or "cached" in response.flags:
        return 0.0
    longest = seconds_setting(crawler.settings, "RETRY_AFTER_LONGEST_WAIT")
    if not longest:
        return 0.0
    downloader = crawler.engine.downloader
    asked = asked_wait(response.headers, crawler.engine.clock.seconds())
    seconds = min(asked, longest)
    if seconds and hasattr(downloader, "back_off"):
        key = downloader.get_slot_key(request)
        if not downloader.backoff_left(key):
            cut = f", not the {asked:g} s that it asks: see RETRY_AFTER_LONGEST_WAIT" if asked > seconds else ""
            log_backoff(crawler, key, seconds, f" (Retry-After){cut}")
        downloader.back_off(key, seconds)
    return seconds


def log_backoff(crawler: Crawler, key: str, seconds: float, why: str) -> None:
    """Log that a host gets no requests for a time. A long back-off is a warning, or the crawl would seem to hang."""
    level = logging.WARNING if seconds >= WARNED_BACKOFF_SECONDS else logging.INFO
    logger.log(level, "Backing off from %s for %.3g s%s", key, seconds, why, extra={"spider": crawler.spider})
