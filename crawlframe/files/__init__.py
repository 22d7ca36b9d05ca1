"""Writing files so that they outlast a power cut."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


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


def replace_file(path: Path, content: bytes, *, is_shared: bool = False) -> None:
    """Give a file new content, whole or not at all. With `is_shared`, other processes may be doing the same."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.new" if is_shared else f"{path.name}.new")
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)
    sync_name(path)
