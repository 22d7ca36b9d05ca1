"""One line or cell of a list: the URL in it, or what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Collection

from crawlframe.http.urls import origin_of, safe_url
from crawlframe.settings.spelling import did_you_mean

_INVISIBLE = "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060"
_PADDING = f" \t\r\n\xa0\u3000\x1a{_INVISIBLE}"
_BULLET = re.compile(r"\A(?:[-*•]|\d+[.)])\s+")
_COMMENT = re.compile(r"\s#.*")
_WRAPPED = re.compile(r"""(?:'?=HYPERLINK\(\s*"([^"]+)".*|\[.*\]\((\S+)\)|["'“‘<](.*)["'”’>],?|'(.*))""", re.IGNORECASE)
_SCHEME = re.compile(r"([a-z][a-z\d+.-]*)://|(data):", re.IGNORECASE)
_HOST_FIRST = re.compile(r"(?://)?(?:(?:[\w-]+\.)+[^\W\d_]{2}[\w-]*|\d+(?:\.\d+){3}|localhost)(?::\d+)?(?:[/?].*)?")
_MISTYPED = re.compile(r"https?[:;/]|\w+:[/\\]|www\.|/\w", re.IGNORECASE)
# In a query, a list of URLs may be meant, though not one with the commas of Chinese or Japanese.
_SECOND_URL = re.compile(r"(?:\A[^?]*[,;|]|[\s\u3001\uff0c\uff1b])https?://", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_NAME_ALONE = re.compile(r"https?://[a-z\d-]+\.[a-z\d.-]+/")  # there is no need to take this apart
_HOST = re.compile(r"[\w.:-]+")
_PORT = re.compile(r":([^:\]]+)\Z")


def cleaned(cell: str) -> str:
    """Return a cell without what people put around a URL: spaces, a bullet, quotes, a link's text, a comment."""
    text = cell.strip(_PADDING)
    if text.startswith("http") and "#" not in text:
        return text
    text = _COMMENT.sub("", _BULLET.sub("", text))
    if wrapped := _WRAPPED.fullmatch(text.rstrip()):
        text = wrapped[wrapped.lastindex or 0]
    return text.strip(_PADDING)


def is_url(cell: str) -> bool:
    return _SCHEME.match(cleaned(cell)) is not None


def is_address(cell: str) -> bool:
    """Return whether a cell is meant as a URL, though it may be no good one."""
    text = cleaned(cell)
    return bool(_SCHEME.match(text) or _HOST_FIRST.fullmatch(text) or _MISTYPED.match(text))


class UrlChecker:
    """Turns cells into URLs that the crawl can request."""

    def __init__(self, schemes: Collection[str], default_scheme: str | None, longest: int) -> None:
        self._schemes = schemes
        self._default_scheme = default_scheme
        self._longest = longest

    def url_of(self, text: str) -> str:
        """Return the URL that a request for a `cleaned` cell would have, or raise ValueError."""
        text = self._with_scheme(text)
        if text.count("://") > 1 and _SECOND_URL.search(text):
            raise ValueError("it holds more than one URL")
        if not text.isprintable() and _CONTROL.search(text):
            raise ValueError("it holds a tab, a line break or another control character")
        if "\ufffd" in text:
            raise ValueError("it has bytes that are not in the file's encoding. Save the file as UTF-8")
        if text.endswith(("…", "...")):
            raise ValueError("it has been cut short")
        if text.startswith(("http:///", "https:///")):
            raise ValueError("it has no host")
        url = safe_url(text)
        if not _NAME_ALONE.match(url) and url.startswith(("http:", "https:", "ftp:")):
            _check_host(url)
        if 0 < self._longest < len(url):
            raise ValueError(f"it is longer than URLLENGTH_LIMIT ({self._longest})")
        return url

    def _with_scheme(self, text: str) -> str:
        if found := _SCHEME.match(text):
            scheme = (found[1] or found[2]).lower()
            if scheme not in self._schemes:
                raise ValueError(f"there is no download handler for {scheme}.{did_you_mean(scheme, self._schemes)}")
            return text
        if not _HOST_FIRST.fullmatch(text):
            raise ValueError("there is other text before its URL" if " http" in text else "it is not a URL")
        if not self._default_scheme:
            raise ValueError("it has no scheme. Add https://, or give all such lines one with -s URLLIST_SCHEME=https")
        return f"{self._default_scheme}://{text.removeprefix('//')}"


def _check_host(url: str) -> None:
    origin = origin_of(url)
    if not _HOST.fullmatch(origin.host) or origin.host in ("http", "https"):
        raise ValueError("its host is not valid" if origin.host else "it has no host")
    if (port := _PORT.search(origin.authority)) and not (port[1].isdecimal() and 0 < int(port[1]) < 65536):
        raise ValueError("its port is not valid")
