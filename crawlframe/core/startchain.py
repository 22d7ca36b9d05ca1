"""The way of the spider's start requests and items through the spider middlewares."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.components import bind_hook, is_built_in, name_of
from crawlframe.http import Request
from crawlframe.middleware import Hook, Tracing, as_async_generator, replay
from crawlframe.spiders.base import start_method

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)


class _Step(NamedTuple):
    hook: Hook
    label: str
    is_plain: bool  # it goes through its argument with `for`, not `async for`
    may_wait: bool


class _Filter(NamedTuple):
    request: Hook
    item: Hook


class StartChain:
    """The start hooks in order. Neighbours that filter one output at a time share one loop."""

    def __init__(self, middlewares: Sequence[Any], crawler: Crawler | None, tracer: Tracing | None) -> None:
        parts: list[_Step | _Filter] = []
        for position, middleware in enumerate([None, *reversed(middlewares)]):
            if _only_filters(middleware):
                parts.append(_Filter(middleware.get_processed_request, middleware.get_processed_item))
            else:
                parts += _steps_of(middleware, crawler)
            if tracer is not None:
                parts.append(_Filter(probe := partial(tracer.probe, position), probe))
        self._steps: list[Any] = []
        for kind, run in groupby(parts, type):
            if kind is _Filter:
                self._steps.append(_Step(partial(_filtered, list(run)), "", is_plain=False, may_wait=False))
            else:
                self._steps += run

    def run(self, spider: Spider) -> AsyncIterator[Any]:
        start = start_method(spider)
        outputs = as_async_generator(start())
        may_wait = not is_built_in(start) or inspect.isasyncgenfunction(getattr(spider, "start_requests", None))
        for step in self._steps:
            if step.is_plain:
                outputs = _through_plain_hook(step, outputs, may_wait)
            else:
                outputs = as_async_generator(step.hook(outputs))
            may_wait = step.may_wait or (may_wait and not step.is_plain)
        return outputs


def _only_filters(middleware: Any) -> bool:
    """Return whether it looks at one output at a time, so that it can share a loop with its neighbours."""
    return predictable.holds_for(middleware, "process_start") and not hasattr(middleware, "process_start_requests")


async def _filtered(filters: list[Any], outputs: AsyncIterator[Any]) -> AsyncIterator[Any]:
    async for output in outputs:
        for keep in filters:
            if isinstance(output, Request):
                output = keep.request(output, None)
            elif output is not None:
                output = keep.item(output, None)
        if output is not None:
            yield output


def _steps_of(middleware: Any, crawler: Crawler | None) -> Iterator[_Step]:
    """The older `process_start_requests` is called unless the middleware has a `process_start` of its own."""
    for name in ("process_start", "process_start_requests"):
        if hook := bind_hook(crawler, middleware, name, 1):
            method = getattr(middleware, name)
            is_async = inspect.isasyncgenfunction(method) or inspect.iscoroutinefunction(method)
            is_plain = inspect.isgeneratorfunction(method) if name == "process_start" else not is_async
            label = f"{name_of(type(middleware))}.{name}"
            yield _Step(hook, label, is_plain, may_wait=not is_plain and not is_built_in(method))
            if not is_built_in(method):
                return


async def _through_plain_hook(step: _Step, source: AsyncIterator[Any], may_wait: bool) -> AsyncIterator[Any]:
    """A plain hook cannot wait. If its source may, the hook is given all of the source at the end."""
    if may_wait:
        logger.info("%s is not asynchronous, so no start request is sent before start() has ended", step.label)
    ahead, failure = [], None
    try:
        async for output in source:
            ahead.append(output)
            if not may_wait:
                break  # only the first can take time, where `start_requests` gives something to wait for
    except Exception as error:
        failure = error
    outputs = step.hook(chain(replay(ahead, failure), _without_waiting(source)))
    if outputs is None:
        raise TypeError(f"{step.label} must return or yield the requests to pass on, but returned None")
    async for output in as_async_generator(outputs):
        yield output


def _without_waiting(source: AsyncIterator[Any]) -> Iterator[Any]:
    while True:
        try:
            next(anext(source).__await__())
        except StopIteration as given:
            output = given.value
        except StopAsyncIteration:
            return
        else:
            raise RuntimeError("A plain start hook cannot wait for its input. Write it as `async def process_start`")
        yield output
