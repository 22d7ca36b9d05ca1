"""Watching a response go in through the spider middlewares, and the spider's requests and items come out.

The chain is built again with a probe on each side of each middleware. What one probe saw and the next did not was
dropped between them.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe.commands.explain import reasons
from crawlframe.commands.explain.steps import Narrator, Snapshot, Step, label
from crawlframe.core.spidermw import SpiderMiddlewareManager
from crawlframe.http import Request, Response
from crawlframe.tracebacks import describe
from crawlframe.waiting import taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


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
    sightings: list[list[_Sighting]]  # by probe, from the spider outwards
    inward: list[Step] = field(default_factory=list)
    error: Exception | None = None  # from the spider, or from a hook on the way in
    errors: dict[int, Exception] = field(default_factory=dict)  # from the middleware before that probe
    recoveries: list[Step] = field(default_factory=list)
    takes_snapshots: bool = False


class OutputWatch:
    def __init__(self, crawler: Crawler, narrator: Narrator) -> None:
        self._crawler = crawler
        self._narrator = narrator
        middlewares = crawler.engine.scraper.spidermw.middlewares
        self._outward = middlewares[::-1]
        probes = [_Probe(self, place) for place in range(len(middlewares) + 1)]
        probed = [probes[0], *(each for pair in zip(self._outward, probes[1:], strict=True) for each in pair)]
        chain = SpiderMiddlewareManager(*reversed(probed), crawler=crawler)
        chain.middlewares = middlewares  # where other components look for them
        listening = [each for each in middlewares if hasattr(each, "process_spider_input")]
        chain.input_hooks = [
            (self._watched_input(each, hook), name)
            for each, (hook, name) in zip(listening, chain.input_hooks, strict=True)
        ]
        chain.exception_hooks = [
            hook if hook is None or isinstance(each, _Probe) else self._watched_recovery(each, hook)
            for each, hook in zip(probed, chain.exception_hooks, strict=True)
        ]
        crawler.engine.scraper.spidermw = chain
        self.begin(lambda output: False)

    def begin(self, is_of_interest: Callable[[Any], bool]) -> Passage:
        """Snapshots cost time, so none is taken before an output is of interest."""
        self.passage = Passage(is_of_interest, [[] for _ in range(len(self._outward) + 1)])
        return self.passage

    def see(self, place: int, output: Any) -> Any:
        passage = self.passage
        if output is not None:
            passage.takes_snapshots = passage.takes_snapshots or passage.is_of_interest(output)
            snapshot = self._narrator.snapshot(output) if passage.takes_snapshots else None
            passage.sightings[place].append(_Sighting(output, snapshot))
        return output

    def see_error(self, place: int, error: Exception) -> None:
        if place == 0:
            self.passage.error = self.passage.error or error
        elif error is not self.passage.error and error not in self.passage.errors.values():
            self.passage.errors[place] = error

    def trails(self, passage: Passage) -> list[Trail]:
        trails = [Trail(each.output, each.snapshot, each.output) for each in passage.sightings[0]]
        moving = list(zip(trails, passage.sightings[0], strict=True))
        for place, middleware in enumerate(self._outward, 1):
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
                    trail.steps.append(Step(name, stop=reasons.why_dropped(middleware, trail.output)))
            for at in sorted(set(range(len(arrived))) - set(partners.values())):
                added = arrived[at]
                trails.append(Trail(added.output, added.snapshot, added.output, [Step(name, note="adds it")]))
                moved.append((trails[-1], added))
            moving = moved
        return trails

    def _watched_input(self, middleware: Any, hook: Callable[..., Any]) -> Callable[..., Any]:
        @taskless
        async def watched(response: Response) -> Any:
            assert response.request is not None
            step = Step(label(middleware), self._narrator.snapshot(response.request, response))
            self.passage.inward.append(step)
            try:
                answer = await wait_for(hook(response))
            except Exception as error:
                step.stop, step.error = reasons.why_raised(middleware, error, response.request, self._crawler), error
                raise
            step.after = self._narrator.snapshot(response.request, response)
            return answer

        return watched

    def _watched_recovery(self, middleware: Any, hook: Callable[..., Any]) -> Callable[..., Any]:
        def watched(response: Response, error: Exception) -> Any:
            answer = hook(response, error)
            if answer is not None:
                self.passage.recoveries.append(Step(label(middleware), note=f"handles the {type(error).__name__}"))
            return answer

        return watched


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


class _Probe:
    def __init__(self, watch: OutputWatch, place: int) -> None:
        self._watch = watch
        self._place = place

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            yield self._watch.see(self._place, output)

    def process_spider_output(self, response: Response, result: Iterable[Any]) -> Iterator[Any]:
        return (self._watch.see(self._place, output) for output in result)

    def process_spider_output_async(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return self.process_start(result)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        self._watch.see_error(self._place, exception)
