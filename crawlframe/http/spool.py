"""A large body waits in a temporary file, so that downloads take bounded memory whatever their size."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader, BytesIO, RawIOBase
from itertools import chain
from threading import Lock
from typing import IO, Any

from crawlframe.exceptions import DownloadCancelledError

MAX_BYTES_IN_MEMORY = 8 * 1024 * 1024
PIECE_BYTES = 64 * 1024

# In meta: the file to save the body in.
DOWNLOAD_TO = "download_to"
# In meta: a size after which the rest of the body is of no use, and need not be fetched or unpacked.
ENOUGH_BYTES = "_enough_bytes"


def target_path(given: object) -> str:
    """Check the value of `download_to`."""
    path = os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else ""
    if not os.path.basename(path) or "\0" in path or (os.path.exists(path) and not os.path.isfile(path)):
        raise DownloadCancelledError(f"download_to must be the path of a file, such as 'files/a.zip', not {given!r}")
    return path


class Spool:
    """The file has no name, so nothing is left of it after any stop. It lies beside `target`, a `download_to`."""

    def __init__(self, target: object = None) -> None:
        from tempfile import TemporaryFile

        self.size = 0
        self._lock = Lock()
        self._folder = os.path.dirname(os.path.abspath(target_path(target))) if target else None
        with self._naming_the_folder():
            if self._folder:
                os.makedirs(self._folder, exist_ok=True)
            try:
                self._file: IO[bytes] = TemporaryFile(dir=self._folder)  # noqa: SIM115
            except FileNotFoundError:  # no temporary folder is writable, as in a read-only container
                self._file = BytesIO()
        weakref.finalize(self, _discard, self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        """A response may be pickled or copied with a request that carries it."""
        return Spool, (), self.read_at(0, self.size)

    def __setstate__(self, body: bytes) -> None:
        self.write([body])

    def write(self, pieces: Iterable[bytes]) -> None:
        with self._naming_the_folder():
            self.size += sum(map(self._file.write, pieces))
            self._file.flush()

    def open(self) -> IO[bytes]:
        """Return a file that reads the body from its start. Closing it leaves the spool as it is."""
        return _BodyFile(_Reader(self))

    def read_at(self, position: int, size: int) -> bytes:
        with self._lock:  # stores read in threads
            self._file.seek(position)
            return self._file.read(size)

    def start(self) -> bytes:
        """Return enough of the body to tell what it is."""
        return self.read_at(0, PIECE_BYTES)

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = self._folder or "the temporary folder (TMPDIR)"
            raise DownloadCancelledError(f"Cannot write a large body to {place}: {error}") from None


class _BodyFile(BufferedReader):
    """A spooled body, opened for reading.

    It stands in for the BytesIO of a small body, whose own two methods a store may call.
    """

    def getvalue(self) -> bytes:
        position = self.tell()
        self.seek(0)
        whole = self.read()
        self.seek(position)
        return whole

    def getbuffer(self) -> memoryview:
        return memoryview(self.getvalue())


class _Reader(RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._spool.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read(self._spool.size)

    def _read(self, size: int) -> bytes:
        data = self._spool.read_at(self._position, size)
        self._position += len(data)
        return data


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


def gather(pieces: Iterator[bytes], enough: int | None, target: object) -> bytes | Spool:
    """Join the pieces of a body, or `enough` bytes of them: in memory, or in a spool if they are too much for that."""
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece)
        if enough and size >= enough:
            break
        if size > MAX_BYTES_IN_MEMORY:
            spool = Spool(target)
            spool.write(chain(kept, pieces))
            return spool
    return b"".join(kept)


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")
