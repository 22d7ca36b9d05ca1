"""What the HTTP cache records, and for how long it replays it."""

from __future__ import annotations

import re
from datetime import timezone
from email.utils import parsedate_to_datetime
from time import time

from crawlframe.http import Request, Response
from crawlframe.settings import BaseSettings
from crawlframe.utils.python import to_bytes, to_unicode

Directives = dict[bytes, bytes | None]

_DIRECTIVE = re.compile(rb'([^\s,=]+)(?:\s*=\s*(?:"([^"]*)"|([^\s,]*)))?')
_PERMANENT_STATUSES = frozenset({300, 301, 308})
_STATUSES_KEPT_IF_CHECKABLE = frozenset({200, 203, 401})
# Of the time since a page last changed, the share for which it is taken to stay as it is (RFC 9111 4.2.2).
_HEURISTIC_SHARE = 0.1


class DummyPolicy:
    """Records every response and replays it, whatever its headers say."""

    def __init__(self, settings: BaseSettings) -> None:
        self.ignore_schemes = settings.getlist("HTTPCACHE_IGNORE_SCHEMES")
        self.ignore_http_codes = settings.getintlist("HTTPCACHE_IGNORE_HTTP_CODES")

    def should_cache_request(self, request: Request) -> bool:
        return request.url.partition(":")[0] not in self.ignore_schemes

    def should_cache_response(self, response: Response, request: Request) -> bool:
        return response.status not in self.ignore_http_codes

    def is_cached_response_fresh(self, cachedresponse: Response, request: Request) -> bool:
        return True

    def is_cached_response_valid(self, cachedresponse: Response, response: Response, request: Request) -> bool:
        return True


class RFC2616Policy(DummyPolicy):
    """Keeps to HTTP's rules for a private cache, but for Vary, Pragma and invalidation by a POST."""

    MAXAGE = 365 * 24 * 3600  # the lifetime of a permanent redirect that names none

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        self.always_store = settings.getbool("HTTPCACHE_ALWAYS_STORE")
        ignored = settings.getlist("HTTPCACHE_IGNORE_RESPONSE_CACHE_CONTROLS")
        self.ignore_response_cache_controls = [to_bytes(name).lower() for name in ignored]

    def should_cache_request(self, request: Request) -> bool:
        return super().should_cache_request(request) and b"no-store" not in self._parse_cachecontrol(request)

    def should_cache_response(self, response: Response, request: Request) -> bool:
        directives, headers, status = self._parse_cachecontrol(response), response.headers, response.status
        if b"no-store" in directives or status == 304 or not super().should_cache_response(response, request):
            return False
        has_lifetime = b"max-age" in directives or b"Expires" in headers or status in _PERMANENT_STATUSES
        is_checkable = b"Last-Modified" in headers or b"ETag" in headers
        return self.always_store or has_lifetime or (is_checkable and status in _STATUSES_KEPT_IF_CHECKABLE)

    def is_cached_response_fresh(self, cachedresponse: Response, request: Request) -> bool:
        """Return whether an entry is fresh. If not, add the headers that ask the site whether it has changed."""
        if self._may_replay(cachedresponse, request):
            return True
        self._set_conditional_validators(request, cachedresponse)
        return False

    def is_cached_response_valid(self, cachedresponse: Response, response: Response, request: Request) -> bool:
        if response.status >= 500:
            return b"must-revalidate" not in self._parse_cachecontrol(cachedresponse)
        return response.status == 304

    # Subclasses know the steps below by these names.

    def _set_conditional_validators(self, request: Request, cachedresponse: Response) -> None:
        for validator, condition in ((b"Last-Modified", b"If-Modified-Since"), (b"ETag", b"If-None-Match")):
            if value := cachedresponse.headers.get(validator):
                request.headers[condition] = value

    def _may_replay(self, cached: Response, request: Request) -> bool:
        given, asked = self._parse_cachecontrol(cached), self._parse_cachecontrol(request)
        if b"no-cache" in given or b"no-cache" in asked:
            return False
        now = time()
        lifetime = self._compute_freshness_lifetime(cached, request, now)
        if (most := self._get_max_age(asked)) is not None:
            lifetime = min(lifetime, most)
        if b"max-stale" in asked and b"must-revalidate" not in given:
            if asked[b"max-stale"] is None:
                return True
            lifetime += _seconds(asked[b"max-stale"]) or 0
        return self._compute_current_age(cached, request, now) < lifetime

    def _get_max_age(self, cc: Directives) -> int | None:
        return _seconds(cc.get(b"max-age"))

    def _compute_current_age(self, response: Response, request: Request, now: float) -> float:
        return max(now - _date_of(response, now), _seconds(response.headers.get(b"Age")) or 0)

    def _compute_freshness_lifetime(self, response: Response, request: Request, now: float) -> float:
        """Return the seconds, from its date, for which a response is fresh."""
        headers, date = response.headers, _date_of(response, now)
        if (max_age := self._get_max_age(self._parse_cachecontrol(response))) is not None:
            return max_age
        if b"Expires" in headers:  # one that is no date, such as "0", has passed
            return max((rfc1123_to_epoch(headers[b"Expires"]) or 0) - date, 0)
        changed = rfc1123_to_epoch(headers.get(b"Last-Modified"))
        if changed is not None and changed <= date:
            return (date - changed) * _HEURISTIC_SHARE
        return self.MAXAGE if response.status in _PERMANENT_STATUSES else 0

    def _parse_cachecontrol(self, message: Request | Response) -> Directives:
        directives = parse_cachecontrol(b",".join(message.headers.getlist(b"Cache-Control")))
        for name in self.ignore_response_cache_controls if isinstance(message, Response) else ():
            directives.pop(name, None)
        return directives


def parse_cachecontrol(header: bytes) -> Directives:
    """Return each directive of a Cache-Control header, in lower case, with its value or None."""
    return {
        found[1].lower(): found[3] if found[2] is None else found[2]  # unquoted or quoted
        for found in _DIRECTIVE.finditer(header)
    }


def rfc1123_to_epoch(date_str: str | bytes | None) -> int | None:
    """Return an HTTP date as a Unix time, or None if it is no date."""
    try:
        moment = parsedate_to_datetime(to_unicode(date_str or "", "latin-1"))
    except (ValueError, OverflowError, IndexError):
        return None
    return int(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp())


def _date_of(response: Response, now: float) -> float:
    return rfc1123_to_epoch(response.headers.get(b"Date")) or now


def _seconds(value: bytes | None) -> int | None:
    """Read a count of seconds. A huge one counts as 2**31 (RFC 9111 1.2.2)."""
    try:
        return None if value is None else min(max(int(value), 0), 2**31)
    except ValueError:
        return None
