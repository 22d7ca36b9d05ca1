"""The Retry-After header (RFC 9110 10.2.3)."""

from __future__ import annotations

import logging
import re
from datetime import timezone
from typing import TYPE_CHECKING

from crawlframe.downloadermiddlewares.backoff import seconds_setting
from crawlframe.http import Headers, Request, Response

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_SECONDS = re.compile(rb"\d+(\.\d+)?")


def asked_wait(headers: Headers, now: float) -> float:
    """Give the seconds that a response asks for, or 0. A date counts from the site's own clock, if it tells that."""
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
    """Rest the host for as long as its response asks, within the limit. Give those seconds."""
    if b"Retry-After" not in response.headers or "cached" in response.flags:
        return 0.0
    longest = seconds_setting(crawler.settings, "RETRY_AFTER_LONGEST_WAIT")
    if not longest:
        return 0.0
    downloader = crawler.engine.downloader
    asked = asked_wait(response.headers, crawler.engine.clock.seconds())
    seconds = min(asked, longest)
    if seconds and hasattr(downloader, "rest"):
        key = downloader.get_slot_key(request)
        if not downloader.rest_left(key):
            cut = f", not the {asked:g} s that it asks: see RETRY_AFTER_LONGEST_WAIT" if asked > seconds else ""
            logger.info("Resting %s for %g s (Retry-After)%s", key, seconds, cut, extra={"spider": crawler.spider})
        downloader.rest(key, seconds)
    return seconds
