"""The bottom line of the terminal, redrawn in place.

It is drawn from the reactor and not from a thread, so it stands still while a debugger has the prompt.
"""

from __future__ import annotations

import os
import sys
from typing import Any

_ERASE = "\r\x1b[K"


class StatusLine:
    """Shows one part for each owner. Whatever else is printed erases the line first."""

    def __init__(self) -> None:
        self._parts: dict[object, str] = {}
        self._streams: dict[str, _MakingWay] = {}
        self._drawn = False
        self._mid_line = False

    def show(self, owner: object, text: str) -> None:
        if not self._parts:
            for name in ("stdout", "stderr"):
                if name == "stderr" or (sys.stdout is not None and sys.stdout.isatty()):
                    self._streams[name] = _MakingWay(getattr(sys, name), self)
                    setattr(sys, name, self._streams[name])
        self._parts[owner] = text
        if not self._mid_line:
            self._put(_ERASE + " | ".join(self._parts.values())[: self._columns() - 1])
            self._drawn = True

    def remove(self, owner: object) -> None:
        self._parts.pop(owner, None)
        self.make_way("")
        if not self._parts:
            for name, stream in self._streams.items():
                if getattr(sys, name) is stream:
                    setattr(sys, name, stream.wrapped)
            self._streams.clear()

    def make_way(self, text: str) -> None:
        if self._drawn:
            self._drawn = False
            self._put(_ERASE)
        if text:
            self._mid_line = not text.endswith("\n")

    def _put(self, text: str) -> None:
        terminal = self._streams["stderr"].wrapped
        terminal.write(text)
        terminal.flush()

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._streams["stderr"].wrapped.fileno()).columns or 80
        except OSError:
            return 80


class _MakingWay:
    def __init__(self, wrapped: Any, line: StatusLine) -> None:
        self.wrapped = wrapped
        self._line = line

    def write(self, text: str) -> Any:
        self._line.make_way(text)
        return self.wrapped.write(text)

    def __getattr__(self, name: str) -> Any:
        self._line.make_way("")  # `input` and `.buffer` write past this object
        return getattr(self.wrapped, name)


status_line = StatusLine()
