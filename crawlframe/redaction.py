"""Keeping credentials out of recordings and explanations.

A value is a credential by the name that it goes under. From then on it is known, and is hidden wherever else it turns
up, as when a page repeats it.
"""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus

from crawlframe.settings import BaseSettings

# Letters only, so that it stays the same in a URL, in JSON and in HTML.
HIDDEN = "REDACTED"

# How a name ends, in lower case with an underscore before each word.
_ALWAYS = re.compile(
    r"(password|passwd|passphrase|_secret|api_?key|(secret|private|access)_key|(access|refresh|auth|api)_?token)\d?$"
)
_OUTSIDE_ITEMS = re.compile(r"_(pass|pwd|auth|authorization|credentials?|cookies?)$")
_TOKEN = re.compile(r"(token|_jwt|_csrf|_xsrf|sess(ion)?_?id)$")
_IF_RANDOM = re.compile(r"_(key|session|sid|sig|signature|(http|httpauth)_user)$")
_PAGING = re.compile(r"page|next|cursor|continuation")
_RANDOM = re.compile(r"(?=.*\d)\S{16,}")

_LOGIN = re.compile(r"(?<=://)(?P<user>[^\s/:@\"'<>?#]*)(?::(?P<password>[^\s/\"'<>]*))?@")
_PAIRS = [
    re.compile(pattern)
    for pattern in (
        r"(?:^|(?<=[?&;#]))(?P<name>[\w.%\[\]-]{1,60})=(?P<value>[^&;#\s\"'<>]+)",  # a query or a form
        r"""(?P<quote>["'])(?P<name>[\w.-]{1,60})(?P=quote)\s*:\s*(?P<mark>["'])(?P<value>(?:\\.|[^\\\n])*?)(?P=mark)""",
        r'name="(?P<name>[^"]{1,60})"\r\n\r\n(?P<value>[^\r]+)',  # a part of a multipart form
        r'name="(?P<name>[^"]{1,60})"[^<>]{0,200}? (?:value|content)="(?P<value>[^"]+)',  # an <input> or a <meta>
    )
]
_COOKIE_VALUE = re.compile(r"(?<==)[^;]+")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z\d]+")
_NOT_WORTH_KNOWING = re.compile(r"(?i).{0,3}|\d{,11}|true|false|none|null|pass|password|secret|token")
# Some sites hand out a token with each page, and every known value is searched for in every text.
_MOST_KNOWN = 500
_MOST_GLIMPSED = 20
_LONGEST_GLIMPSED = 10_000


