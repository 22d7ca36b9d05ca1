"""Putting a body in a file, whole or not at all."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import IO

from crawlframe.files import sync, sync_name


def partial_name() -> str:
    return f".{os.urandom(8).hex()}.part"


def save_whole(target: Path, body: IO[bytes], *, durably: bool = False) -> None:
    """The file gets its name only when it is complete. `durably`: and it outlasts a power cut."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(partial_name())
    try:
        with draft.open("wb") as file:
            shutil.copyfileobj(body, file)
        if durably:
            sync(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if durably:
        sync_name(target)
