"""Letting a retry or a redirect past the dupe filter for one hop only."""

from __future__ import annotations

from crawlframe.http import Request

REFRESH_CACHE = "_cache_refresh"  # in meta: the HTTP cache is to download it again, once
_IN_STORED_META = "_dont_filter_once"  # where version 1 of jobs and of the Redis frontier has the mark


def _is_exempt_once(request: Request) -> bool:
    return request._is_exempt_once or _IN_STORED_META in request.meta


def exempt_once(request: Request, source: Request | None = None) -> None:
    """Let a request past the dupe filter. `source` is the one that it is a copy of.

    The mark is not in `meta`, and is not copied, so a request that a spider makes from this one does not have it.
    """
    if not request.dont_filter or (source is not None and _is_exempt_once(source)):
        request.dont_filter = request._is_exempt_once = True
        request.meta.pop(_IN_STORED_META, None)


def end_exemption(request: Request, source: Request) -> None:
    """Have a request filtered again that inherited `dont_filter` from an exempt hop."""
    if _is_exempt_once(source):
        request.dont_filter = False
        request.meta.pop(_IN_STORED_META, None)


def put_back(request: Request) -> Request:
    """Return a request that was never sent, for the queue again. It goes ahead of those that it had left before."""
    again = request.replace(priority=request.priority + 1)
    exempt_once(again, request)
    return again
