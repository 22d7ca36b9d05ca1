"""Letting a retry or a redirect past the dupe filter for one hop only."""

from __future__ import annotations

from crawlframe.http import Request

_EXEMPT_ONCE = "_dont_filter_once"


def exempt_once(request: Request) -> None:
    if not request.dont_filter:
        request.dont_filter = True
        request.meta[_EXEMPT_ONCE] = True


def end_exemption(request: Request) -> None:
    """Have a request filtered again that inherited `dont_filter` from an exempt hop."""
    if request.meta.pop(_EXEMPT_ONCE, False):
        request.dont_filter = False


def put_back(request: Request) -> Request:
    """Give a request that was never sent, for the queue again. It goes ahead of those that it had left before."""
    again = request.replace(priority=request.priority + 1)
    exempt_once(again)
    return again
