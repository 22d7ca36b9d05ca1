"""The two middlewares of ENDLESS_LIMIT. One weighs each page and marks its links, and the other drops requests."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from crawlframe.exceptions import LeftOut, NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.shapes import shape_of
from crawlframe.middleware import tracer_of
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# Of the requests that an inert parameter would drop, one in so many is sent, in case it has come to matter.
CHECK_EVERY = 10
MOST_HELD = 10_000

# In a link's meta: the shape of the page that it is on, and whether that page was fresh.
_SOURCE = "_endless_source"


def _limit_of(crawler: Crawler) -> int:
    if (limit := crawler.settings.getint("ENDLESS_LIMIT")) <= 0:
        raise NotConfigured
    return limit


class EndlessSpiderMiddleware(BaseSpiderMiddleware):
    """Keeps the evidence of one process, and says which requests it speaks against.

    A link is cut only if its shape is exhausted and no fresh page has it, so a chain of real pages never is.
    """

    checkpoint_name = "endless"
    snapshot_may_lag = True

    def __init__(self, crawler: Crawler) -> None:
        limit = _limit_of(crawler)
        from crawlframe.endless import content, evidence  # only now, since they import the HTML parser

        super().__init__(crawler)
        self._content = content
        self._shapes, self._parameters = evidence.Shapes(limit), evidence.Parameters(limit)
        self._vouched = evidence.Recent[int, bool]()  # the URLs that a fresh page links to
        self._cut = evidence.Recent[int, bool]()
        self._memories = evidence.memories_of(self, self._shapes, self._parameters)
        self._sources: WeakKeyDictionary[Response, tuple[str, bool]] = WeakKeyDictionary()
        self._repeats = Counter[str]()
        self._held: list[tuple[str, Request]] = []  # dropped for a parameter, and sent after all if that matters

    def snapshot(self) -> dict[str, Any]:
        return {name: (memory.young, memory.old) for name, memory in self._memories.items()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in snapshot.keys() & self._memories.keys():
            self._memories[name].young, self._memories[name].old = snapshot[name]

    def process_spider_input(self, response: Response, spider: Spider | None = None) -> None:
        if response.request is None or response.request.method != "GET":
            return
        content, (linked_from, _) = self._content.content_of(response), response.meta.get(_SOURCE, (None, True))
        self._sources[response] = shape_of(response.url), self._shapes.add(response.url, content, linked_from)
        for parameter in self._parameters.add(response.url, content.digest):
            held, self._held = self._held, [each for each in self._held if each[0] != parameter]
            for request in (request for name, request in held if name == parameter):
                self.crawler.engine.crawl(request.replace(dont_filter=True))

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None or (source := self._sources.get(response)) is None:
            request.meta.pop(_SOURCE, None)
            return request
        shape, is_fresh = request.meta[_SOURCE] = source
        if is_fresh:
            self._vouched[key := self._key(request)] = True
            if self._cut.get(key):  # the dupe filter takes it for done
                self._cut[key] = False
                return request.replace(dont_filter=True)
        elif shape == shape_of(request.url):
            request.priority -= 1  # its other links go first, and may show that the shape leads somewhere
        return request

    def _key(self, request: Request) -> int:
        return self._content.hash_of(request.url.partition("#")[0])

    def objection_to(self, request: Request) -> LeftOut | None:
        """Return the reason to drop a request that is about to be sent, if there is one."""
        if request.dont_filter or request.method != "GET" or (source := request.meta.get(_SOURCE)) is None:
            return None
        is_vouched = source[1] or self._vouched.get(self._key(request))
        if not is_vouched and self._shapes.is_exhausted(shape := shape_of(request.url)):
            self._cut[self._key(request)] = True
            return LeftOut("endless", shape, f"the pages of {shape} have stopped giving new content")
        if (parameter := self._parameters.repeated_by(request.url)) is not None:
            self._repeats[parameter] += 1
            if self._repeats[parameter] % CHECK_EVERY:
                if len(self._held) < MOST_HELD:
                    self._held.append((parameter, request))
                return LeftOut("parameter", parameter, f"the parameter {parameter} changes nothing")
        return None


class EndlessDownloaderMiddleware:
    """Drops the requests that the evidence speaks against. It acts this late since most were queued before it did."""

    def __init__(self, crawler: Crawler) -> None:
        _limit_of(crawler)
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> EndlessDownloaderMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        keeper = self.crawler.get_spider_middleware(EndlessSpiderMiddleware)
        if keeper is not None and (objection := keeper.objection_to(request)) is not None:
            if tracer := tracer_of(self):
                tracer.stops(request, str(objection))
            raise objection
