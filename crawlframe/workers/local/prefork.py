"""Workers that are forked from the command's process before it has run any of the user's code.

They share the framework's imports, which take longer than all the rest of a worker's start. Each sleeps until
`launch` gives it a configuration, and then runs the command line as any worker does. One never needed exits.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from argparse import ArgumentError, ArgumentParser
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from crawlframe._internal.garbage import lasting_objects
from crawlframe.settings import default_settings

# Ctrl+C and a service manager signal the whole group. Only the parent is to act on that.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
CONFIG_VARIABLE = "CRAWLFRAME_WORKER"

_SHARED_MODULES = (
    "crawlframe.core.downloader.handlers.http11",
    "crawlframe.core.scheduler",
    "crawlframe.dupefilters",
    "crawlframe.selector.browser",
    "crawlframe.workers.local.child",
    "crawlframe.workers.local.parent",
    "twisted.internet.asyncioreactor",  # with TLS, which each worker would otherwise import for itself
)
_SHARED_COMPONENTS = ("DOWNLOADER_MIDDLEWARES_BASE", "EXTENSIONS_BASE", "SPIDER_MIDDLEWARES_BASE")
_POLL_SECONDS = 0.01


class ForkedProcess:
    """What the pool uses of a `subprocess.Popen`."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # the user's code has reaped it, so its status is lost
                pid, status = self.pid, 0
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def wait(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(_POLL_SECONDS)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


class Preforked(NamedTuple):
    process: ForkedProcess
    pipe: socket.socket  # our end
    descriptor: int  # of its end, in its process

    def wake(self, environment: dict[str, str]) -> None:
        """Give it what a process that was started now would inherit."""
        data = json.dumps([environment, sys.path]).encode()
        self.pipe.sendall(len(data).to_bytes(4, "big") + data)


preforked: list[Preforked] = []


def prefork(arguments: list[str]) -> None:
    """Fork the workers that a command line asks for. This also returns in each of them, once it is needed."""
    count = _workers_in(arguments)
    # A fork is not safe beside a thread, such as a debugger's, nor with the system libraries of macOS.
    if count < 2 or CONFIG_VARIABLE in os.environ or sys.platform != "linux" or threading.active_count() > 1:
        return
    components = [str(path) for name in _SHARED_COMPONENTS for path in getattr(default_settings, name)]
    with lasting_objects():
        for module in (*_SHARED_MODULES, *(path.rpartition(".")[0] for path in components)):
            import_module(module)
    gc.freeze()  # or a collection would copy every shared page
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # a worker lifts it once it has handlers
    for _ in range(count):
        try:
            ours, theirs = socket.socketpair()
            pid = os.fork()
        except OSError:  # `launch` tries its own way, and reports the error
            break
        if not pid:
            ours.close()
            _sleep_until_needed(theirs)
            return
        with theirs:
            preforked.append(Preforked(ForkedProcess(pid), ours, theirs.fileno()))
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _workers_in(arguments: list[str]) -> int:
    """Return 0 where in doubt: the command itself reads its flags later, and reports what is wrong with them."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--workers", type=int, default=0)
    with suppress(ArgumentError):
        if arguments[:1] in (["crawl"], ["runspider"], ["site"]):
            return int(parser.parse_known_args(arguments)[0].workers)
    return 0


def _sleep_until_needed(pipe: socket.socket) -> None:
    while preforked:
        preforked.pop().pipe.close()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        size = int.from_bytes(pipe.recv(4, socket.MSG_WAITALL), "big")
        environment, sys.path[:] = json.loads(pipe.recv(size, socket.MSG_WAITALL))
    except (OSError, ValueError):  # the command has ended
        os._exit(0)
    os.environ.clear()
    os.environ.update(environment)
    pipe.detach()
