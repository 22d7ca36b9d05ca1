"""Writing a file whole or not at all, and so that it outlasts a power cut."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from crawlframe._internal.files.locks import WriterLock

# The names of an open file descriptor. Whatever is behind it, the shell has opened it.
_DESCRIPTOR = r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+"


def sync(*paths: str | Path) -> None:
    """Put the content of files on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)  # Windows syncs only for a writer
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_name(path: str | Path) -> None:
    """Put a new file's name on the disk, where the file system can."""
    with suppress(OSError):
        sync(Path(path).parent)


def is_stream(path: str | Path) -> bool:
    """Return whether a path leads to something that can be written to but not replaced, such as a pipe or a device."""
    if not os.path.exists(path):
        return False
    return not os.path.isfile(path) or bool(re.fullmatch(_DESCRIPTOR, os.path.abspath(path)))


def partial_name() -> str:
    return f".{os.urandom(8).hex()}.part"


def adopt_permissions(file: Path, model: Path) -> None:
    """Give a new file the mode, the group and the owner of another, as far as that is allowed."""
    with suppress(OSError, AttributeError):  # Windows has no owners
        status = model.stat()
        file.chmod(status.st_mode & 0o777 | 0o600)
        os.chown(file, -1, status.st_gid)
        os.chown(file, status.st_uid, -1)


class Draft:
    """A file beside the real one, which takes its place and its permissions when it is whole.

    A file has one draft at a time, and one that a kill has left is reused. With `is_shared`, others may be replacing
    the file too, and each draft has a name of its own. Without `durably`, it does not wait for the disk.
    """

    def __init__(self, path: Path, *, is_shared: bool = False, durably: bool = True) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._target, self._durably = path, durably
        self._path = path.with_name(partial_name() if is_shared else f".{path.name}.draft")
        self._lock = None if is_shared else WriterLock(self._path, alone=True)
        self._is_ours = True
        file: Any = self._path.open("w+b")
        file.raw.name = str(path)  # gzip writes it into its header
        self.file: IO[bytes] = file
        adopt_permissions(self._path, path)

    def commit(self) -> None:
        self.file.close()
        if self._durably:
            sync(self._path)
        self._path.replace(self._target)
        self._let_go()
        if self._durably:
            sync_name(self._target)

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        if self._is_ours:
            self._path.unlink(missing_ok=True)
            self._let_go()

    def _let_go(self) -> None:
        self._is_ours = False
        if self._lock is not None:
            self._lock.release()


@contextmanager
def replacing(path: Path, *, is_shared: bool = False, durably: bool = True) -> Iterator[IO[bytes]]:
    """Yield a `Draft`'s file to write to. After an error, the real one is as it was."""
    draft = Draft(path, is_shared=is_shared, durably=durably)
    try:
        yield draft.file
        draft.commit()
    finally:
        draft.discard()


def copy_file(source: Path, target: Path) -> None:
    """Replace `target` with a copy of `source`, whole or not at all."""
    with replacing(target.resolve()) as copy, source.open("rb") as file:
        shutil.copyfileobj(file, copy)


def replace_file(path: Path, content: bytes, *, is_shared: bool = False) -> None:
    with replacing(path, is_shared=is_shared) as file:
        file.write(content)
