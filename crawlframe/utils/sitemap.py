"""Reading sitemaps (sitemaps.org) in each of their forms: XML, an index, RSS, Atom and plain text."""

from __future__ import annotations

import codecs
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crawlframe.http.urls import join_url
from crawlframe.readers.source import BrokenFile, feed_text
from crawlframe.readers.xml import discard, finished_elements, local_name, repaired, root_name

logger = logging.getLogger(__name__)

# The name of the entries under each kind of root.
_ENTRY_NAMES = {"urlset": "url", "sitemapindex": "sitemap", "rss": "item", "RDF": "item", "feed": "entry"}
_DATE_NAMES = ("updated", "pubDate", "date")
_SNIFFED_BYTES = 1 << 16
_URL_LINE = re.compile(
    r"""^[^\S\n]*["']?(https?://[^\t\n]*?)["']?[^\S\n]{0,99}(?:\t.*)?$""", re.IGNORECASE | re.MULTILINE
)
_ROBOTS_LINE = re.compile(rb"[ \t]*sitemap[ \t]*:\s*(\S.*)", re.IGNORECASE)
_ROBOTS_FIELDS = rb"user-agent|sitemap|allow|disallow|crawl-delay|host"
_ROBOTS_START = re.compile(rb"(?:\s|#[^\r\n]*[\r\n])*(?:%s)[ \t]*:[ \t]*\S" % _ROBOTS_FIELDS, re.IGNORECASE)
_ROBOTS_COMMENT = re.compile(rb"[ \t]#.*")


class Sitemap:
    """A parsed sitemap or sitemap index.

    Iterate over it for a dict of each entry that has a `loc`. What cannot be read is warned about, under `name`.

    `type` is "sitemapindex", or "urlset" for any list of pages. For other markup it is the name of the root.
    """

    has_given_entries = False

    def __init__(self, xmltext: bytes | str, name: str = "a sitemap") -> None:
        self._text = feed_text(xmltext)
        self._name = name
        self._root = root_name(self._text)
        self._is_plain = self._root not in _ENTRY_NAMES and _is_url_list(self._text)
        is_list = self._is_plain or self._root in _ENTRY_NAMES
        self.type = "urlset" if is_list and self._root != "sitemapindex" else self._root

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for entry in self._lines() if self._is_plain else self._elements():
            self.has_given_entries = True
            yield entry

    def _lines(self) -> Iterator[dict[str, Any]]:
        others = []
        for number, line in enumerate(self._text.splitlines(), 1):
            if found := _URL_LINE.match(line):
                yield {"loc": found[1]}
            elif line.strip() and not line.lstrip().startswith("#"):
                others.append((number, line))
        if others:
            logger.warning(
                "Lines of %s that are no URL: %d. The first is line %d: %.100r", self._name, len(others), *others[0]
            )

    def _elements(self) -> Iterator[dict[str, Any]]:
        if self._root not in _ENTRY_NAMES:
            return
        is_feed = self._root not in ("urlset", "sitemapindex")
        # Some indexes call their entries <url>, and some lists <sitemap>.
        names = [_ENTRY_NAMES[self._root]] if is_feed else ["url", "sitemap"]
        has_entries, lacking, first_lacking = False, 0, 0
        try:
            for element in finished_elements(repaired(self._text), names, recover=True):
                entry = _feed_entry(element) if is_feed else _entry(element)
                if entry.get("loc"):
                    has_entries = True
                    discard(element)
                    yield entry
                elif local_name(element.getparent()) in (self._root, "channel"):  # an extension may have a <url> too
                    has_entries, lacking, first_lacking = True, lacking + 1, first_lacking or element.sourceline
        except BrokenFile as fault:
            logger.warning("Entries may be missing from %s, which is not well-formed XML: %s", self._name, fault)
        if not has_entries:
            logger.warning("There is no <%s> in the <%s> of %s", _ENTRY_NAMES[self._root], self._root, self._name)
        elif lacking:
            message = "Entries of %s that have no <%s> with a URL: %d. The first is in line %d"
            logger.warning(message, self._name, "link" if is_feed else "loc", lacking, first_lacking)


def looks_like_sitemap(body: bytes) -> bool:
    return Sitemap(body[:_SNIFFED_BYTES]).type in ("urlset", "sitemapindex")


def looks_like_robots_txt(body: bytes) -> bool:
    return _ROBOTS_START.match(body.removeprefix(codecs.BOM_UTF8), 0, _SNIFFED_BYTES) is not None


def _is_url_list(text: str) -> bool:
    """A heading or comments may come before the first URL, but no markup."""
    start = text[:_SNIFFED_BYTES].replace("\r", "\n")
    found = _URL_LINE.search(start)
    return found is not None and "<" not in start[: found.start()]


def _entry(element: Any) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for child in element.iterchildren("*"):
        name = local_name(child)
        if name == "link":
            if href := child.get("href", "").strip():
                entry.setdefault("alternate", []).append(href)
        elif name != "alternate" and (name not in entry or child.prefix == element.prefix):  # <image:loc> is no <loc>
            entry[name] = _own_text(child)
    return entry


def _feed_entry(element: Any) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    permalink = ""
    for child in element.iterchildren("*"):
        name, text = local_name(child), _own_text(child)
        if name == "link" and child.get("rel", "alternate") == "alternate":
            entry["loc"] = entry.get("loc") or _under_base(child, child.get("href", text).strip())
        elif name == "guid" and child.get("isPermaLink") != "false" and _URL_LINE.match(text):
            permalink = text
        elif name in _DATE_NAMES:
            entry["lastmod"] = text
    return entry | {"loc": entry.get("loc") or permalink}


def _under_base(element: Any, link: str) -> str:
    """Atom's links start from `xml:base` (RFC 4287 2). A bad one is left for the request to refuse."""
    with suppress(ValueError):
        return join_url(element.base, link) if element.base and link else link
    return link


def _own_text(element: Any) -> str:
    """A comment may split it."""
    return "".join([element.text or "", *(child.tail or "" for child in element)]).strip()


def sitemap_urls_from_robots(robots_text: bytes | str, base_url: str | None = None) -> Iterator[str]:
    """Yield the URL of each `Sitemap:` line of a robots.txt, made absolute if there is a `base_url`."""
    if isinstance(robots_text, str) or robots_text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        robots_text = feed_text(robots_text).encode()
    for line in robots_text.removeprefix(codecs.BOM_UTF8).splitlines():
        if found := _ROBOTS_LINE.match(_ROBOTS_COMMENT.sub(b"", line)):
            try:
                url = join_url(base_url or "", found[1].strip().decode())
            except ValueError as error:
                logger.warning("The line %r of %s is left out: %s", line, base_url or "robots.txt", error)
            else:
                yield url
