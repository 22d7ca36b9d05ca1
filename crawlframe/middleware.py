"""The base of the managers that hold an ordered table of components, and what their chains share."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pprint import pformat
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from crawlframe.components import bind_hook, load_components, name_of
from crawlframe.outputs import iterate

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_M = TypeVar("_M", bound="MiddlewareManager")
Hook = Callable[..., Any]


class MiddlewareManager:
    component_name: ClassVar[str]
    setting: ClassVar[str]
    contract: ClassVar[Any]

    def __init__(self, *middlewares: Any, crawler: Crawler | None = None) -> None:
        self.crawler = crawler
        self.middlewares = middlewares

    @classmethod
    def from_crawler(cls: type[_M], crawler: Crawler) -> _M:
        components = load_components(crawler, cls.setting, cls.contract)
        names = pformat([name_of(type(component)) for component in components])
        logger.info("Enabled %ss:\n%s", cls.component_name, names, extra={"crawler": crawler})
        return cls(*components, crawler=crawler)

    def hooks(self, name: str, arguments: int) -> list[tuple[Hook, str]]:
        """Give the hooks of that name in the table's order, each with a label for messages."""
        return [
            (hook, f"{name_of(type(component))}.{name}")
            for component in self.middlewares
            if (hook := bind_hook(self.crawler, component, name, arguments))
        ]


def as_async_generator(output: Any) -> AsyncIterator[Any]:
    return output if inspect.isasyncgen(output) else iterate(output)


def replay(outputs: Iterable[Any], error: Exception | None) -> Iterator[Any]:
    """Give collected output again, and then the exception that ended it."""
    yield from outputs
    if error is not None:
        raise error
