"""`Redactor`: takes the credentials out of the requests, responses and items that are recorded or compared.

A value is a credential by the name that it goes under. From then on it is known, and is hidden wherever else it turns
up, as when a page repeats it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import unquote_plus

from crawlframe.redaction.known import LONGEST_GLIMPSED, MOST_GLIMPSED, MOST_KNOWN, own_names, replace_value, spellings
from crawlframe.redaction.names import is_secret, looks_random, words_of
from crawlframe.settings import BaseSettings

# Letters only, so that it stays the same in a URL, in JSON and in HTML.
HIDDEN = "REDACTED"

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


class Redactor:
    """Hides credentials in recorded data. It knows those of the settings and the environment from the start."""

    def __init__(self, settings: BaseSettings, mark: str = HIDDEN) -> None:
        self._mark = mark
        self._own_names = own_names(settings)
        self._known: dict[str, None] = {}
        self._lasting: list[str] = []
        self.learn({name: settings[name] for name in settings if settings.getpriority(name)})
        self.learn({name: value for name, value in os.environ.items() if not os.path.isabs(value)})
        self._lasting, self._known = list(self._known), {}

    def learn(self, data: Any) -> None:
        self.hide(_glimpse(data, depth=10))

    def learn_attributes(self, spider: object) -> None:
        """Learn the credentials among attributes. Only the first values of each are read, as some are long."""
        for owner in spider.__mro__ if isinstance(spider, type) else (*type(spider).__mro__, spider):
            for name, value in getattr(owner, "__dict__", {}).items():
                if isinstance(value, str | dict | list | tuple):
                    self._member(name, _glimpse(value, 3, MOST_GLIMPSED), in_item=False)

    def learn_page(self, text: str) -> None:
        """Learn a page's credentials that look random. Under the same names, it has labels and messages too."""
        for found in (found for pattern in _PAIRS for found in pattern.finditer(text)):
            if looks_random(found["value"]) and self._is_secret(found["name"], found["value"], in_item=False):
                self._know(found["value"])

    def hide(self, data: Any, *, in_item: bool = False) -> Any:
        """Return a copy of plain data without its credentials. Under a key that starts with $, a text names a type."""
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
            text = replace_value(text, secret, self._mark)
        return text

    def body(self, body: bytes, encoding: str) -> bytes:
        """Return a body with its credentials hidden. One that has none stays the same, byte for byte."""
        try:
            text = body.decode(encoding)
        except UnicodeDecodeError:
            text = body.decode(encoding := "latin-1")
        hidden = self.without_known(text)
        return body if hidden == text else hidden.encode(encoding)

    def _member(self, name: str, value: Any, in_item: bool) -> Any:
        if _names_a_type(name, value):
            return value
        if isinstance(value, str) and "://" not in value and words_of(name).endswith("_proxy"):
            return self.text(f"://{value}")[3:]  # it may have a login though it has no scheme
        if not self._is_secret(name, value, in_item):
            return self.hide(value, in_item=in_item or name == "$fields")
        return self._blank(value, words_of(name))

    def _is_secret(self, name: str, value: Any, in_item: bool) -> bool:
        return is_secret(name, value, in_item=in_item) or words_of(name).endswith(self._own_names)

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
            return self._mark
        if words.endswith("_cookies") or "=" not in str(value):
            return self._hide_cookie(str(value))
        only_first = int(words == "_set_cookie")  # the rest are its attributes
        return _COOKIE_VALUE.sub(lambda found: self._hide_cookie(found[0]), str(value), count=only_first)

    def _hide_cookie(self, value: str) -> str:
        if re.fullmatch(r"(?=.*\d)\S{8,}|\S{16,}", value):  # not a language or a currency, which pages repeat
            self._know(value)
        return self._mark

    def _hide_login(self, found: re.Match[str]) -> str:
        self._know(unquote_plus(found["password"] or ""))
        if looks_random(found["user"]):
            self._know(found["user"])
        return f"{self._mark}@"

    def _hide_pair(self, found: re.Match[str]) -> str:
        whole, value = found[0], found["value"]
        if not self._is_secret(unquote_plus(found["name"]), value, in_item=False):
            return whole
        self._know(value)
        self._know(unquote_plus(value))
        return whole[: found.start("value") - found.start()] + self._mark + whole[found.end("value") - found.start() :]

    def _know(self, secret: str) -> None:
        if self._mark in secret:
            return
        for form in spellings(secret):
            self._known.pop(form, None)
            self._known[form] = None
        while len(self._known) > MOST_KNOWN:
            del self._known[next(iter(self._known))]


def _glimpse(value: Any, depth: int, most: int | None = None, within: tuple[int, ...] = ()) -> Any:
    """Return the texts and numbers in a value as plain data, down to a depth. It may hold itself."""
    if isinstance(value, dict | list | tuple | BaseSettings) and depth and id(value) not in within:
        below = depth - 1, most, (*within, id(value))
        if isinstance(value, list | tuple):
            return [_glimpse(each, *below) for each in value[:most]]
        return {key: _glimpse(each, *below) for key, each in islice(value.items(), most)}
    return value if isinstance(value, int) or (isinstance(value, str) and len(value) < LONGEST_GLIMPSED) else None


def _names_a_type(name: str, value: Any) -> bool:
    return name.startswith("$") and isinstance(value, str) and name not in ("$bytes", "$text")
