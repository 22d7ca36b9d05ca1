"""The tracer that `explain` binds into the middleware chains, and the records that it keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe import signals
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.exceptions import IgnoreRequest
from crawlframe.explain.narrator import Narrator, Snapshot, Step, label
from crawlframe.http import Request, Response
from crawlframe.middleware import Hook

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


@dataclass
class Download:
    """One attempt. It ends with a response, an error, or a new request such as a retry."""

    request: Request
    outward: list[Step] = field(default_factory=list)
    transfer: str = ""
    inward: list[Step] = field(default_factory=list)
    result: Response | Request | Exception | None = None


class _Sighting(NamedTuple):
    output: Any
    snapshot: Snapshot | None


@dataclass
class Trail:
    """The way of one request or item. `output` is what came out at the end, or else what was dropped."""

    first: Any
    snapshot: Snapshot | None
    output: Any
    steps: list[Step] = field(default_factory=list)

    @property
    def stop(self) -> Step | None:
        return self.steps[-1] if self.steps and self.steps[-1].stop else None


@dataclass
class Passage:
    """What went through the chain for one response, or for `start()`."""

    is_of_interest: Callable[[Any], bool]
    sightings: dict[int, list[_Sighting]] = field(default_factory=lambda: defaultdict(list))  # by position
    inward: list[Step] = field(default_factory=list)
    error: Exception | None = None  # from the spider, or from a hook on the way in
    errors: dict[int, Exception] = field(default_factory=dict)  # from the middleware before that position
    recoveries: list[Step] = field(default_factory=list)
    takes_snapshots: bool = False


class Tracer:
    """The `Tracing` of `explain`. It records one download and one passage through the spider middlewares at a time."""

    def __init__(self, crawler: Crawler, narrator: Narrator) -> None:
        self.passage = Passage(lambda output: False)
        self.refusals: dict[Request, Step] = {}  # what kept each request out of the queue
        self._crawler = crawler
        self._narrator = narrator
        self._download: Download | None = None
        self._stops: dict[int, str] = {}  # the reasons that components have stated, by the id of the request
        self._notes: dict[int, str] = {}
        crawler.signals.connect(self._received, signals.response_received)
        crawler.signals.connect(self._transferred, signals.response_downloaded)

    def begin_passage(self, is_of_interest: Callable[[Any], bool]) -> Passage:
        """Return a new record. Snapshots cost time, so none is taken before an output is of interest."""
        self._stops.clear()
        self.passage = Passage(is_of_interest)
        return self.passage

    def begin_download(self, request: Request) -> Download:
        self._download = Download(request)
        return self._download

    def wrap(self, component: Any, name: str, hook: Hook) -> Hook:
        if name in ("process_request", "process_response", "process_exception"):
            return partial(self._download_hook, component, hook)
        if name == "process_spider_input":
            return partial(self._input_hook, component, hook)
        if name == "process_spider_exception":
            return partial(self._recovery_hook, component, hook)
        return hook

    def stops(self, request: Request, reason: str) -> None:
        self._stops[id(request)] = reason

    def notes(self, request: Request, remark: str) -> None:
        self._notes[id(request)] = remark

    def refused(self, request: Request, receiver: Any, error: BaseException) -> None:
        if receiver is None:
            self.refusals[request] = Step("Engine", stop=str(error))
            return
        owner = getattr(receiver, "__self__", None)
        name = getattr(receiver, "__qualname__", "A receiver") if owner is None else label(owner)
        self.refusals[request] = Step(name, stop=self._why_raised(request, error))

    def downloaded(self, request: Request, result: Response | Exception) -> Response | None:
        download = self._download_of(request)
        if isinstance(result, Response):
            if download is not None:
                download.result = result
            return result
        if download is not None and download.result is None:
            download.result, download.transfer = result, f"failed with {describe(result)}"
        return None

    def probe(self, position: int, output: Any, response: Response | None) -> Any:
        passage = self.passage
        passage.takes_snapshots = passage.takes_snapshots or passage.is_of_interest(output)
        snapshot = self._narrator.snapshot(output) if passage.takes_snapshots else None
        passage.sightings[position].append(_Sighting(output, snapshot))
        return output

    def raised(self, position: int, error: Exception) -> None:
        if position == 0:
            self.passage.error = self.passage.error or error
        elif error is not self.passage.error and error not in self.passage.errors.values():
            self.passage.errors[position] = error

    def trails(self, passage: Passage) -> list[Trail]:
        """Return the way of each output. What one probe saw and the next did not was dropped between them."""
        trails = [Trail(each.output, each.snapshot, each.output) for each in passage.sightings[0]]
        moving = list(zip(trails, passage.sightings[0], strict=True))
        for place, middleware in enumerate(self._crawler.engine.scraper.spidermw.middlewares[::-1], 1):
            name, arrived = label(middleware), passage.sightings[place]
            partners = _partners([sighting.output for _, sighting in moving], [each.output for each in arrived])
            moved = []
            for at, (trail, before) in enumerate(moving):
                if at in partners:
                    after = arrived[partners[at]]
                    trail.output = after.output
                    trail.steps.append(Step(name, before.snapshot, after.snapshot))
                    moved.append((trail, after))
                elif error := passage.errors.get(place):
                    trail.steps.append(Step(name, stop=f"it raised {describe(error)}", error=error))
                else:
                    trail.steps.append(Step(name, stop=self._stops.pop(id(trail.output), "it did not pass it on")))
            for at in sorted(set(range(len(arrived))) - set(partners.values())):
                added = arrived[at]
                trails.append(Trail(added.output, added.snapshot, added.output, [Step(name, note="adds it")]))
                moved.append((trails[-1], added))
            moving = moved
        return trails

    def _download_of(self, request: Request) -> Download | None:
        """Return the record if it is of this request. Others are under way too, such as the one for robots.txt."""
        return self._download if self._download is not None and self._download.request is request else None

    def _transferred(self, request: Request, response: Response) -> None:
        if download := self._download_of(request):
            kind = (response.headers.get(b"Content-Type") or b"no Content-Type").decode("latin-1")
            download.transfer = f"status {response.status}, {kind}, {len(response.body)} bytes"

    def _received(self, response: Response) -> None:
        if self._download is not None and response is self._download.result:
            self._download = None  # the callback may send the same request again

    def _why_raised(self, request: Request, error: BaseException) -> str:
        stated = self._stops.pop(id(request), None)
        return stated if stated and isinstance(error, IgnoreRequest) else f"it raised {describe(error)}"

    async def _call(self, step: Step, request: Request, hook: Hook, *arguments: Any) -> Any:
        """Return the hook's result, and enter in `step` what the component stated meanwhile."""
        self._stops.pop(id(request), None)
        self._notes.pop(id(request), None)
        try:
            return await wait_for(hook(*arguments))
        except Exception as error:
            step.stop, step.error = self._why_raised(request, error), error
            raise
        finally:
            step.note = self._notes.pop(id(request), "")

    @taskless
    async def _download_hook(self, middleware: Any, hook: Hook, request: Request, *given: Any) -> Any:
        if (download := self._download_of(request)) is None:
            return await wait_for(hook(request, *given))
        response = given[0] if given and isinstance(given[0], Response) else None
        step = Step(label(middleware), self._narrator.snapshot(request, response))
        (download.inward if given else download.outward).append(step)
        try:
            result = await self._call(step, request, hook, request, *given)
        except Exception as error:
            download.result = error
            raise
        step.after = self._narrator.snapshot(request, result if isinstance(result, Response) else None)
        if isinstance(result, Request):
            step.note = _describe_replacement(request, result, response)
        elif isinstance(result, Response) and response is None:
            source = "from the HTTP cache" if "cached" in result.flags else "by itself"
            step.note = f"answers {source}, with the status {result.status}"
        elif not isinstance(result, Response) and (result is not None or response is not None):
            step.stop = f"it must return a Response or a Request, but returned {type(result).__name__}"
        if step.stop or result is not None:
            download.result = TypeError(step.stop) if step.stop else result
        return result

    @taskless
    async def _input_hook(self, middleware: Any, hook: Hook, response: Response) -> Any:
        assert response.request is not None
        step = Step(label(middleware), self._narrator.snapshot(response.request, response))
        self.passage.inward.append(step)
        answer = await self._call(step, response.request, hook, response)
        step.after = self._narrator.snapshot(response.request, response)
        return answer

    def _recovery_hook(self, middleware: Any, hook: Hook, response: Response, error: Exception) -> Any:
        if (answer := hook(response, error)) is not None:
            self.passage.recoveries.append(Step(label(middleware), note=f"handles the {type(error).__name__}"))
        return answer


