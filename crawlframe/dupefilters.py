"""Filters for requests that were made before."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, MutableSet
from functools import cached_property
from hashlib import sha1
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import ignores_repeats, predictable, stateless
from crawlframe._internal.files import replace_file
from crawlframe._internal.statkeys import keep_example
from crawlframe.frontier.seen import read_seen_file, seen_file_content
from crawlframe.http import Request
from crawlframe.http.urls import hash_route
from crawlframe.utils.request import RequestFingerprinter, fingerprint_of_get, referer_str

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_DIGEST_BYTES = 20
_HEX_DIGEST = re.compile("[0-9a-f]{40}")


@stateless("request_seen")
class BaseDupeFilter:
    """Lets every request through."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Any:
        return cls()

    def request_seen(self, request: Request) -> bool:
        return False

    def open(self) -> Any:
        return None

    def close(self, reason: str) -> Any:
        return None

    def log(self, request: Request, spider: Spider) -> None:
        return None


@ignores_repeats("request_seen", "request_fingerprint", "log")
@predictable("request_fingerprint")
class RFPDupeFilter(BaseDupeFilter):
    """Filters by request fingerprint.

    A job keeps the fingerprints. Where a third-party scheduler leaves none, a clean stop saves them in `path`.
    """

    logger = logger
    file = None  # a subclass with a `request_seen` of its own writes its keys to the file, if there is one
    _file: Path | None = None

    def __init__(self, path: str | None = None, debug: bool = False, *, fingerprinter: Any = None) -> None:
        self.debug = debug
        self.fingerprinter = fingerprinter or RequestFingerprinter()
        self._file = Path(path, "requests.seen") if path else None
        self._seen: Any = read_seen_file(self._file) if self._file else set()
        self.logdupes = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Any:
        path = None if crawler.job else crawler.settings["JOBDIR"]
        return cls(path, crawler.settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=crawler.request_fingerprinter)

    def keep_in(self, seen: Any) -> None:
        """Keep the fingerprints from now on in a job's set, which has `add` and `in`."""
        for fingerprint in getattr(self, "_seen", ()):
            seen.save([fingerprint])
        self._seen, self._file = seen, None

    def close(self, reason: str) -> Any:
        if self._file is not None:
            replace_file(self._file, seen_file_content(self._seen))

    def request_seen(self, request: Request) -> bool:
        if self._has_own_keys:
            fingerprint = _as_fingerprint(self.request_fingerprint(request))
        else:
            fingerprint = self.fingerprinter.fingerprint(request)
        if fingerprint in self._seen:
            return True
        self._seen.add(fingerprint)
        return False

    def has_seen_url(self, url: str) -> bool:
        """Return whether a plain GET of the URL is surely a repeat. For a hash route, that depends on the session."""
        address, mark, _ = url.partition("#")
        return fingerprint_of_get(address) in self._seen and not (mark and hash_route(url))

    def request_fingerprint(self, request: Request) -> Any:
        """Return the key that the request is known by: its fingerprint in hex. A subclass may return any value."""
        return self.fingerprinter.fingerprint(request).hex()

    @cached_property
    def fingerprints(self) -> MutableSet[Any]:
        """The seen set, in terms of the keys that `request_fingerprint` gives."""
        return _Keys(self)

    @cached_property
    def _has_own_keys(self) -> bool:
        return not predictable.holds_for(self, "request_fingerprint")

    def log(self, request: Request, spider: Spider) -> None:
        if self.logdupes:
            self.logdupes = self.debug
            keep_example(spider.crawler.stats, "dupefilter/filtered", request.url)
            detail = f"(referer: {referer_str(request)})" if self.debug else "- to see the others, set DUPEFILTER_DEBUG"
            logger.debug("Filtered duplicate request: %s %s", request, detail, extra={"spider": spider})
        spider.crawler.stats.inc_value("dupefilter/filtered")


class _Keys(MutableSet[Any]):
    """A filter's seen set, in terms of the keys that `request_fingerprint` gives. So a job keeps them too."""

    def __init__(self, dupefilter: Any) -> None:
        self._dupefilter = dupefilter

    def __contains__(self, key: object) -> bool:
        return _as_fingerprint(key) in self._dupefilter._seen

    def __iter__(self) -> Iterator[str]:
        return (fingerprint.hex() for fingerprint in self._dupefilter._seen)

    def __len__(self) -> int:
        return len(self._dupefilter._seen)

    def add(self, key: Any) -> None:
        self._dupefilter._seen.add(_as_fingerprint(key))

    def discard(self, key: Any) -> None:
        self._dupefilter._seen.discard(_as_fingerprint(key))

    def update(self, keys: Iterable[Any]) -> None:
        for key in keys:
            self.add(key)


def _as_fingerprint(key: object) -> bytes:
    if isinstance(key, str) and _HEX_DIGEST.fullmatch(key):
        return bytes.fromhex(key)
    if isinstance(key, bytes) and len(key) == _DIGEST_BYTES:
        return key
    return sha1(ascii(key).encode(), usedforsecurity=False).digest()
