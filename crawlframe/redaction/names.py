"""Which names of settings, attributes, headers, fields and URL options are those of credentials."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

# How a name ends, in the form that `words_of` gives.
_ALWAYS = (
    *("password", "passwd", "passphrase", "_secret", "apikey", "api_key", "secret_key", "private_key", "access_key"),
    *(f"{use}{joint}token" for use in ("access", "refresh", "auth", "api") for joint in ("", "_")),
)
_OUTSIDE_ITEMS = ("_pass", "_pwd", "_auth", "_authorization", "_credential", "_credentials", "_cookie", "_cookies")
_TOKENS = ("token", "_jwt", "_csrf", "_xsrf", "sessid", "sess_id", "sessionid", "session_id")
_IF_RANDOM = ("_key", "_session", "_sid", "_sig", "_signature", "_http_user", "_httpauth_user")
_RUN_TOGETHER = (
    *("auth", "credential", "pwd", "secret", "session", "sig", "signature"),  # as in oauth
    *(f"{use}key" for use in ("access", "app", "auth", "client", "license", "pass", "secret", "session", "user")),
    *(f"{use}pass" for use in ("admin", "db", "user")),
)
ENDINGS = _ALWAYS + _OUTSIDE_ITEMS + _TOKENS + _IF_RANDOM + _RUN_TOGETHER
_PAGING = ("page", "next", "cursor", "continuation")
_ORDERING = ("_sort_key", "_order_key")


def is_secret(name: str, value: Any, *, in_item: bool = False) -> bool:
    """Return whether a name and its value are a credential, for where hiding too much does harm."""
    words = words_of(name)
    if words.rstrip("_0123456789").endswith(_ALWAYS):
        return True
    if in_item:  # its fields are scraped data, and may well be called "token" or "cookies"
        return False
    if words.endswith(_OUTSIDE_ITEMS):
        return True
    if not isinstance(value, str) or any(word in words for word in _PAGING):
        return False
    return len(value) >= 6 if words.endswith(_TOKENS) else words.endswith(_IF_RANDOM) and looks_random(value)


@lru_cache(maxsize=4096)
def may_be_secret(name: str) -> bool:
    """Return whether a value of this name can be a credential. In a URL that is shown, that is enough."""
    words = words_of(name).rstrip("_0123456789")
    if words.endswith(_ALWAYS + _OUTSIDE_ITEMS):
        return True
    is_for_paging = words.endswith(_ORDERING) or any(word in words for word in _PAGING)
    return words.endswith(ENDINGS) and not is_for_paging


def is_credential(header: bytes, values: Iterable[bytes]) -> bool:
    """Return whether a request's header identifies the user to a site. Proxy-Authorization is not for a site."""
    name = header.decode("latin-1")
    if not may_be_secret(name) or words_of(name) == "_proxy_authorization":
        return False
    return words_of(name).endswith(("_key", "token")) or any(is_secret(name, each.decode("latin-1")) for each in values)


def looks_random(value: str) -> bool:
    return len(value) >= 16 and re.fullmatch(r"(?=.*\d)\S+", value) is not None


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """Return "_x_api_key" for X-Api-Key, xApiKey and X_API_KEY."""
    return "".join(f"_{word.lower()}" for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z\d]+", name)) or f"_{name}"
