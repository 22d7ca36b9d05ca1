"""Showing settings in the log without the passwords in them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

# How the name of a setting, an option or a header ends. A proxy pool is hidden whole, since it may be malformed.
_SECRET_NAMES = (
    *("_API_KEY", "_AUTH", "_AUTHORIZATION", "_COOKIE", "_COOKIES", "_CREDENTIALS"),
    *("_PASS", "_PASSWORD", "PROXY_POOL", "_SECRET_ACCESS_KEY", "_TOKEN"),
)
_URL_NAMES = ("_PROXIES", "_PROXY", "_STORE", "_URI", "_URL")
_SECRET_OPTION = r"(?i)([?&;]\w*(?:password|properties|secret|token)=)[^&]*"


def split_login(url: str) -> tuple[str, str, str]:
    """Give the scheme with its slashes, all from there to the last @, and the rest.

    This is wider than RFC 3986, so that it finds the password in a mistyped URL too.
    """
    scheme = found[0] if (found := re.match(r"[\w+.-]+:/+", url)) else ""
    login, _, rest = url[len(scheme) :].rpartition("@")
    return scheme, login, rest


def without_passwords(url: str) -> str:
    """Hide the password in a URL's login, and those among its options."""
    url = re.sub(_SECRET_OPTION, r"\1***", url)
    scheme, login, rest = split_login(url)
    if scheme.startswith("redis") and login and ":" not in login:  # redis-cli reads a lone word as the password
        return f"{scheme}***@{rest}"
    return f"{scheme}{login.partition(':')[0]}:***@{rest}" if ":" in login else url


def shown_value(name: str, value: Any) -> Any:
    """Give a setting's value as the log may show it: with no password, on its own, in a URL, or in a list or dict."""
    name = "_" + name.upper().replace("-", "_")
    if name.endswith(_SECRET_NAMES):
        return "***"
    if isinstance(value, Mapping):
        return {key: shown_value(str(key), each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(shown_value(name, each) for each in value)
    is_url = isinstance(value, str) and (name.endswith(_URL_NAMES) or re.match(r"[\w+.-]+://", value))
    return without_passwords(value) if is_url else value
