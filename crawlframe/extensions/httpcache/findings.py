"""Keeps what a browser has put in a request's meta beside the cached page: captured responses and action results.

They are an entry of their own, so any storage can hold them, and the page's entry stays one that Scrapy reads.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.extensions.httpcache.storage import FORMAT_VERSION, check_version, checksum
from crawlframe.frontier.safecodec import TaggedJson
from crawlframe.http import Request, Response
from crawlframe.http.response.captured import findings_in

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class CachedFindings:
    """The findings of one request. `key` is the request that its page is filed under."""

    def __init__(self, crawler: Crawler, storage: Any, key: Request, request: Request) -> None:
        self._spider, self._storage, self._meta = crawler.spider, storage, request.meta
        self._names = crawler.sessions.get(request.sid).findings_of(request)
        self._key = Request(f"http://findings.invalid/{crawler.request_fingerprinter.fingerprint(key).hex()}")
        self._json = TaggedJson(crawler.spider, lambda method: None)

    def store(self, page: Response) -> None:
        """Store them. Call it before the page is stored."""
        if self._names:
            found = findings_in(self._meta)
            entry = {"format": FORMAT_VERSION, "page": checksum(page.body), "asked": self._names, "found": found}
            body = self._json.dumps(entry).encode()
            self._storage.store_response(self._spider, self._key, Response(self._key.url, body=body))

    def restore(self, page: Response) -> bool:
        """Put them into the meta. Return False if the cached page lacks what the request asks to be captured."""
        if not self._names:
            return True
        if (stored := self._storage.retrieve_response(self._spider, self._key)) is None:
            return "captured" not in self._names
        entry = self._json.loads(stored.body)
        check_version(entry["format"], self._key.url)
        if entry["page"] != checksum(page.body) or entry["asked"].get("captured") != self._names.get("captured"):
            return False
        self._meta.update({name: value for name, value in entry["found"].items() if name in self._names})
        return True
