"""What a visit needs of the library that drives the browser. All else is done over Chromium's DevTools protocol."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

Message = dict[str, Any]


class Tab(Protocol):
    """A wait or an action raises TimeoutError when its time is up, and PageActionError when it cannot be done."""

    async def send(self, method: str, /, **parameters: Any) -> Message:
        """Run a DevTools command in this tab, or raise DevToolsError."""

    def on(self, event: str, listener: Callable[[Message], None]) -> None:
        """Listen for a DevTools event of this tab."""

    async def cookies(self) -> list[Message]:
        """Return all cookies of the tab's context, with the fields that DevTools has for them."""

    async def wait_for(self, selector: str, state: str, seconds: float) -> None:
        """Wait until the first match is attached, detached, visible or hidden."""

    async def act(self, name: str, selector: str, arguments: list[str], seconds: float) -> None:
        """Click, fill, hover, press or select on the first match, once it is ready for that."""

    async def call(self, function: Callable[..., Any], arguments: list[Any], seconds: float) -> Any:
        """Run a user's function on the library's own object for this tab."""

    async def close(self) -> None:
        """Close the tab, and the windows that it opened."""


class Browser(Protocol):
    """A context is a set of cookies and storage, with a proxy. Its handle means something only to the browser."""

    async def open_context(self, proxy: str | None) -> Any: ...

    async def close_context(self, context: Any) -> None: ...

    async def open_tab(self, context: Any) -> Tab: ...

    async def ping(self) -> None:
        """Raise if the browser or its driver is gone."""

    async def close(self) -> None:
        """End every process, whatever state they are in."""


def is_xpath(selector: str) -> bool:
    return selector.startswith(("/", "(", "./"))
