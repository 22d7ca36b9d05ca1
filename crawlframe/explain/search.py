"""The search for the place where the spider asks for a URL: in `start()`, and then on the pages that follow."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.wording import counted
from crawlframe.explain import rules
from crawlframe.explain.narrator import Narrator
from crawlframe.explain.stepper import Stepper, Visit
from crawlframe.explain.tracer import Trail
from crawlframe.http import Request, Response
from crawlframe.spiders import CrawlSpider, SitemapSpider, Spider

_MOST_SETBACKS = 5


class Lead(NamedTuple):
    """A page that has the URL in it, and did not lead to a request."""

    page: Response
    why: str


@dataclass
class SearchResult:
    trail: Trail | None = None
    visit: Visit | None = None  # that gave the trail
    lead: Lead | None = None
    pages: int = 0
    is_exhaustive: bool = False
    setbacks: list[str] = field(default_factory=list)  # what kept the search from going further


class Search:
    """The queue is the search's own. A kind of page that has led nowhere, such as an article, waits for the others."""

    def __init__(self, spider: Spider, stepper: Stepper, narrator: Narrator) -> None:
        self._spider = spider
        self._stepper = stepper
        self._narrator = narrator
        self._waiting: dict[Any, deque[tuple[int, Request]]] = {}
        self._dead_ends: Counter[Any] = Counter()
        self._count = 0
        self._drops: Counter[str] = Counter()
        self.first_url: str | None = None

    async def from_start(self, url: str, most_pages: int) -> SearchResult:
        found = SearchResult()
        self._examine(await self._stepper.read_start(_wants(url)), url, found)
        while found.trail is None and found.pages < most_pages and (request := self._next(url)):
            if not found.pages:
                self._narrator.say(f"Crawling up to {counted(most_pages, 'page')} in search of {url}", 2)
            await self._visit(request, url, found)
        problem = self._stepper.start_problem
        found.is_exhaustive = not any(self._waiting.values()) and self._stepper.sees_all
        found.setbacks[:0] = [problem] if problem else []
        found.setbacks += [f"{name} dropped {count} of the requests" for name, count in self._drops.items()]
        return found

    async def from_page(self, request: Request, url: str) -> SearchResult:
        found = SearchResult(is_exhaustive=True)
        result: Any = request
        while isinstance(result, Request) and found.trail is None:
            if refusal := self._stepper.refusal(result):
                found.setbacks.append(f"{refusal.component} drops the request for {result.url}: {refusal.stop}")
                break
            result = await self._visit(result, url, found)
        return found

    async def _visit(self, request: Request, url: str, found: SearchResult) -> Any:
        visit = await self._stepper.send(request, _wants(url))
        assert visit.download is not None
        found.pages += 1
        if not self._examine(visit, url, found):
            self._dead_ends[self._kind(request)] += 1
        if visit.response is not None and found.trail is None and found.lead is None:
            found.lead = self._lead_in(visit, url)
        if (setback := _setback(visit)) and len(found.setbacks) < _MOST_SETBACKS:
            found.setbacks.append(f"{request.url}: {setback}")
        if visit.closed is not None:
            self._waiting.clear()
        return visit.download.result

    def _examine(self, visit: Visit, url: str, found: SearchResult) -> bool:
        """Queue the new requests, and return whether there were any."""
        wanted = _wants(url)
        trails = visit.all_trails()
        if matches := [trail for trail in trails if wanted(trail.first) or wanted(trail.output)]:
            found.visit = visit
            found.trail = min(matches, key=lambda each: bool(each.stop or self._stepper.refusal(each.output)))
        self._drops.update(trail.stop.component for trail in trails if trail.stop and isinstance(trail.output, Request))
        queued = [request for request in visit.offered if self._stepper.refusal(request) is None]
        for request in queued:
            self._count += 1
            self.first_url = self.first_url or request.url
            self._waiting.setdefault(self._kind(request), deque()).append((self._count, request))
        return bool(queued)

    def _kind(self, request: Request) -> Any:
        values, address = self._narrator.values, urlsplit(request.url)
        callback = values.rule_name(request) or values.callback_name(request.callback)
        folders = address.path.strip("/").split("/")[:-1]
        return callback, address.netloc, folders[0] if folders else None, len(folders)

    def _next(self, url: str) -> Request | None:
        queues = {kind: queue for kind, queue in self._waiting.items() if queue}
        for queue in queues.values():
            # A page whose URL the wanted one continues, such as its section, is the likeliest to link to it.
            if entry := next((each for each in queue if url.startswith(each[1].url.rstrip("/") + "/")), None):
                queue.remove(entry)
                return entry[1]
        best = min(queues, key=lambda kind: (self._dead_ends[kind], queues[kind][0][0]), default=None)
        return None if best is None else queues[best].popleft()[1]

    def _lead_in(self, visit: Visit, url: str) -> Lead | None:
        page, spider = visit.response, self._spider
        assert page is not None
        assert page.request is not None
        callback = self._narrator.values.callback_name(page.request.callback) or "_parse"
        if isinstance(spider, SitemapSpider) and callback == "_parse_sitemap":
            why = rules.why_not_from_sitemap(spider, url, page)
            return Lead(page, why) if why else None
        if not rules.links_to(url, page):
            return None
        if setback := _setback(visit):
            return Lead(page, f"on that page {setback}")
        if not (isinstance(spider, CrawlSpider) and rules.has_rules(spider)):
            name = "parse" if callback == "_parse" else callback
            return Lead(page, f"the callback {name} does not ask for it")
        if callback not in ("_parse", "_callback"):
            return Lead(page, f"that page goes to the callback {callback}, which does not apply the rules")
        if callback == "_callback" and not spider._rules[page.meta["rule"]].follow:
            return Lead(page, f"that page came by rule {page.meta['rule'] + 1}, which has follow=False")
        return Lead(page, rules.judge(spider, url, page, is_real=True).refusal or "the spider does not ask for it")


def _wants(url: str) -> Any:
    return lambda output: isinstance(output, Request) and rules.is_same_page(output.url, url)


def _setback(visit: Visit) -> str:
    assert visit.download is not None
    steps = [*visit.download.outward, *visit.download.inward, *visit.passage.inward]
    if isinstance(visit.download.result, Request):
        return ""
    if stop := next((step for step in steps if step.stop), None):
        return f"{stop.component} stopped it: {stop.stop}"
    if isinstance(visit.download.result, Exception):
        return f"the download {visit.download.transfer}"
    if visit.closed is not None:
        return f"the spider closed ({visit.closed})"
    if broken := next(iter(visit.passage.errors.values()), None):
        return f"a spider middleware raised {describe(broken)}"
    error = visit.passage.error or next(iter(visit.errors), None)
    return f"the callback raised {describe(error)}" if error else ""
