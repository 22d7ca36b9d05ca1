"""Showing settings in the log without the passwords in them."""

from __future__ import annotations

import re
from typing import Any

_SECRET_NAMES = ("_PASS", "_PASSWORD", "_SECRET_ACCESS_KEY", "_TOKEN")
_URL_NAMES = ("_STORE", "_URI", "_URL")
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
    """Give a setting's value as the log may show it: with no password, on its own or in a URL."""
    if name.endswith(_SECRET_NAMES):
        return "***"
    is_url = isinstance(value, str) and (name.endswith(_URL_NAMES) or re.match(r"[\w+.-]+://", value))
    return without_passwords(value) if is_url else value
