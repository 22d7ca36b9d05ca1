"""The values of the credentials that a crawl was given, so that they can be hidden wherever a message quotes them."""

from __future__ import annotations

import html
import json
import os
import re
import weakref
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, unquote

from crawlframe.redaction.names import is_secret, looks_random, may_be_secret, words_of
from crawlframe.redaction.patterns import MARK, login_of, shown_login

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

# Some sites hand out a token with each page, and every known value is searched for in every text.
MOST_KNOWN = 500
# A spider's memory of pages is long, so only the first few values in a list or dict are read.
MOST_GLIMPSED = 20
LONGEST_GLIMPSED = 10_000
_NOT_WORTH_KNOWING = r"(?i).{0,3}|\d{,11}|true|false|none|null|pass|password|secret|token"
_NAMES_OF_PROXIES = ("_proxies", "_proxy", "proxy_pool", "_proxy_url")


def spellings(secret: str) -> list[str]:
    """Return the forms in which a value can turn up, or none if it is too common to be searched for."""
    if re.fullmatch(_NOT_WORTH_KNOWING, secret):
        return []
    raw = secret.encode(errors="replace")
    return [secret, quote(raw), quote_plus(raw), html.escape(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]]


def replace_value(text: str, secret: str, mark: str) -> str:
    """Replace a value in a text. A short one may be a part of an innocent word, so it must stand alone."""
    if len(secret) >= 8:
        return text.replace(secret, mark)
    return re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", mark, text)


def own_names(settings: BaseSettings) -> tuple[str, ...]:
    """Return the further names of credentials that the user has given, in the form of `words_of`."""
    try:
        return tuple(words_of(str(name)) for name in settings.getlist("REPLAY_SECRET_NAMES"))
    except ValueError:  # the check of the settings reports that, and its message is to be hidden too
        return ()


