"""The input files as a whole: keeping them from being written to, and converting one to UTF-8."""

from __future__ import annotations

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from crawlframe._internal.files import is_stream, replacing
from crawlframe.readers.source import BrokenFile, Source, file_name

_DECLARATION = re.compile(r"""(<\?xml\s[^>]*?encoding\s*=\s*["']|<meta\s[^>]*?charset\s*=\s*["']?)[\w.:-]+""", re.I)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
# Each event, with the number of its first arguments that name files.
_CHANGING = {"open": 1, "os.remove": 1, "os.rename": 2, "os.truncate": 1}


def identity_of(file: Any) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, given a name or a descriptor, or else None."""
    try:
        status = os.stat(file)
    except (OSError, TypeError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class InputGuard:
    """Refuses every change to the input files, until it is lifted.

    A project's pipeline often opens the very file that is being read. Audit events show that, under any name.
    """

    def __init__(self, inputs: Iterable[str | int]) -> None:
        self._identities = set(filter(None, map(identity_of, inputs)))
        sys.addaudithook(self._audit)

    def covers(self, file: Any) -> bool:
        return identity_of(file) in self._identities

    def lift(self) -> None:
        """Guard nothing more. The hook stays, since Python cannot remove it."""
        self._identities.clear()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGING and (event != "open" or arguments[2] & _WRITING):
            for file in filter(self.covers, arguments[: _CHANGING[event]]):
                raise PermissionError(errno.EACCES, "It is being processed, so nothing may change it", str(file))


def convert_to_utf8(path: str, encoding: str | None, target: str) -> str:
    """Convert a file, and return the encoding that it had. The target, or "-", is written only if all goes well."""
    with ExitStack() as stack:
        converted = stack.enter_context(TemporaryFile())
        try:
            source = Source(path, stack, encoding)
            declares = source.first_text.startswith("<")
            for piece in source.pieces():  # the first has the declaration, which must name the new encoding
                converted.write((_DECLARATION.sub(r"\1utf-8", piece) if declares else piece).encode())
                declares = False
        except BrokenFile as fault:
            raise ValueError(f"Cannot read {file_name(path)}: {fault}") from None
        converted.seek(0)
        if target == "-":
            shutil.copyfileobj(converted, sys.stdout.buffer)
        else:
            with open(target, "wb") if is_stream(target) else replacing(Path(target).resolve()) as output:
                shutil.copyfileobj(converted, output)
        return source.encoding or "utf-8"
