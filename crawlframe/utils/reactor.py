"""Installing the Twisted reactor, and checking which one is installed."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress
from typing import Any

from twisted.internet.error import CannotListenError

from crawlframe._internal.extras import require
from crawlframe._internal.garbage import lasting_objects
from crawlframe._internal.waiting import get_reactor, reactor_loop
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import global_object_name

ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"


def is_reactor_installed() -> bool:
    return "twisted.internet.reactor" in sys.modules


def is_asyncio_reactor_installed() -> bool:
    if not is_reactor_installed():
        raise RuntimeError("No reactor is installed yet")
    return reactor_loop() is not None


def set_asyncio_event_loop_policy() -> None:
    """On Windows, choose the kind of event loop that Twisted can run on."""
    if sys.platform == "win32":
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())


def install_reactor(reactor_path: str | type, event_loop_path: str | None = None) -> None:
    """Install the reactor class at `reactor_path`, unless a reactor is installed already."""
    if is_reactor_installed():
        return
    with lasting_objects():
        from twisted.internet import asyncioreactor

    cls = load_object(reactor_path)
    if cls is not asyncioreactor.AsyncioSelectorReactor:
        module = reactor_path.rpartition(".")[0] if isinstance(reactor_path, str) else cls.__module__
        load_object(f"{module}.install")()
        return
    set_asyncio_event_loop_policy()
    loop = None
    if event_loop_path:
        if event_loop_path == "uvloop.Loop":
            require("uvloop", "uvloop")
        loop = load_object(event_loop_path)()
        asyncio.set_event_loop(loop)
    asyncioreactor.install(loop)  # type: ignore[no-untyped-call]


def verify_installed_reactor(reactor_path: str) -> None:
    if not is_reactor_installed():
        raise RuntimeError(f"No reactor is installed. First call install_reactor({reactor_path!r})")
    installed = type(get_reactor())
    if installed is not load_object(reactor_path):
        raise RuntimeError(
            f"The installed reactor ({global_object_name(installed)}) does not match the requested one "
            f"({reactor_path}). Importing twisted.internet.reactor at the top of a module installs the default one: "
            "import it inside the function that uses it, or set TWISTED_REACTOR"
        )


def verify_installed_asyncio_event_loop(loop_path: str) -> None:
    loop = reactor_loop()
    if not isinstance(loop, load_object(loop_path)):
        raise RuntimeError(
            f"The event loop in use ({global_object_name(type(loop))}) does not match ASYNCIO_EVENT_LOOP ({loop_path})"
        )


def listen_tcp(portrange: list[int], host: str, factory: Any) -> Any:
    """Listen on the first free port of `[lowest, highest]`, on that of `[port]`, or on any for `[]`."""
    if len(portrange) > 2:
        raise ValueError(f"A range of ports is at most two numbers, not {portrange!r}")
    lowest, highest = (portrange[0], portrange[-1]) if portrange else (0, 0)
    for port in range(lowest, highest):
        with suppress(CannotListenError):
            return get_reactor().listenTCP(port, factory, interface=host)
    return get_reactor().listenTCP(highest, factory, interface=host)
