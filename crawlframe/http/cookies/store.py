"""Cookie storage by RFC 6265. Names and values stay bytes, so a server gets back what it sent."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cache, lru_cache
from math import inf
from typing import Any

from crawlframe.http.urls import origin_of, root_length

# RFC 6265 6.1 asks for at least 50; browsers keep 180.
MAX_COOKIES_PER_DOMAIN = 180
# Browsers stop at 4 KiB, but an API need not. Hardly a server would take a longer header back.
MAX_COOKIE_BYTES = 16 * 1024

_IP_ADDRESS = re.compile(r"[\d.]+|.*:.*")
_SECONDS = re.compile(rb"[-+]?\d+")
_MOST_SECONDS = 100 * 365 * 24 * 3600
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_TOKEN = re.compile(rb"[^\t\x20-\x2f\x3b-\x40\x5b-\x60\x7b-\x7e]+")
_PARTS = {
    "time": re.compile(rb"(\d\d?):(\d\d?):(\d\d?)(?!\d)"),
    "day": re.compile(rb"\d\d?(?!\d)"),
    "month": re.compile(b"|".join(_MONTHS)),
    "year": re.compile(rb"\d{2,4}(?!\d)"),
}


@dataclass(slots=True)
class Cookie:
    name: bytes
    value: bytes
    domain: str = ""  # empty: the host that sets it
    path: str = ""  # empty: the folder of the page that sets it
    secure: bool = False
    expires: float | None = None
    host_only: bool = True
    age_rank: int = 0
    last_used: int = field(default=0, compare=False)

    @property
    def key(self) -> tuple[bytes, str, bool]:
        """Within its domain, a cookie replaces the one with the same key (RFC 6265bis 5.7)."""
        return self.name, self.path, self.host_only


def parse_set_cookie(header: bytes, now: float) -> Cookie | None:
    """Read one Set-Cookie header. Attributes that make no sense are passed over. As in browsers, it needs no name."""
    if len(header) > MAX_COOKIE_BYTES or _CONTROL.search(header):
        return None
    pair, *attributes = header.split(b";")
    name, value = map(bytes.strip, pair.split(b"=", 1) if b"=" in pair else (b"", pair))
    if not name and (not value or b"=" in value):  # it would come back as nothing, or as another cookie
        return None
    cookie, max_age = Cookie(name, value), None
    for attribute in attributes:
        key, _, text = map(bytes.strip, attribute.partition(b"="))
        key = key.lower()
        if key == b"max-age" and _SECONDS.fullmatch(text):
            max_age = min(max(float(text), 0), _MOST_SECONDS)
        elif key == b"expires" and (date := parse_cookie_date(text)) is not None:
            cookie.expires = date
        elif key == b"domain" and text:
            cookie.domain = text.decode("latin-1")
        elif key == b"path":
            cookie.path = text.decode("latin-1")
        elif key == b"secure":
            cookie.secure = True
    if max_age is not None:
        cookie.expires = now + max_age
    return cookie


class CookieStore:
    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self._now = now
        self._domains: dict[str, dict[tuple[bytes, str, bool], Cookie]] = {}
        self._first_values: dict[tuple[str, bytes, str], bytes] = {}
        self._ticks = 0  # one for each cookie that is set, and each header that is made

    def __iter__(self) -> Iterator[Cookie]:
        return iter(self.stored())

    def stored(self) -> list[Cookie]:
        return [cookie for cookies in self._domains.values() for cookie in cookies.values()]

    def __len__(self) -> int:
        return sum(map(len, self._domains.values()))

    def clear(self) -> None:
        self._domains.clear()

    def receive(self, header: bytes, url: str) -> None:
        """Take a Set-Cookie header of the response from `url`."""
        if cookie := parse_set_cookie(header, self._now()):
            self.store(cookie, url)

    def store(self, cookie: Cookie, url: str) -> None:
        """Keep a cookie that was set at `url`, if that page may set it."""
        host = origin_of(url).host
        domain = cookie.domain.lower().lstrip(".")
        if not host:
            return
        # "name.local" is how Python's own jar spells a host with no dot.
        cookie.host_only = domain in ("", f"{host}.local") or (domain == host and _is_public_suffix(domain))
        if not cookie.host_only and (domain not in _domains_of(host) or _is_public_suffix(domain)):
            return
        cookie.domain = host if cookie.host_only else domain
        if not cookie.path.startswith("/"):
            cookie.path = _path_of(url).rpartition("/")[0] or "/"
        if self._accepts(cookie, url):
            self.put(cookie)

    def put(self, cookie: Cookie) -> None:
        """Keep a cookie whose domain and path are settled."""
        cookies = self._domains.setdefault(cookie.domain, {})
        replaced, now = cookies.pop(cookie.key, None), self._now()
        if self._first_values and cookie.host_only:
            first = cookies.get((cookie.name, cookie.path, False))
            if first and first.value == self._first_values.get((first.domain, first.name, first.path)):
                replaced = cookies.pop(first.key)
        cookie.last_used = self._ticks = self._ticks + 1
        cookie.age_rank = replaced.age_rank if replaced else self._ticks
        if cookie.expires is None or cookie.expires > now:
            cookies[cookie.key] = cookie
        if len(cookies) > MAX_COOKIES_PER_DOMAIN:
            # RFC 6265bis 5.7: an expired one goes first, then one that is not secure, the longest unused first.
            least = min(cookies.values(), key=lambda each: ((each.expires or inf) > now, each.secure, each.last_used))
            del cookies[least.key]

    def put_first(self, cookie: Cookie) -> None:
        """Keep a cookie that the user starts with, unless a newer one is here. The site's replaces it in any form."""
        self._first_values[cookie.domain, cookie.name, cookie.path] = cookie.value
        held = self._domains.get(cookie.domain, {})
        if not any((cookie.name, cookie.path, host_only) in held for host_only in (False, True)):
            CookieStore.put(self, cookie)  # other workers may have a newer one, and are not to hear of this

    def remove(self, cookie: Cookie) -> None:
        self._domains.get(cookie.domain, {}).pop(cookie.key, None)

    def header_for(self, url: str) -> bytes | None:
        """Return the Cookie header of a request for `url`."""
        if not self._domains:
            return None
        scheme, host, _, _ = origin_of(url)
        path, now = _path_of(url), self._now()
        chosen = [
            cookie
            for domain in _domains_of(host)
            for cookie in self._domains.get(domain, {}).values()
            if (domain == host or not cookie.host_only)
            and (scheme == "https" or not cookie.secure)
            and (cookie.expires is None or cookie.expires > now)
            and (cookie.path in ("/", path) or path.startswith(cookie.path.removesuffix("/") + "/"))
            and self._sends(cookie, url)
        ]
        self._ticks += 1
        for cookie in chosen:
            cookie.last_used = self._ticks
        chosen.sort(key=lambda cookie: (-len(cookie.path), cookie.age_rank))
        return b"; ".join([each.name + b"=" + each.value if each.name else each.value for each in chosen]) or None

    def _accepts(self, cookie: Cookie, url: str) -> bool:
        """A subclass's say on a cookie that the RFC allows."""
        return True

    def _sends(self, cookie: Cookie, url: str) -> bool:
        return True


