"""Giving a feed's file new content without a moment in which the old is lost."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from crawlframe.files import sync, sync_name


class Draft:
    """A file beside the real one, which takes its place when it is whole. One that a kill has left is reused."""

    def __init__(self, path: str | Path) -> None:
        self._target = Path(path).resolve()
        self._target.parent.mkdir(parents=True, exist_ok=True)
        self._path = self._target.with_name(f".{self._target.name}.draft")
        file: Any = self._path.open("w+b")
        file.raw.name = str(self._target)  # gzip writes it into its header
        self.file: IO[bytes] = file
        with suppress(OSError):
            shutil.copymode(self._target, self._path)

    def commit(self) -> None:
        self.file.close()
        sync(self._path)
        self._path.replace(self._target)
        sync_name(self._target)

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        self._path.unlink(missing_ok=True)


@contextmanager
def redrafting(path: str | Path) -> Iterator[IO[bytes]]:
    draft = Draft(path)
    try:
        yield draft.file
        draft.commit()
    except BaseException:
        draft.discard()
        raise


def copy_start(source: IO[bytes], target: IO[bytes], length: int) -> None:
    source.seek(0)
    while length and (chunk := source.read(min(length, 1 << 20))):
        target.write(chunk)
        length -= len(chunk)


class HeldOutput:
    """Stands for a file that is not to be emptied yet. Afterwards, `write` is the file's own."""

    def __init__(self) -> None:
        self._held = BytesIO()
        self.write: Any = self._held.write

    def release(self, file: IO[bytes]) -> None:
        file.write(self._held.getvalue())
        self.write = file.write
