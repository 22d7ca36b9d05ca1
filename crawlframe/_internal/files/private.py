"""Files and folders that only their owner can read, for what may hold credentials. Windows has no such modes."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from crawlframe._internal.files import replacing

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def is_exposed(path: Path | int) -> bool:
    """Return whether the group or others have any right to a file or folder, which may be given by its descriptor."""
    return os.name != "nt" and bool(os.stat(path).st_mode & _OTHERS)


def make_private(*paths: Path | int) -> None:
    """Take all rights from the group and others. What is missing, read-only or another user's is left as it is."""
    for path in paths:
        with suppress(OSError):
            if is_exposed(path):
                os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & ~_OTHERS)


def private_folder(folder: Path, ours: str | None = None) -> None:
    """Make a private folder. One that exists may be the user's, so it keeps its mode.

    `ours` is a pattern for the names that we write there. Those entries become private, and with no others, the folder.
    """
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    if ours is not None and is_exposed(folder):
        entries = list(folder.iterdir())
        own = [entry for entry in entries if re.fullmatch(ours, entry.name)]
        make_private(*([folder] if len(own) == len(entries) else own))


def replace_privately(path: Path, content: bytes, *, is_shared: bool = False, durably: bool = True) -> None:
    """Write a private file, whole or not at all."""
    with replacing(path, is_shared=is_shared, durably=durably) as file:
        make_private(file.fileno())
        file.write(content)
