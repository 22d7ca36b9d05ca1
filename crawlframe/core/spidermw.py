"""The spider middleware chain.

Output runs from the spider towards the engine. A *position* counts middlewares in that direction: an exception at
position n is offered to the middlewares from n on, and the output of one that recovers enters just after it.
"""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.components import name_of
from crawlframe._internal.outputs import is_asynchronous, iterate
from crawlframe._internal.waiting import AWAITABLE, wait_for
from crawlframe.core.startchain import StartChain
from crawlframe.http import Request, Response
from crawlframe.interfaces import ISpiderMiddleware
from crawlframe.middleware import Hook, MiddlewareManager, as_async_generator, replay
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Stage:
    """A source of output, and the neighbours after it that filter one output at a time. They share one loop."""

    position: int
    label: str = ""
    plain_hook: Hook | None = None
    async_hook: Hook | None = None
    request_filters: list[tuple[int, Hook]] = field(default_factory=list)
    item_filters: list[tuple[int, Hook]] = field(default_factory=list)


class SpiderMiddlewareManager(MiddlewareManager):
    component_name = "spider middleware"
    setting = "SPIDER_MIDDLEWARES"
    contract = ISpiderMiddleware

    def __init__(self, *middlewares: Any, crawler: Crawler | None = None) -> None:
        super().__init__(*middlewares, crawler=crawler)
        self.input_hooks = self.hooks("process_spider_input", 1)
        self._start_chain = StartChain(middlewares, crawler, self.tracer)
        outward = middlewares[::-1]
        self.exception_hooks = [self.hook(each, "process_spider_exception", 2) for each in outward]
        self.plans = [self._plan(outward, position) for position in range(len(outward) + 1)]
        self._warn_of_returns = crawler is not None and crawler.settings.getbool("WARN_ON_GENERATOR_RETURN_VALUE")
        self._warned: set[str] = set()

    def _plan(self, outward: tuple[Any, ...], start: int) -> list[_Stage]:
        stages = [_Stage(start)]
        self._add_probe(stages[-1], start)
        for after, middleware in enumerate(outward[start:], start + 1):
            stage = _Stage(after, f"{name_of(type(middleware))}.process_spider_output")
            for name in ("process_spider_output", "process_spider_output_async"):
                if method := _own(middleware, name):
                    is_async = inspect.isasyncgenfunction(method) or inspect.iscoroutinefunction(method)
                    hook = self.hook(middleware, name, 2)
                    if is_async or name.endswith("_async"):
                        stage.async_hook = hook
                    else:
                        stage.plain_hook = hook
            if stage.plain_hook or stage.async_hook:
                stages.append(stage)
            elif hasattr(middleware, "process_spider_output"):
                if keep := _own(middleware, "get_processed_request"):
                    stages[-1].request_filters.append((after, keep))
                if keep := _own(middleware, "get_processed_item"):
                    stages[-1].item_filters.append((after, keep))
            self._add_probe(stages[-1], after)
        return stages

    def _add_probe(self, stage: _Stage, position: int) -> None:
        if self.tracer is not None:
            for filters in (stage.request_filters, stage.item_filters):
                filters.append((position, partial(self.tracer.probe, position)))

    def process_start(self) -> AsyncIterator[Any]:
        """Return the spider's start requests and items as they leave the chain."""
        assert self.crawler is not None
        assert self.crawler.spider is not None
        return self._start_chain.run(self.crawler.spider)

    def warn_of_return(self, generator: Any) -> None:
        name = getattr(generator, "__qualname__", "A callback")
        if self._warn_of_returns and name not in self._warned:
            self._warned.add(name)
            logger.warning("%s is a generator that also returns a value. The value is lost: yield it instead", name)


def _own(middleware: Any, name: str) -> Any:
    """Return a method, or None if the middleware lacks it or the chain can do without it."""
    return None if predictable.holds_for(middleware, name) else getattr(middleware, name, None)


class OutputChain:
    """The way of one response's output through the middlewares."""

    __slots__ = ("_manager", "_origin", "_response", "_unhandled", "pending")

    def __init__(self, manager: SpiderMiddlewareManager, response: Response) -> None:
        self._manager = manager
        self._response = response
        self._unhandled: Exception | None = None
        self._origin: int | None = None  # the position of a filter that raised
        # Output still to go through: where it enters, and the exception that it answers, if any.
        self.pending: deque[tuple[Any, int, Exception | None]] = deque()

    def offer(self, error: Exception, position: int) -> bool:
        """Ask the middlewares from a position on to recover from an exception. Each hears of it once."""
        if self._origin is not None:
            position, self._origin = self._origin, None
        if error is not self._unhandled:
            if self._manager.tracer is not None:
                self._manager.tracer.raised(position, error)
            for after, hook in enumerate(self._manager.exception_hooks[position:], position + 1):
                if hook is not None and (answer := hook(self._response, error)) is not None:
                    self.pending.append((answer, after, error))
                    return True
            self._unhandled = error
        return False

    def forget_error(self) -> None:
        """Drop the error that no middleware took. Its traceback leads back here, and to the response."""
        self._unhandled = None

    async def next_stream(self) -> Any:
        """Return the next pending output as it leaves the chain: a plain iterable, unless a part is asynchronous."""
        output, position, error = self.pending.popleft()
        if error is not None and isinstance(output, AWAITABLE):
            output = await wait_for(output)
            if output is None and not self.offer(error, position):
                raise error
        for stage in self._manager.plans[position]:
            if stage.label:
                output = self._call(stage, output)
            output = self._guard_async(output, stage) if is_asynchronous(output) else self._guard(output, stage)
        return output

    def _call(self, stage: _Stage, stream: Any) -> Any:
        is_async = hasattr(stream, "__aiter__")
        if is_async and stage.async_hook is None:
            return self._call_when_collected(stage, stream)
        try:
            if stage.async_hook is not None and (is_async or stage.plain_hook is None):
                output = stage.async_hook(self._response, stream if is_async else iterate(stream))
            else:
                output = stage.plain_hook(self._response, stream)  # type: ignore[misc]
            if output is None:
                raise TypeError(f"{stage.label} must return or yield the output to pass on, but returned None")
        except Exception as error:
            return replay((), error)
        return output

    async def _call_when_collected(self, stage: _Stage, stream: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """A plain hook cannot wait for asynchronous output, so it is given all of it at the end."""
        collected, failure = [], None
        try:
            async for output in stream:
                collected.append(output)
        except Exception as error:
            failure = error
        async for output in iterate(self._call(stage, replay(collected, failure))):
            yield output

    def _guard(self, source: Any, stage: _Stage) -> Iterator[Any]:
        try:
            outputs = iter(arg_to_iter(source))
            while True:
                try:
                    output = next(outputs)
                except StopIteration as stop:
                    if stop.value is not None:
                        self._manager.warn_of_return(source)
                    return
                if (output := self._filter(output, stage)) is not None:
                    yield output
        except Exception as error:
            if not self.offer(error, stage.position):
                raise

    async def _guard_async(self, source: Any, stage: _Stage) -> AsyncIterator[Any]:
        try:
            async for output in as_async_generator(source):
                if (output := self._filter(output, stage)) is not None:
                    yield output
        except Exception as error:
            if not self.offer(error, stage.position):
                raise

    def _filter(self, output: Any, stage: _Stage) -> Any:
        response = self._response
        for after, keep in stage.request_filters if isinstance(output, Request) else stage.item_filters:
            if output is None:
                break
            try:
                output = keep(output, response)
            except Exception:
                self._origin = after
                raise
        return output
