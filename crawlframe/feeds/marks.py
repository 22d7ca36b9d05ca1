"""A place in a feed's file that a job can come back to."""

from __future__ import annotations

import os
import zlib
from typing import NamedTuple

from crawlframe.files import sync

_SAMPLE_BYTES = 4096


class Mark(NamedTuple):
    """The first `length` bytes stay. With `ending` after them, they are a whole document."""

    length: int
    ending: bytes
    checksum: int  # of both ends of those bytes

    @classmethod
    def at(cls, path: str, length: int, ending: bytes | None = None) -> Mark:
        """Without `ending`, it is what the file has after `length`."""
        if not length and not os.path.exists(path):
            return cls(0, b"", 0)
        with open(path, "rb") as file:
            head = file.read(min(length, _SAMPLE_BYTES))
            start = file.seek(max(length - _SAMPLE_BYTES, 0))
            tail = file.read(length - start)
            if start + len(tail) < length:
                raise OSError(f"{path} has become shorter than what was written to it")
            return cls(length, file.read() if ending is None else ending, zlib.crc32(head + tail))

    def fits(self, path: str) -> bool:
        """Tell whether the file is still the one that was marked."""
        try:
            return Mark.at(path, self.length, self.ending).checksum == self.checksum
        except OSError:
            return False

    def is_all_of(self, path: str) -> bool:
        """Tell whether the file is the marked document, and no more."""
        return os.path.exists(path) and os.path.getsize(path) == self.length + len(self.ending) and self.fits(path)

    def cut_back(self, path: str) -> None:
        if os.path.exists(path):
            with open(path, "r+b") as file:
                file.truncate(self.length)
                file.seek(self.length)
                file.write(self.ending)
            sync(path)
