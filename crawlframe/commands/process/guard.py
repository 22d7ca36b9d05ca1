"""Keeping the input from being written to.

A feed is not the only danger: a project's pipeline often opens, for writing, the very file that is being read. So
Python's audit events are watched, which see that whoever does it and under whatever name.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterable
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
# Each event, with the number of its first arguments that name files.
_CHANGING = {"open": 1, "os.remove": 1, "os.rename": 2, "os.truncate": 1}


def identity_of(file: Any) -> tuple[int, int] | None:
    """Give what is the same for all names and descriptors of a regular file."""
    try:
        status = os.stat(file)
    except (OSError, TypeError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class Guard:
    def __init__(self, inputs: Iterable[str | int]) -> None:
        self._identities = set(filter(None, map(identity_of, inputs)))
        sys.addaudithook(self._audit)

    def covers(self, file: Any) -> bool:
        return identity_of(file) in self._identities

    def lift(self) -> None:
        """Python has no way to remove the hook."""
        self._identities.clear()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGING and (event != "open" or arguments[2] & _WRITING):
            for file in filter(self.covers, arguments[: _CHANGING[event]]):
                raise PermissionError(errno.EACCES, "It is being processed, so nothing may change it", str(file))
