"""Keeping credentials out of what is shown or stored.

Here they are known by their place or their name, and become ***. `names` says which names count. `redactor` also
remembers their values, for recordings, explanations and endings; it is slow to import, so a plain crawl does not.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from crawlframe.redaction.names import is_secret, may_be_secret, words_of

# Few crawls need these, so they are compiled on first use.
_PASSWORD_OPTION = r"(?i)([?&;]\w*(?:password|properties|secret|token)=)[^&]*"
_URL = r"\b[\w+.-]{1,20}://\S+"
_OPTION = r"[?&;#]([\w.-]+)="
_HEADER_VALUE = r"\b(Basic|Bearer) [\w+/=.~-]{12,}"
_QUOTED_LOGIN = r"""(["'/][^\s"'/:@]+:)(?!//)[^\s"']+@"""

_NAMES_OF_URLS = ("_proxies", "_proxy", "_store", "_uri", "_url")


def split_login(url: str) -> tuple[str, str, str]:
    """Give the scheme with its slashes, all from there to the last @, and the rest.

    This is wider than RFC 3986, so that it finds the password in a mistyped URL too.
    """
    scheme = found[0] if (found := re.match(r"[\w+.-]+:/+", url)) else ""
    login, _, rest = url[len(scheme) :].rpartition("@")
    return scheme, login, rest


def without_passwords(url: str) -> str:
    """Hide the password in a URL's login, and those among its options.

    Stored jobs know their feeds by what this gives, so it must not change. To hide more, use `without_credentials`.
    """
    url = re.sub(_PASSWORD_OPTION, r"\1***", url)
    scheme, login, rest = split_login(url)
    if scheme.startswith("redis") and login and ":" not in login:  # redis-cli reads a lone word as the password
        return f"{scheme}***@{rest}"
    return f"{scheme}{login.partition(':')[0]}:***@{rest}" if ":" in login else url


def redact(text: str) -> str:
    """Return the text as it may be shown, with each credential in it hidden."""
    return without_credentials(text)


def without_credentials(message: str) -> str:
    """Hide the passwords and keys in a message's URLs, and the value of an Authorization header."""
    if "://" in message:
        message = re.sub(_URL, lambda url: _without_keys(url[0]), message)
    return re.sub(_HEADER_VALUE, r"\1 ***", message) if "Basic " in message or "Bearer " in message else message


def without_password_of(url: str, message: str) -> str:
    """Like `without_credentials`, and hide that URL's password wherever else it stands in the message."""
    password = split_login(url)[1].partition(":")[2]
    for form in (password, unquote(password)) if password else ():
        message = message.replace(form, "***")
    return without_credentials(message)


def _without_keys(url: str) -> str:
    if "@" not in url and "=" not in url:
        return url
    return re.sub(r"&?[^&]+", lambda part: _without_key(part[0]), without_passwords(url))


def _without_key(part: str) -> str:
    """What lies between two & may hold several options, as when a value is itself a URL."""
    secret = next((option for option in re.finditer(_OPTION, part) if may_be_secret(option[1])), None)
    return f"{part[: secret.end()]}***" if secret else part


def without_logins(source: str) -> str:
    """Hide the password of each "user:password@host" in a line of Python."""
    return re.sub(_QUOTED_LOGIN, r"\1***@", source)


def shown_value(name: str, value: Any, within: tuple[int, ...] = ()) -> Any:
    """Give a setting's value as the log may show it: with no password, on its own, in a URL, or in a list or dict."""
    words = words_of(name)
    # A proxy pool is hidden whole, since it may be malformed.
    if words.endswith(("_token", "proxy_pool")) or is_secret(name, value):
        return "***"
    if id(value) in within:
        return "..."
    if isinstance(value, Mapping):
        return {key: shown_value(str(key), each, (*within, id(value))) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(shown_value(name, each, (*within, id(value))) for each in value)
    is_url = isinstance(value, str) and (
        words.endswith(_NAMES_OF_URLS) or ("://" in value and re.match(r"[\w+.-]+://", value))
    )
    return _without_keys(value) if is_url else value