def _path_of(url: str) -> str:
    length = root_length(url)
    return url[length:].partition("#")[0].partition("?")[0] if length else "/"


@lru_cache(maxsize=1024)
def _domains_of(host: str) -> tuple[str, ...]:
    """Return the host and each domain above it."""
    if _IP_ADDRESS.fullmatch(host):
        return (host,)
    labels = host.split(".")
    return tuple(".".join(labels[start:]) for start in range(len(labels)))


def _is_public_suffix(domain: str) -> bool:
    return not _IP_ADDRESS.fullmatch(domain) and bool(_public_suffixes().is_public(domain))


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=64)  # a site sets the same date again and again
def parse_cookie_date(text: bytes) -> float | None:
    """Return the time in an Expires attribute (RFC 6265 5.1.1). Its parts may come in any order, and it is in UTC."""
    found: dict[str, re.Match[bytes]] = {}
    for token in _TOKEN.findall(text.lower()):
        for name, pattern in _PARTS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match
                break
    if len(found) < len(_PARTS):
        return None
    year, month, day = int(found["year"][0]), _MONTHS.index(found["month"][0]) + 1, int(found["day"][0])
    if year < 100:
        year += 2000 if year < 70 else 1900
    hour, minute, second = map(int, found["time"].groups())
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
    except ValueError:
        return None
