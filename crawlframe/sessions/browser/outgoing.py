"""What a page may send: the crawl's request goes out as its first navigation, and its headers to its origin alone."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from crawlframe.exceptions import NotSupported
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.sessions.browser.driver import Message

# The browser writes these itself. Cookies come from its store, and the proxy's password when the proxy asks.
_BROWSERS_OWN = {"accept-encoding", "connection", "content-length", "cookie", "host", "proxy-authorization", "te"}
# These are told to the browser, which sends them to whom it sees fit.
_SETTINGS = {"accept-language", "referer", "user-agent"}
# These describe the one request, not the scripts and images of its page.
_FIRST_ONLY = re.compile(r"accept|content-.*|if-.*|origin|range|sec-fetch-.*|upgrade-insecure-requests")


class Outgoing:
    def __init__(self, request: Request) -> None:
        self.request = request
        self._origin = origin_of(request.url).key
        given = {name.decode("latin-1"): b", ".join(values) for name, values in request.headers.items() if values}
        chosen = {name: value.decode(errors="replace") for name, value in given.items()}
        self.user_agent, self.referrer = chosen.get("User-Agent"), chosen.get("Referer")
        self.languages = re.sub(r";[^,]*|\s", "", chosen.get("Accept-Language", ""))
        self._first = {name: value for name, value in chosen.items() if name.lower() not in _BROWSERS_OWN | _SETTINGS}
        self.later = {name: value for name, value in self._first.items() if not _FIRST_ONLY.fullmatch(name.lower())}
        self.proxy, self.proxy_login = _proxy_of(request)

    def changes_to_first(self, asked: Message) -> Message:
        changes: Message = {"method": self.request.method, **_with_headers(asked, self._first)}
        if self.request.body:
            changes["postData"] = b64encode(self.request.body).decode()
        return changes

    def changes_to_later(self, asked: Message) -> Message:
        """A header that the page's own script has set stands."""
        if not self.later or origin_of(asked["url"]).key != self._origin:
            return {}
        own = {name.lower() for name in asked["headers"]}
        return _with_headers(asked, {name: value for name, value in self.later.items() if name.lower() not in own})


def _with_headers(asked: Message, added: Mapping[str, str]) -> Message:
    if not added:
        return {}
    replaced = {"cookie", *map(str.lower, added)}
    kept = {name: value for name, value in asked["headers"].items() if name.lower() not in replaced}
    return {"headers": [{"name": name, "value": value} for name, value in {**kept, **added}.items()]}


def _proxy_of(request: Request) -> tuple[str | None, tuple[str, str] | None]:
    """Give the proxy's URL and its login, which the proxy middleware has moved into a header."""
    given: Any = request.meta.get("proxy")
    if not given:
        return None, None
    scheme, _, rest = given.partition("://") if "://" in given else ("http", "", given)
    scheme = "socks5" if scheme == "socks5h" else scheme  # Chromium always lets the proxy look up the name
    if scheme not in ("http", "https", "socks5"):
        raise NotSupported(f"A browser can use an http, https or socks5 proxy, not {scheme!r}")
    url = f"{scheme}://{rest.rpartition('@')[2].partition('/')[0]}"
    kind, _, token = (request.headers.get(b"Proxy-Authorization") or b"").partition(b" ")
    if not token:
        return url, None
    if scheme == "socks5" or kind.lower() != b"basic":
        raise NotSupported(f"Chromium cannot log in to {url}. It can to an HTTP proxy, with a user and a password")
    user, _, password = b64decode(token).decode("latin-1").partition(":")
    return url, (user, password)
