"""Carrying a change from one page to the next.

When a callback now gives another callback, meta or cb_kwargs to a request, the recorded page of that request is
replayed with those. So a renamed method or a new argument needs no new recording, and neither does a lambda.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from crawlframe.http import Request
from crawlframe.replay.pages import Page, stored_request
from crawlframe.replay.values import Values

Stored = dict[str, Any]

_RENEWED = ("callback", "errback", "meta", "cb_kwargs")


class _Offer(NamedTuple):
    recorded: Stored
    now: Stored
    request: Request
    is_accepted: bool


def address_of(request: Stored) -> tuple[str, str, str]:
    return request.get("method", "GET"), request["url"], request.get("body", "")


class Successors:
    def __init__(self, pages: list[Page]) -> None:
        self._offers: dict[str, list[_Offer]] = {_first_url(page.request): [] for page in pages}

    def offer(self, recorded: Stored, now: Stored, request: Request, is_accepted: bool) -> None:
        """Note that a callback now yields `request` where the recording has, or had, `recorded`."""
        if recorded["url"] in self._offers:
            self._offers[recorded["url"]].append(_Offer(recorded, now, request, is_accepted))

    def take(self, page_request: Stored, values: Values) -> tuple[Request, bool] | None:
        """Return a page's request with what its parent puts in it now, and whether the parent's page was rewritten."""
        offers = self._offers[_first_url(page_request)]
        offer = next((each for each in offers if _led_to(each.recorded, page_request)), None)
        if offer is None:
            return None
        offers.remove(offer)
        if stored_request(offer.request, values) != offer.now:  # it shares an object that has been changed since
            return None
        from_parent = offer.recorded.get("meta", {})
        added = {key: value for key, value in page_request.get("meta", {}).items() if key not in from_parent}
        request = values.restore_request({name: each for name, each in page_request.items() if name not in _RENEWED})
        request.callback, request.errback = offer.request.callback, offer.request.errback
        request.meta.update(values.restore(added) | offer.request.meta)
        request.cb_kwargs.update(offer.request.cb_kwargs)
        return request, offer.is_accepted


def _first_url(request: Stored) -> str:
    """Return the URL that was asked for, before any redirect."""
    chain = request.get("meta", {}).get("redirect_urls")
    return str(chain[0] if isinstance(chain, list) and chain else request["url"])


def _led_to(given: Stored, received: Stored) -> bool:
    """Return whether a recorded output is the request of a recorded page, to which middlewares have added."""
    same = ["callback", "cb_kwargs", *(("method", "body") if given["url"] == received["url"] else ())]
    meta = received.get("meta", {})
    is_same = all(given.get(name) == received.get(name) for name in same)
    return is_same and all(meta.get(key) == value for key, value in given.get("meta", {}).items())
