"""Locks that end with their process, so that a kill leaves none behind."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if sys.platform != "win32":
    import fcntl

if TYPE_CHECKING:
    from sqlite3 import Connection


class Locked(OSError):
    """Another process, or another crawl in this one, has the lock."""

    WRITER = "another crawl or feed is writing to that file. Give each a file of its own"


def take_lock(path: Path, seconds: float) -> Connection:
    """Hold an empty file until the result is closed. The lock is SQLite's: it works everywhere, and no fork has it."""
    import sqlite3

    lock = sqlite3.connect(path, timeout=seconds, isolation_level=None)
    try:
        lock.execute("PRAGMA journal_mode=OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if "locked" in str(error):
            raise Locked(f"{path} is locked") from None
        raise
    return lock


class WriterLock:
    """Shows other writers that a file is open, so that none replaces it. It makes the file if there is none.

    Windows needs no lock, since it refuses to replace an open file. A file system with no locks gives no protection.
    """

    def __init__(self, path: str | Path, *, alone: bool = False) -> None:
        self._descriptor: int | None = None
        while sys.platform != "win32":
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            self._lock(alone=alone)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._descriptor), os.stat(path)):
                    return
            self.release()  # its last holder has just replaced or renamed it

    def _lock(self, *, alone: bool) -> None:
        if self._descriptor is None:
            return
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            self.release()
            raise Locked(Locked.WRITER) from None
        except OSError:
            return

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # a fork has the descriptor too
            os.close(descriptor)

    close = __del__ = release
