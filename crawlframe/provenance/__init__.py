"""Where a request comes from: the spider itself, or a page. That decides where it may go, and with which credentials.

The engine says which request it is working on. Whatever is asked for meanwhile, by a callback, an errback, a
middleware or a pipeline, comes from that request's page, however its URL was put together.
"""

from __future__ import annotations

import logging
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.waiting import taskless, with_value
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.provenance.sites import OwnSites, site_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_T = TypeVar("_T")

REFUSED = "localurls/request_ignored_count"  # a stat
NAMED_BY_PAGE = "_named_by_page"  # in meta: `start()` has its URL from a page, so its site is not the spider's own
_LOGINS = (("http_user", "http_pass"), ("ftp_user", "ftp_password"))  # in meta


class Provenance:
    """`crawler.provenance`. `sites` are those that the spider's credentials were given for."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._local_schemes = [scheme.lower() for scheme in crawler.settings.getlist("LOCAL_URL_SCHEMES")]
        # Holds the request being worked on. Timers and tasks inherit the list, so it is emptied when the work ends.
        self._at_hand: ContextVar[list[Request] | None] = ContextVar("request_at_hand", default=None)
        self.sites = OwnSites(crawler)

    @property
    def request_at_hand(self) -> Request | None:
        """The request that the running code works on, if any."""
        return next(iter(self._at_hand.get() or ()), None)

    def begin_work(self, request: Request) -> list[Request]:
        """Say that what the running coroutine asks for comes from this request. Empty the result when its work ends."""
        at_hand = [request]
        self._at_hand.set(at_hand)
        return at_hand

    @taskless
    async def work_on(self, request: Request, work: Coroutine[Any, Any, _T]) -> _T:
        """Await a coroutine that needs no task. The requests that it makes come from this one."""
        at_hand = [request]
        try:
            return await with_value(self._at_hand, at_hand, work)
        finally:
            at_hand.clear()

    def leave_work(self) -> None:
        """Say that what follows in this call from the event loop is no part of the work that happened to ask for it."""
        self._at_hand.set(None)

    def admit(self, request: Request) -> None:
        """Take note of a request that has just been made. Raise IgnoreRequest if its page may not lead there."""
        at_hand = self._at_hand.get()
        if not at_hand or _is_spiders_text(page := at_hand[0]):
            self.note_own(request)
            return
        if "http_user" in page.meta or "http_pass" in page.meta or "ftp_password" in page.meta:
            self._drop_copied_logins(request, page)
        if not request.url.startswith("http"):
            self._check_scheme(request, page)

    def note_own(self, request: Request) -> None:
        """Count the site of a request that the spider has made outside any page among its own."""
        if NAMED_BY_PAGE not in request.meta:
            self.sites.add(request.url)

    def _drop_copied_logins(self, request: Request, page: Request) -> None:
        """A login in a page's meta was given for that page's site, but a link may get a copy of the meta."""
        if site_of(request.url) == site_of(page.url) or self.sites.has(request.url):
            return
        for keys in _LOGINS:
            login = [page.meta.get(key) for key in keys]
            has_own_scope = keys[0] == "http_user" and "http_auth_domain" in request.meta
            if any(login) and not has_own_scope and login == [request.meta.get(key) for key in keys]:
                self.sites.note_withheld(request, f"The {keys[0]} in the meta of an earlier request")
                for key in keys:
                    request.meta.pop(key, None)

    def _check_scheme(self, request: Request, page: Request) -> None:
        scheme, pages_scheme = origin_of(request.url).scheme, origin_of(page.url).scheme
        if scheme == "data" and request.url != page.url:
            request.meta.pop("is_start_request", None)  # it may be a copy of the page's meta
        if scheme not in self._local_schemes or pages_scheme in ("file", scheme) or request.meta.get("allow_local_url"):
            return
        self._crawler.stats.inc_value(REFUSED)
        keep_example(self._crawler.stats, REFUSED, request.url)
        refusal = (
            f"the page {page.url[:200]} cannot send the crawl to {scheme}: URLs (LOCAL_URL_SCHEMES). "
            "If the URL is the spider's own, give its request meta={'allow_local_url': True}"
        )
        logger.warning("Ignoring %s: %s", request, refusal, extra={"spider": self._crawler.spider})
        raise IgnoreRequest(refusal)


def _is_spiders_text(page: Request) -> bool:
    """Return whether the page is a `data:` start request, which spiders use only to get into a callback."""
    return page.url.startswith("data:") and bool(page.meta.get("is_start_request"))
