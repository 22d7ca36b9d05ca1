"""Follows the request from the spider to the items that come of it, and prints each stretch."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.wording import counted
from crawlframe.exceptions import CloseSpider
from crawlframe.explain.narrator import Narrator, Step
from crawlframe.explain.pipelines import Pipelines
from crawlframe.explain.stepper import Stepper, Visit
from crawlframe.explain.tracer import Trail
from crawlframe.http import Request
from crawlframe.spiders import CrawlSpider, Spider

_MOST_SHOWN = 5
_MOST_ATTEMPTS = 60


class Verdict(NamedTuple):
    is_scraped: bool
    why: str
    reached_callback: bool = False


def _stopped(step: Step, what: str) -> Verdict:
    return Verdict(False, f"{step.component} stops {what}: {step.stop}")


class Journey:
    def __init__(self, spider: Spider, stepper: Stepper, pipelines: Pipelines, narrator: Narrator) -> None:
        self._spider = spider
        self._stepper = stepper
        self._pipelines = pipelines
        self._narrator = narrator

    async def follow(self, trail: Trail) -> Verdict:
        narrator = self._narrator
        if trail.steps:
            narrator.heading("Spider middlewares, on the way out")
            narrator.steps(trail.steps)
        if trail.stop:
            return _stopped(trail.stop, "the request")
        request = first = trail.output
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            if refusal := self._queue(request):
                return _stopped(
                    refusal, "the request" if request.url == first.url else f"the next request, for {request.url}"
                )
            visit = await self._stepper.send(request, lambda output: True)
            assert visit.download is not None
            self._tell_download(visit, attempt)
            if not isinstance(visit.download.result, Request):
                verdict = await self._after_download(visit)
                moved = f"it leads to {request.url}, and there " if request.url != first.url else ""
                retries = request.meta.get("retry_times", 0)
                tries = f". It was tried {retries + 1} times" if retries else ""
                return verdict._replace(why=moved + verdict.why.rstrip(".") + tries)
            request = visit.download.result
        return Verdict(False, f"the middlewares still ask for it again after {_MOST_ATTEMPTS} attempts")

    def _queue(self, request: Request) -> Step | None:
        refusal = self._stepper.refusal(request)
        passed = "queued past the dupe filter, by dont_filter" if request.dont_filter else "queued: it is no duplicate"
        self._narrator.heading("Scheduler")
        self._narrator.steps([refusal or Step("Scheduler", note=passed)])
        return refusal

    def _tell_download(self, visit: Visit, attempt: int) -> None:
        narrator, download = self._narrator, visit.download
        assert download is not None
        number = f" (request {attempt})" if attempt > 1 else ""
        narrator.heading(f"Downloader middlewares, for {download.request.method} {download.request.url}{number}")
        narrator.steps(download.outward)
        if download.transfer:
            narrator.heading(f"Download: {download.transfer}")
        if download.inward:
            narrator.heading("Downloader middlewares, on the way back")
            narrator.steps(download.inward)

    async def _after_download(self, visit: Visit) -> Verdict:
        narrator, download, passage = self._narrator, visit.download, visit.passage
        assert download is not None
        if passage.inward:
            narrator.heading("Spider middlewares, on the way in")
            narrator.steps(passage.inward)
        steps = passage.inward if visit.response is not None else [*download.outward, *download.inward]
        stop = next((step for step in reversed(steps) if step.stop), None)
        request = (visit.response and visit.response.request) or download.request
        if stop is not None:
            failure = _stopped(stop, "the request" if stop in download.outward else "the response").why
        else:
            failure = f"the download {download.transfer}" if visit.response is None else ""
        name = self._errback_of(request) if failure else self._callback_of(request)
        if name is None:
            return Verdict(False, failure)
        role = f"the errback {name}" if failure else f"the callback {name}"
        verdict = await self._after_callback(visit, role, stop.error if stop else download.result)
        return verdict._replace(why=f"{failure.rstrip('.')}. Then {verdict.why}") if failure else verdict

    def _callback_of(self, request: Request) -> str:
        values = self._narrator.values
        name = values.rule_name(request) or values.callback_name(request.callback)
        if name == "<follow>":
            return f"of rule {request.meta['rule'] + 1}, which only follows links,"
        return name or ("parse_start_url" if isinstance(self._spider, CrawlSpider) else "parse")

    def _errback_of(self, request: Request) -> str | None:
        values, errback = self._narrator.values, request.errback
        if values.rule_name(request) and isinstance(self._spider, CrawlSpider):
            errback = self._spider._rules[request.meta["rule"]].errback
        return values.callback_name(errback)

    async def _after_callback(self, visit: Visit, role: str, known: Any) -> Verdict:
        narrator = self._narrator
        requests, items = self._outputs_of(visit)
        errors = [each for each in (visit.passage.error, *visit.errors) if each not in (None, known)]
        error = next((each for each in errors if each not in visit.passage.errors.values()), None)
        gave = f"{role} gave {counted(len(items), 'item')} and {counted(len(requests), 'request')}"
        if visit.closed is not None or isinstance(error, CloseSpider):
            gave += f", and closed the spider ({visit.closed})"
        elif error is not None:
            gave += f", and raised {describe(error)}"
        narrator.heading(gave[0].upper() + gave[1:])
        narrator.traceback(error, 2)
        narrator.steps(visit.passage.recoveries)
        self._tell_requests(requests)
        stops = await self._tell_items(items, visit)
        passed = len(items) - len(stops)
        fates = [
            f"{step.component} stops {counted(count, 'item')}: {step.stop}" for step, count in _by_component(stops)
        ]
        if passed:
            fates.insert(0, f"{counted(passed, 'item')} would reach the feeds")
        return Verdict(passed > 0, ". ".join([gave, *fates]), reached_callback=True)

    def _outputs_of(self, visit: Visit) -> tuple[list[Trail], list[Trail]]:
        """After a failed download, the errback's output passes no spider middleware."""
        known = {id(trail.output) for trail in visit.trails}
        trails = visit.all_trails()
        trails += (
            Trail(each, self._narrator.snapshot(copy), each) for each, copy in visit.items if id(each) not in known
        )
        requests = [trail for trail in trails if isinstance(trail.first, Request)]
        return requests, [trail for trail in trails if not isinstance(trail.first, Request)]

    def _tell_requests(self, requests: list[Trail]) -> None:
        narrator = self._narrator
        for trail in requests if narrator.verbose else requests[:_MOST_SHOWN]:
            stop = trail.stop or self._stepper.refusal(trail.output)
            fate = f"stopped by {stop.component}: {stop.stop}" if stop else "queued"
            narrator.say(f"{trail.output.method} {trail.output.url} is {fate}", 2)
        if len(requests) > _MOST_SHOWN and not narrator.verbose:
            narrator.say(f"and {len(requests) - _MOST_SHOWN} more. -v shows them", 2)

    async def _tell_items(self, items: list[Trail], visit: Visit) -> list[Step]:
        """Return the step that stopped each item that did not get through."""
        narrator, stops, unshown = self._narrator, [], 0
        if any(trail.stop is None for trail in items):
            await self._pipelines.open()
        for number, trail in enumerate(items, 1):
            steps = []
            if trail.stop is None:
                at = next((at for at, (each, _) in enumerate(visit.items) if each is trail.output), None)
                steps = await self._pipelines.process(trail.output if at is None else visit.items.pop(at)[1])
            stop = trail.stop or next((step for step in steps if step.stop), None)
            stops += [stop] if stop else []
            if not (narrator.verbose or number <= _MOST_SHOWN or (stop and len(stops) <= _MOST_SHOWN)):
                unshown += 1
                continue
            assert trail.snapshot is not None
            narrator.heading(f"Item {number}: {narrator.shown(trail.snapshot)}")
            narrator.steps([*trail.steps, *steps])
        if unshown:
            narrator.heading(f"And {counted(unshown, 'more item')}. -v shows them")
        await self._pipelines.close()
        return stops


def _by_component(stops: list[Step]) -> list[tuple[Step, int]]:
    """Return the first stop of each component, with the number of its stops."""
    first = {step.component: step for step in reversed(stops)}
    return [(first[name], count) for name, count in Counter(step.component for step in stops).items()]