class Redactor:
    """It knows the credentials among the settings and the environment variables from the start."""

    def __init__(self, settings: BaseSettings) -> None:
        self._own_names = tuple(map(_words, settings.getlist("REPLAY_SECRET_NAMES")))
        self._known: dict[str, None] = {}
        self._lasting: list[str] = []
        self.learn({name: settings[name] for name in settings if settings.getpriority(name)})
        self.learn({name: value for name, value in os.environ.items() if not os.path.isabs(value)})
        self._lasting, self._known = list(self._known), {}

    def learn(self, data: Any) -> None:
        self.hide(data)

    def learn_attributes(self, spider: object) -> None:
        for owner in (*type(spider).__mro__, spider):
            self.learn({name: _glimpse(each, depth=3) for name, each in getattr(owner, "__dict__", {}).items()})

    def learn_page(self, text: str) -> None:
        """Only what looks random counts: under the same names, a page has labels and messages too."""
        for found in (found for pattern in _PAIRS for found in pattern.finditer(text)):
            if _RANDOM.fullmatch(found["value"]) and self._is_secret(found["name"], found["value"], in_item=False):
                self._know(found["value"])

    def hide(self, data: Any, *, in_item: bool = False) -> Any:
        """Give a copy of plain data without its credentials. Under a key that starts with $, a text names a type."""
        if isinstance(data, str):
            return self.text(data)
        if isinstance(data, list | tuple):
            return [self.hide(each, in_item=in_item) for each in data]
        if isinstance(data, Mapping):
            return {
                self.text(str(key)) if "://" in str(key) else key: self._member(str(key), value, in_item)
                for key, value in data.items()
            }
        return data

    def text(self, text: str) -> str:
        if "@" in text:
            text = _LOGIN.sub(self._hide_login, text)
        for pattern in _PAIRS if "=" in text or ":" in text else ():
            text = pattern.sub(self._hide_pair, text)
        return self.without_known(text)

    def without_known(self, text: str) -> str:
        for secret in sorted((each for each in (*self._lasting, *self._known) if each in text), key=len, reverse=True):
            # A short one may be a part of an innocent word.
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
            text = text.replace(secret, HIDDEN) if len(secret) >= 8 else text
        return text

    def body(self, body: bytes, encoding: str) -> bytes:
        """A body with no credential in it stays the same, byte for byte."""
        try:
            text = body.decode(encoding)
        except UnicodeDecodeError:
            text = body.decode(encoding := "latin-1")
        hidden = self.without_known(text)
        return body if hidden == text else hidden.encode(encoding)

    def _member(self, name: str, value: Any, in_item: bool) -> Any:
        if _names_a_type(name, value):
            return value
        if isinstance(value, str) and "://" not in value and _words(name).endswith("_proxy"):
            return self.text(f"://{value}")[3:]  # it may have a login though it has no scheme
        if not self._is_secret(name, value, in_item):
            return self.hide(value, in_item=in_item or name == "$fields")
        return self._blank(value, _words(name))

    def _is_secret(self, name: str, value: Any, in_item: bool) -> bool:
        words = _words(name)
        if _ALWAYS.search(words) or words.endswith(self._own_names):
            return True
        if in_item:  # its fields are scraped data, and may well be called "token" or "cookies"
            return False
        if _OUTSIDE_ITEMS.search(words):
            return True
        if not isinstance(value, str) or _PAGING.search(words):
            return False
        return len(value) >= 6 if _TOKEN.search(words) else bool(_IF_RANDOM.search(words) and _RANDOM.fullmatch(value))

    def _blank(self, value: Any, words: str) -> Any:
        """Keep the shape, and the names of cookies, for the code that reads them."""
        if isinstance(value, list | tuple):
            return [self._blank(each, words) for each in value]
        if isinstance(value, Mapping):
            return {
                key: each if _names_a_type(str(key), each) else self._blank(each, words) for key, each in value.items()
            }
        if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
            return value
        if not words.endswith(("_cookie", "_cookies")):
            self._know(str(value))
            self._know(str(value).rpartition(" ")[2] if words.endswith("_authorization") else "")
            self.text(str(value))  # it may be a URL with a login
            return HIDDEN
        if words.endswith("_cookies") or "=" not in str(value):
            return self._hide_cookie(str(value))
        only_first = int(words == "_set_cookie")  # the rest are its attributes
        return _COOKIE_VALUE.sub(lambda found: self._hide_cookie(found[0]), str(value), count=only_first)

    def _hide_cookie(self, value: str) -> str:
        if re.fullmatch(r"(?=.*\d)\S{8,}|\S{16,}", value):  # not a language or a currency, which pages repeat
            self._know(value)
        return HIDDEN

    def _hide_login(self, found: re.Match[str]) -> str:
        self._know(unquote_plus(found["password"] or ""))
        if _RANDOM.fullmatch(found["user"]):
            self._know(found["user"])
        return f"{HIDDEN}@"

    def _hide_pair(self, found: re.Match[str]) -> str:
        whole, value = found[0], found["value"]
        if not self._is_secret(unquote_plus(found["name"]), value, in_item=False):
            return whole
        self._know(value)
        self._know(unquote_plus(value))
        return whole[: found.start("value") - found.start()] + HIDDEN + whole[found.end("value") - found.start() :]

    def _know(self, secret: str) -> None:
        if HIDDEN in secret or _NOT_WORTH_KNOWING.fullmatch(secret):
            return
        raw = secret.encode(errors="replace")
        for form in (secret, quote(raw), quote_plus(raw), html.escape(secret), json.dumps(secret)[1:-1]):
            self._known.pop(form, None)
            self._known[form] = None
        while len(self._known) > _MOST_KNOWN:
            del self._known[next(iter(self._known))]


def _glimpse(value: Any, depth: int) -> Any:
    """Give the first few texts in a value. A spider's memory of pages is long, and is looked at for each page."""
    if isinstance(value, dict) and depth:
        return {key: _glimpse(each, depth - 1) for key, each in islice(value.items(), _MOST_GLIMPSED)}
    if isinstance(value, list | tuple) and depth:
        return [_glimpse(each, depth - 1) for each in value[:_MOST_GLIMPSED]]
    return value if isinstance(value, str) and len(value) < _LONGEST_GLIMPSED else None


def _names_a_type(name: str, value: Any) -> bool:
    return name.startswith("$") and isinstance(value, str) and name not in ("$bytes", "$text")


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """Give "_x_api_key" for X-Api-Key, xApiKey and X_API_KEY."""
    return "".join(f"_{word.lower()}" for word in _WORDS.findall(name)) or f"_{name}"
