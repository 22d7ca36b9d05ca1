"""The downloader middleware of a history: it archives each response, and asks only for what has changed."""

from __future__ import annotations

import logging
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import NotConfigured
from crawlframe.history.archive import Damaged
from crawlframe.history.capture import Capture, Capturer, variant_of
from crawlframe.history.database import HistoryError
from crawlframe.history.keeper import Keeper
from crawlframe.history.pages import Page
from crawlframe.history.steps import step_of
from crawlframe.history.warc import Message, Record, labelled
from crawlframe.http import Headers, Request, Response

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_OWN_CONDITIONS = (b"If-Match", b"If-Modified-Since", b"If-None-Match", b"If-Range", b"If-Unmodified-Since", b"Range")
# These describe the stored body or one connection, so a 304 does not replace them (RFC 9111 3.2).
_NEVER_UPDATED = {b"Connection", b"Content-Encoding", b"Content-Length", b"Content-Type", b"Transfer-Encoding"}
# A response that differs from the stored one only in these is the same.
_PASSING = {b"Age", b"Connection", b"Date", b"Expires", b"Keep-Alive", b"Set-Cookie"}


class _Stored(NamedTuple):
    page: Page
    record: Record
    condition: bytes | None = None  # the header that was added to ask whether it still holds


class _NewPage(NamedTuple):
    fingerprint: bytes
    status: int
    asked: dict[str, Any]
    traits: dict[str, Any]
    record: int | Message  # the id of one that the archive has, or a new one


class ArchiveMiddleware:
    """It stands next to the HTTP cache, so it sees each redirect and retry. After a 304 it gives the stored page."""

    def __init__(self, crawler: Crawler, keeper: Keeper) -> None:
        self._crawler = crawler
        self._keeper = keeper
        self._capturer = Capturer(crawler)
        self._has_cache = crawler.settings.getbool("HTTPCACHE_ENABLED")  # that would keep the 304
        self._asked: WeakKeyDictionary[Request, _Stored] = WeakKeyDictionary()
        self._has_warned = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> ArchiveMiddleware:
        if (keeper := crawler.get_extension(Keeper)) is None:
            raise NotConfigured
        with blame(""):
            keeper.begin()
        return cls(crawler, keeper)

    def process_request(self, request: Request) -> None:
        step_of(request, self._crawler)
        try:
            stored = self._stored(request)
        except HistoryError as error:
            self._keeper.give_up(error)
            return
        if stored is None:
            return
        if self._may_ask_about(request, stored) and (condition := _condition(stored.record.headers)):
            request.headers[condition[0]] = condition[1]
            stored = stored._replace(condition=condition[0])
        self._asked[request] = stored

    def _may_ask_about(self, request: Request, stored: _Stored) -> bool:
        if self._has_cache or request.method != "GET" or request.meta.get("dont_cache"):
            return False
        if self._crawler.has_sessions and self._crawler.sessions.has_hash_routes(request.sid):
            return False  # it may render the page, and the stored one is not rendered
        if any(name in request.headers for name in _OWN_CONDITIONS):
            return False
        return stored.page.traits.get("variant") == variant_of(request, stored.record.headers)

    def _stored(self, request: Request) -> _Stored | None:
        """Return the last page of a request, if that can be read."""
        page = self._keeper.history.latest_page(self._crawler.request_fingerprinter.fingerprint(request))
        try:
            return None if page is None else _Stored(page, page.read())
        except Damaged as error:
            self._crawler.stats.inc_value("history/damaged")
            if not self._has_warned:
                self._has_warned = True
                message = "%s. Such pages are downloaded again, and counted in history/damaged"
                logger.warning(message, error, extra={"spider": self._crawler.spider})
            return None

    def _end_asking(self, request: Request) -> _Stored | None:
        stored = self._asked.pop(request, None)
        if stored and stored.condition:  # a redirect or a retry would inherit it
            request.headers.pop(stored.condition, None)
        return stored

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._end_asking(request)

    def process_response(self, request: Request, response: Response) -> Response:
        stored, keeper = self._end_asking(request), self._keeper
        is_confirmed = bool(stored and stored.condition and response.status == 304)
        if stored and is_confirmed:
            self._crawler.stats.inc_value("history/not_modified")
            response = _confirmed(stored, response, request)
        try:
            page = self._page(request, response, stored, is_confirmed) if request.url.startswith("http") else None
        except (HistoryError, OSError) as error:
            keeper.give_up(error)
        else:
            size = page.record.size if isinstance(page, _NewPage) and isinstance(page.record, Message) else 0
            keeper.write_soon(partial(self._write, page, step_of(request, self._crawler)), size)
        return response

    def _page(self, request: Request, response: Response, stored: _Stored | None, is_confirmed: bool) -> int | _NewPage:
        """Return the id of the page if the history has it, or else all that is to be stored."""
        asked = self._capturer.request(request)
        record: int | Message
        if stored and is_confirmed:
            traits, record = stored.page.traits, stored.page.record
        else:
            capture = self._capturer.response(request, response, asked)
            traits = capture.traits
            record = stored.page.record if stored and _is_same(capture, stored.record) else capture.message
        if stored and (record, traits, asked) == (stored.page.record, stored.page.traits, stored.page.stored_request):
            return stored.page.id
        return _NewPage(
            self._crawler.request_fingerprinter.fingerprint(request), response.status, asked, traits, record
        )

    def _write(self, page: int | _NewPage | None, step: tuple[int, int | None]) -> None:
        run = self._keeper.run
        if isinstance(page, _NewPage):
            record = page.record
            if isinstance(record, Message):
                record = self._keeper.history.archive.add(run.number, record, page.asked)
            page = run.add_page(page.fingerprint, page.status, page.asked, page.traits, record)
        if page is not None:
            run.visit(page)
        run.note_step(*step)


def _condition(headers: Headers) -> tuple[bytes, bytes] | None:
    """Return the header that asks whether a response with these headers still holds, if one can be trusted."""
    if re.search(rb"(?i)\bno-store\b", b",".join(headers.getlist(b"Cache-Control"))) or headers.get(b"Vary") == b"*":
        return None
    if tag := headers.get(b"ETag"):
        return b"If-None-Match", tag
    # A date says nothing of a second change within its second (RFC 9110 8.8.2.2).
    modified, sent = headers.get(b"Last-Modified"), headers.get(b"Date")
    with suppress(TypeError, ValueError):
        if modified and sent and parsedate_to_datetime(modified.decode()) < parsedate_to_datetime(sent.decode()):
            return b"If-Modified-Since", modified
    return None


def _confirmed(stored: _Stored, confirmation: Response, request: Request) -> Response:
    response = stored.page.response(request, stored.record)
    response.headers.update({name: each for name, each in confirmation.headers.items() if name not in _NEVER_UPDATED})
    response.certificate, response.ip_address = confirmation.certificate, confirmation.ip_address
    return response


def _is_same(capture: Capture, record: Record) -> bool:
    now = capture.message
    if (labelled(now.digest), now.status) != (record.fields["WARC-Payload-Digest"], record.status):
        return False
    return _lasting(now.headers) == _lasting(record.headers)


def _lasting(headers: dict[bytes, Any]) -> dict[bytes, Any]:
    return {name: values for name, values in headers.items() if name not in _PASSING}
