"""Questions about URLs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import ParseResult, urlparse, urlsplit, urlunsplit

from crawlframe.http.urls import DEFAULT_PORTS, ascii_domain, origin_of

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

_HAS_SCHEME = re.compile(r"[a-z][a-z\d+.-]*://|data:|about:", re.IGNORECASE)
_FILE_PATH = re.compile(r"(?:\.\.?|\.[^./]+|~)?/.|[a-z]:[\\/]|\\\\", re.IGNORECASE)


def url_is_from_any_domain(url: str | ParseResult, domains: Iterable[str]) -> bool:
    """Return whether the host is one of the domains or below one. A domain with a port matches only that port."""
    origin = origin_of(url if isinstance(url, str) else url.geturl())
    host, authority = "." + ascii_domain(origin.host), "." + ascii_domain(origin.authority)
    names = (host, authority, f"{authority}:{origin.port}")
    return bool(origin.host) and any(name.endswith("." + ascii_domain(each)) for each in domains for name in names)


def url_is_from_spider(url: str | ParseResult, spider: type[Spider]) -> bool:
    allowed = getattr(spider, "allowed_domains", None)
    return url_is_from_any_domain(url, [spider.name, *(allowed if isinstance(allowed, Iterable) else ())])


def url_has_any_extension(url: str | ParseResult, extensions: Iterable[str]) -> bool:
    """Return whether the URL's path ends in one of the extensions, which include their dot."""
    return (urlparse(url) if isinstance(url, str) else url).path.lower().endswith(tuple(extensions))


def add_http_if_no_scheme(url: str) -> str:
    return url if _HAS_SCHEME.match(url) else "http://" + url.removeprefix("//")


def guess_scheme(url: str) -> str:
    """Make a URL of what a person typed. Only what starts like a path, as `./page.html` does, names a file."""
    return Path(url).expanduser().resolve().as_uri() if _FILE_PATH.match(url) else add_http_if_no_scheme(url)


def strip_url(
    url: str,
    strip_credentials: bool = True,
    strip_default_port: bool = True,
    origin_only: bool = False,
    strip_fragment: bool = True,
) -> str:
    scheme, authority, path, query, fragment = urlsplit(url)
    if strip_credentials or origin_only:
        authority = authority.rpartition("@")[2]
    if strip_default_port and scheme in DEFAULT_PORTS:
        authority = authority.removesuffix(f":{DEFAULT_PORTS[scheme]}")
    if origin_only:
        path, query = "/", ""
    return urlunsplit((scheme, authority, path, query, "" if strip_fragment else fragment))
