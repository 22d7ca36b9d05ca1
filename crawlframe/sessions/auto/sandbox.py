"""`Sandbox`: keeps a forked copy of the crawl from reaching anything outside itself.

It guards against what an ordinary callback does, such as saving a file or a row. It is no defence against bad intent.
"""

from __future__ import annotations

import gc
import io
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any

# The beginnings of the audit events that change or ask something outside the process.
_OUTWARD_EVENTS = (
    *("socket.", "subprocess.", "shutil.", "sqlite3.", "tempfile.", "webbrowser.", "_thread.start"),
    *("os.chmod", "os.chown", "os.exec", "os.fork", "os.kill", "os.link", "os.mkdir", "os.posix_spawn"),
    *("os.remove", "os.rename", "os.rmdir", "os.symlink", "os.system", "os.truncate", "os.utime"),
)
# The C modules whose objects do so with no such event, some through memory that the crawl shares.
_OUTWARD_MODULES = frozenset(
    {
        *("sqlite3", "_socket", "socket", "_ssl", "mmap", "_multiprocessing", "_dbm", "_gdbm"),
        *("psycopg2", "MySQLdb", "pyodbc", "duckdb", "pycurl", "_queue"),
    }
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class Sandbox:
    """Made in a forked process, it puts a scratch file in the place of each open file and socket but `keep`.

    The process ends after `seconds`. Its own forks can then `enter`, one after the other.
    """

    def __init__(self, keep: int, seconds: int) -> None:
        gc.disable()  # a finalizer of the crawl's might remove a file
        logging.disable()
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        inherited = set(map(int, os.listdir("/dev/fd"))) - {keep}
        with tempfile.NamedTemporaryFile() as scratch:
            unreadable = os.open(scratch.name, os.O_WRONLY | os.O_APPEND)
            self._scratch = os.open(scratch.name, os.O_RDWR)
            for number in inherited - {scratch.fileno(), unreadable, self._scratch}:
                os.dup2(unreadable, number)
        self._files = [
            each for each in gc.get_objects() if issubclass(type(each), io.TextIOWrapper | io.BufferedWriter)
        ]
        self._flush()

    def enter(self, refuse: Callable[[str], object], seconds: int) -> None:
        """Watch the code that follows. `refuse` gets a reason before it reaches outside, and must end the process."""

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and arguments[2] & _WRITING:
                refuse("writes a file")
            elif event.startswith(_OUTWARD_EVENTS):
                refuse(f"reaches outside the process ({event})")

        def profile(frame: Any, event: str, function: Any) -> None:
            if event == "c_call":
                module = str(function.__module__ or type(function.__self__).__module__).partition(".")[0]
                if module in _OUTWARD_MODULES:
                    refuse(f"reaches outside the process ({module})")

        os.ftruncate(self._scratch, 0)
        signal.alarm(seconds)
        sys.addaudithook(audit)
        sys.setprofile(profile)

    def leave(self) -> bytes:
        """Return a digest of what was printed, or written to files that were open already."""
        sys.setprofile(None)
        self._flush()
        return blake2b(os.pread(self._scratch, os.fstat(self._scratch).st_size, 0)).digest()

    def _flush(self) -> None:
        for file in self._files:
            with suppress(Exception):
                file.flush()
