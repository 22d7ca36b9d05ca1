"""The thread that runs the reactor for `run` and `stream`. A reactor cannot restart, so the thread stays."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import twisted.internet
from twisted.python import threadable

from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import get_reactor, reactor_loop
from crawlframe.crawler.process import LIBRARY_THREAD, prepare_reactor
from crawlframe.settings import Settings
from crawlframe.utils.reactor import install_reactor, is_reactor_installed, verify_installed_reactor

_lock = threading.Lock()
_thread: threading.Thread | None = None
_inherited: list[Any] = []  # a forked child must not close the descriptors of its parent's reactor


def running_reactor(settings: Settings) -> Any:
    """Return the reactor that the program runs, or else one that runs on a thread of ours."""
    global _thread
    with _lock:
        if _thread is None and not (is_reactor_installed() and get_reactor()._startedBefore | get_reactor().running):
            starter = _Starter(settings)
            _thread = threading.Thread(target=starter.run, name=LIBRARY_THREAD, daemon=True)
            _thread.start()
            starter.done.wait()
            if starter.error is not None:
                _thread = None
                raise starter.error
    if not get_reactor().running:
        raise RuntimeError(
            "Twisted's reactor has been stopped, as CrawlerProcess does when it ends, and cannot start again. "
            "Use run() or stream() for every crawl of this process, and do not call reactor.stop()"
        )
    return get_reactor()


def is_reactor_thread() -> bool:
    return is_reactor_installed() and get_reactor().running and threadable.ioThread == threading.get_ident()


def stop_own_reactor(seconds: float) -> None:
    """Return what waits for the reactor's shutdown its turn."""
    if _thread is not None and get_reactor().running:
        get_reactor().callFromThread(get_reactor().stop)
        _thread.join(seconds)


class _Starter:
    """Installs the reactor on the new thread, so that its event loop is not that of the caller's thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.error: Exception | None = None
        self.done = threading.Event()

    def run(self) -> None:
        try:
            reactor = self._install()
        except Exception as error:
            self.error = error
            self.done.set()
            return
        reactor.callWhenRunning(self.done.set)
        with suppress(SystemExit, KeyboardInterrupt):
            reactor.run(installSignalHandlers=False)
        # asyncio leaves its loop when a task calls `sys.exit`. The crawl reports that as it does any error.
        while reactor.running and (loop := reactor_loop()) is not None:
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    def _install(self) -> Any:
        if path := self.settings["TWISTED_REACTOR"]:
            with blame(f"Cannot install {path} (from TWISTED_REACTOR)"):
                install_reactor(path, self.settings["ASYNCIO_EVENT_LOOP"])
            verify_installed_reactor(path)
        if (loop := reactor_loop()) is not None:
            if loop.is_running() or loop.is_closed():
                raise RuntimeError(
                    "Twisted's reactor was installed on the program's own event loop, and so cannot run on a thread. "
                    "Leave out install_reactor(): run() and stream() install it themselves"
                )
            asyncio.set_event_loop(loop)
        prepare_reactor(self)
        return get_reactor()


def _forget_parents_reactor() -> None:
    """Have a forked child start a reactor of its own, since a fork copies no thread."""
    global _lock, _thread
    if _thread is not None and is_reactor_installed():
        _inherited.append(sys.modules.pop("twisted.internet.reactor"))
        delattr(twisted.internet, "reactor")
    _lock, _thread = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_reactor)
