"""Where a page's links start from, and where it goes by itself. frostwork finds both as a browser does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import frostwork

from crawlframe.http.panics import without_panics

if TYPE_CHECKING:
    from crawlframe.http import TextResponse

Refresh = tuple[float, str] | tuple[None, None]

_navigation = without_panics(frostwork.navigation)
# A browser passes over what is inside these, the first of them only if it runs scripts.
_INERT_TAGS = frozenset({"noscript", "script", "template"})


def get_base_url(response: TextResponse) -> str:
    """Return the URL that the page's relative links start from."""
    if response._base_url is None:
        response._base_url = base_url_in(*response._encoded_text(), response.url)
    return response._base_url


def base_url_in(markup: bytes, encoding: str, url: str) -> str:
    return _navigation(markup, url, encoding, meta_refresh=False).base_url or url


def get_meta_refresh(response: TextResponse, ignore_tags: Iterable[str] = ("script", "noscript")) -> Refresh:
    """Return the delay and the URL of the page's `<meta http-equiv="refresh">`."""
    ignored = set(map(str.lower, ignore_tags))
    if ignored <= _INERT_TAGS:
        markup, encoding = response._encoded_text()
        return _refresh_in(markup, response.url, encoding, scripting="noscript" in ignored)
    from w3lib import html

    return html.get_meta_refresh(response.text, response.url, response.encoding, ignored)


def parse_refresh(header: str, url: str) -> Refresh:
    """Read a Refresh header, whose value is that of a meta refresh."""
    content = header.replace("&", "&amp;").replace('"', "&quot;")
    return _refresh_in(f'<meta http-equiv=refresh content="{content}">'.encode(), url, "utf-8", scripting=True)


def _refresh_in(markup: bytes, url: str, encoding: str, *, scripting: bool) -> Refresh:
    found = _navigation(markup, url, encoding, base_url=False, scripting=scripting).meta_refresh
    return (None, None) if found is None else (found.delay, found.url)