def _describe_replacement(request: Request, new: Request, response: Response | None) -> str:
    """Return what a downloader middleware means by a new request. Its meta shows that, whoever made it."""
    if len(reasons := new.meta.get("redirect_reasons", ())) > len(request.meta.get("redirect_reasons", ())):
        return f"follows the redirect ({reasons[-1]}) to {new.url}"
    if new.meta.get("retry_times", 0) > request.meta.get("retry_times", 0):
        after = "the error" if response is None else f"the status {response.status}"
        return f"tries again after {after}: retry {new.meta['retry_times']}"
    return "puts it back in the queue" if new.url == request.url else f"asks for {new.url} in its place"


def _partners(before: list[Any], after: list[Any]) -> dict[int, int]:
    """Match what went into a middleware with what came out: the same object, or else a copy that took its place."""
    partners: dict[int, int] = {}
    for likeness in (id, _address, _kind):
        taken = set(partners.values())
        spare: dict[Any, list[int]] = {}
        for at, output in reversed(list(enumerate(after))):
            if at not in taken:
                spare.setdefault(likeness(output), []).append(at)
        for at, output in enumerate(before):
            if at not in partners and (alike := spare.get(likeness(output))):
                partners[at] = alike.pop()
    return partners


def _address(output: Any) -> Any:
    return output.url if isinstance(output, Request) else id(output)


def _kind(output: Any) -> bool:
    return isinstance(output, Request)
