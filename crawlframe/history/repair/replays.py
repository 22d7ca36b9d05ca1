"""Replaying the pages that two runs have in common, as often as a repair needs, each time with a new spider."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import Turn, taskless
from crawlframe.exceptions import NotSupported
from crawlframe.history import Page, Run
from crawlframe.history.repair.examples import spread
from crawlframe.history.repair.trace import Trace
from crawlframe.http import Request, Response
from crawlframe.replay.player import BasePlayer
from crawlframe.replay.values import ReplayError
from crawlframe.settings import Settings
from crawlframe.spiders import Spider

# The sample of each callback's pages. Large pages make it smaller, but not below the last figure.
_SAMPLE_PAGES, _SAMPLE_BYTES, _SAMPLE_LEAST = 200, 4_000_000, 20
_FEW_PAGES = 5  # fewer prove nothing about the others, if the baseline had more than twice as many


class Replays:
    """The pages of a baseline and of a later run. A page is known by the request that led to it, before redirects."""

    def __init__(
        self, baseline: Run, latest: Run, settings: Settings, arguments: Mapping[str, Any], goes_on: Callable[[], bool]
    ) -> None:
        self.baseline, self.latest = baseline, latest
        self._settings, self._arguments, self._goes_on = settings, arguments, goes_on
        old, new = _pages_of(baseline), _pages_of(latest)
        by_callback = defaultdict(list)
        for name in sorted(old.keys() & new.keys()):
            by_callback[old[name].callback].append(name)
        self.chosen = {name for names in by_callback.values() for name in _sample(names, new)}
        counts = Counter(page.callback for page in old.values())
        self.unreached = sorted(counts.keys() - by_callback.keys())
        few = (names for callback, names in by_callback.items() if len(names) < min(_FEW_PAGES, counts[callback] / 2))
        self.scarce = {name for names in few for name in names}
        self._pages = {
            run: {name: page for name, page in pages.items() if name in self.chosen}
            for run, pages in ((baseline, old), (latest, new))
        }

    async def play(self, run: Run, trace: Trace, also: Collection[str] = (), only: Collection[str] = ()) -> Trace:
        """Fill a trace with what its source does on a run's pages, or `only` some. `also` names files to load anew."""
        pages = {name: page for name, page in self._pages[run].items() if not only or name in only}
        player = _RunPlayer(trace.source.load(also), self._settings, run, pages, trace, self._goes_on)
        await player.crawl_async(**self._arguments)
        player.raise_error()
        return trace


class _RunPlayer(BasePlayer):
    def __init__(
        self,
        spidercls: type[Spider],
        settings: Settings,
        run: Run,
        pages: dict[str, Page],
        trace: Trace,
        goes_on: Callable[[], bool],
    ) -> None:
        super().__init__(spidercls, settings)
        self._run, self._pages, self._trace, self._goes_on = run, pages, trace, goes_on
        self._requests: dict[str, Request] = {}  # as the callbacks give them now, with what they pass on

    @taskless
    async def drive(self) -> None:
        await self.begin_start()
        turn = Turn()
        with self._trace.watching():
            for name, page in self._pages.items():
                if not self._goes_on():
                    raise InterruptedError("The repair was stopped")
                await self._play(name, page)
                if turn.is_over():
                    await turn.give_way(self.engine.clock)

    async def _play(self, name: str, page: Page) -> None:
        try:
            request = self._requests.pop(name, None) or page.request(self.spider)
        except ReplayError:  # its callback is gone, or is no method
            return
        request = request if request.url == page.url else request.replace(url=page.url)
        request.meta.setdefault("download_latency", 0.0)
        response = page.response(request)
        self._trace.begin(name, response)
        if error := await self.call(request, response, partial(self._take, name)):
            self._trace.errors[name] = describe(error)

    def _take(self, page: str, output: Any) -> None:
        self._trace.add(page, output)
        if isinstance(output, Request):
            name = _name(output.method, output.url, output.body.decode(errors="surrogateescape"))
            if name in self._pages:
                self._requests.setdefault(name, output)

    def recorded_download(self, request: Request) -> Response:
        if (page := self._run.page(request.url)) is None:
            raise NotSupported(f"A repair downloads nothing, and {request.url} is not in run {self._run.number}")
        return page.response(request)


def _sample(names: list[str], pages: dict[str, Page]) -> list[str]:
    sizes = [len(pages[name].response().body) for name in spread(names, _SAMPLE_LEAST)]
    fitting = _SAMPLE_BYTES * len(sizes) // max(sum(sizes), 1)
    return spread(names, max(_SAMPLE_LEAST, min(_SAMPLE_PAGES, fitting)))


def _pages_of(run: Run) -> dict[str, Page]:
    pages = {}
    for page in run.pages():
        if 200 <= page.status < 300 and page.traits["kind"] == "html" and page.callback != "<NO_CALLBACK>":
            request = page.stored_request
            redirected = request.get("meta", {}).get("redirect_urls")
            url = redirected[0] if isinstance(redirected, list) and redirected else page.url
            pages[_name(request.get("method", "GET"), url, request.get("body", ""))] = page
    return pages


def _name(method: str, url: str, body: str) -> str:
    return url if method == "GET" else f"{method} {url} {body}"
