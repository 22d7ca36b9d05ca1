"""The base of the managers that hold an ordered table of components, and what their chains share."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pprint import pformat
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from crawlframe._internal.components import bind_hook, load_components, name_of
from crawlframe._internal.outputs import iterate

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.http import Request, Response

logger = logging.getLogger(__name__)

_M = TypeVar("_M", bound="MiddlewareManager")
Hook = Callable[..., Any]


class Tracing(Protocol):
    """An observer of the chains, set as `crawler.tracer` before they are built. Only `explain` has one."""

    def wrap(self, component: Any, name: str, hook: Hook) -> Hook:
        """Return what the chain should call in place of a component's hook."""

    def probe(self, position: int, output: Any, response: Response | None) -> Any:
        """Record and return a request or item that has passed that many spider middlewares on its way out."""

    def raised(self, position: int, error: Exception) -> None:
        """Record an exception at that position among the spider middlewares. The spider's is 0."""

    def downloaded(self, request: Request, result: Response | Exception) -> Response | None:
        """Record a download's result before any middleware has it. Return it if it is a response."""

    def refused(self, request: Request, receiver: Any, error: BaseException) -> None:
        """Record that a receiver of `request_scheduled`, or with None the engine, kept a request out of the queue."""

    def stops(self, request: Request, reason: str) -> None:
        """Record why the running component is about to drop a request."""

    def notes(self, request: Request, remark: str) -> None:
        """Record a decision of the running component that shows in neither the request nor its result."""


def tracer_of(owner: Any) -> Tracing | None:
    """Return the tracer of a component's or spider's crawl, or None. A component may have no crawler."""
    return getattr(getattr(owner, "crawler", None), "tracer", None)


class MiddlewareManager:
    component_name: ClassVar[str]
    setting: ClassVar[str]
    contract: ClassVar[Any]

    def __init__(self, *middlewares: Any, crawler: Crawler | None = None) -> None:
        self.crawler = crawler
        self.middlewares = middlewares
        self.tracer = tracer_of(self)

    @classmethod
    def from_crawler(cls: type[_M], crawler: Crawler) -> _M:
        components = load_components(crawler, cls.setting, cls.contract)
        names = pformat([name_of(type(component)) for component in components])
        logger.info("Enabled %ss:\n%s", cls.component_name, names, extra={"crawler": crawler})
        return cls(*components, crawler=crawler)

    def hooks(self, name: str, arguments: int) -> list[tuple[Hook, str]]:
        """Return the hooks of that name in the table's order, each with a label for messages."""
        return [
            (hook, f"{name_of(type(component))}.{name}")
            for component in self.middlewares
            if (hook := self.hook(component, name, arguments))
        ]

    def hook(self, component: Any, name: str, arguments: int) -> Hook | None:
        """Return a component's hook as the chain calls it, or None if it has none."""
        hook = bind_hook(self.crawler, component, name, arguments)
        return self.tracer.wrap(component, name, hook) if hook and self.tracer else hook


def as_async_generator(output: Any) -> AsyncIterator[Any]:
    return output if inspect.isasyncgen(output) else iterate(output)


def replay(outputs: Iterable[Any], error: Exception | None) -> Iterator[Any]:
    """Yield collected output again, and then the exception that ended it."""
    yield from outputs
    if error is not None:
        raise error