class KnownSecrets:
    """The credentials among some settings, the environment and, once it is watched, a crawler's spider."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}  # what stands in the place of each. The oldest comes first
        self._longest_first: list[tuple[str, str]] = []
        self._given = 0  # so many are from the settings and the environment, and are never forgotten
        self._own_names: tuple[str, ...] = ()
        self._crawler: weakref.ref[Crawler] | None = None
        self._attributes: dict[str, Any] = {}

    def learn_settings(self, settings: BaseSettings) -> None:
        self._own_names = own_names(settings)
        for name in filter(settings.getpriority, settings):
            self.learn(str(name), settings[name], most=None)
        for name, value in os.environ.items():
            if not os.path.isabs(value):  # such as PWD
                self.learn(name, value)
        self._given = min(len(self._shown), MOST_KNOWN)

    def watch(self, crawler: Crawler) -> None:
        self._crawler = weakref.ref(crawler)
        self.learn_settings(crawler.settings)
        self.learn("", crawler.spider_arguments, most=None)
        spider = crawler.spider or crawler.spidercls
        for owner in spider.__mro__ if isinstance(spider, type) else (*type(spider).__mro__, spider):
            self.learn("", vars(owner), most=None)

    @property
    def crawler(self) -> Crawler | None:
        return self._crawler() if self._crawler else None

    def learn(self, name: str, value: Any, most: int | None = MOST_GLIMPSED) -> None:
        """Remember the credentials in a value that goes under that name. `most` limits its own members only."""
        for secret, shown in self._secrets_in(name, value, most, depth=5):
            self._shown.setdefault(secret, shown)
        while len(self._shown) > self._given + MOST_KNOWN:
            del self._shown[next(islice(self._shown, self._given, None))]
            self._longest_first = []

    def hide(self, text: str) -> str:
        self._follow_spider()
        if len(self._longest_first) != len(self._shown):
            self._longest_first = sorted(self._shown.items(), key=lambda pair: -len(pair[0]))
        for secret, shown in self._longest_first:
            if secret in text:
                text = replace_value(text, secret, MARK) if shown == MARK else text.replace(secret, shown)
        return text

    def _follow_spider(self) -> None:
        """Learn the spider's attributes again, since it may keep a token that it gets on the way."""
        spider = (crawler := self.crawler) and crawler.spider
        for name, value in list(vars(spider).items()) if spider else ():
            if type(value) is dict and len(value) <= MOST_GLIMPSED:  # such as its headers
                value = {key: each for key, each in list(value.items()) if type(each) is str}
            elif type(value) is not str:
                continue
            if self._attributes.get(name) != value:
                self._attributes[name] = value
                self.learn(name, value)

    def _is_secret(self, name: str, value: Any) -> bool:
        return words_of(name).endswith(self._own_names) or (may_be_secret(name) and is_secret(name, value))

    def _secrets_in(self, name: str, value: Any, most: int | None, depth: int) -> Iterator[tuple[str, str]]:
        if isinstance(value, str):
            if len(value) < LONGEST_GLIMPSED:
                yield from self._secrets_in_text(name, value)
        elif isinstance(value, Mapping) and depth:
            is_jar = words_of(name).endswith("_cookies")
            for key, each in islice(value.items(), most):
                yield from self._secrets_in_text("", key) if isinstance(key, str) else ()  # the URI of a feed
                yield from self._secrets_in(name if is_jar else str(key), each, MOST_GLIMPSED, depth - 1)
        elif type(value) in (list, tuple) and depth:
            for each in value[:most]:
                yield from self._secrets_in(name, each, MOST_GLIMPSED, depth - 1)

    def _secrets_in_text(self, name: str, text: str) -> Iterator[tuple[str, str]]:
        words = words_of(name)
        secrets: list[str] = []
        if words.endswith(("_cookie", "_cookies")):  # a language or a currency is none, and pages repeat those
            secrets += filter(re.compile(r"(?=.*\d)\S{8,}|\S{16,}").fullmatch, re.split(r"[=; ]", text))
        elif self._is_secret(name, text):
            secrets += text, text.rpartition(" ")[2] * words.endswith("_authorization")
        elif text.startswith(("{", "[")) and (members := _json_in(text)):  # a setting from the command line
            yield from self._secrets_in(name, members, None, depth=5)
        elif "://" in text or "@" in text or words.endswith(_NAMES_OF_PROXIES):
            for url in text.split(",") if words.endswith("proxy_pool") else [text]:
                secrets += _stray_fields(url) if words.endswith(_NAMES_OF_PROXIES) else ()
                scheme, login = _login_in(words, url)
                if (shown := shown_login(scheme, login)) != login:
                    user, _, password = login.partition(":")
                    secrets += password, unquote(password), user * looks_random(user)
                    yield from ((f"{each}@", f"{shown}@") for each in {login, repr(login)[1:-1]})
            options = re.findall(r"[?&;]([\w.-]{1,80})=([^&#\s]+)", text)
            secrets += (unquote(value) for option, value in options if self._is_secret(option, value))
        yield from ((form, MARK) for secret in secrets if MARK not in secret for form in spellings(secret))


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        return None


def _stray_fields(proxy: str) -> list[str]:
    """Return what may be a password in a proxy's address with no @, such as `host:port:user:password`."""
    address = proxy.strip().rpartition("://")[2].rstrip("/")
    if "@" in address or re.fullmatch(r"(?:\[[^\]]*\]|[^:]*)(?::\d*)?", address):
        return []
    return address.split(":", 3)[1:]


def _login_in(words: str, url: str) -> tuple[str, str]:
    """Return the scheme and the login. The name of a setting can say that it is a URL, however it is mistyped."""
    found = re.match(r"\s*([\w+.-]+):/+", url)
    scheme, rest = (found[1], url[found.end() :]) if found else ("", url)
    if words.endswith(_NAMES_OF_PROXIES):  # it has no path that could hold an @
        return scheme, rest.rpartition("@")[0]
    return scheme, login_of(scheme, rest) if found or words.endswith(("_store", "_uri", "_url")) else ""
