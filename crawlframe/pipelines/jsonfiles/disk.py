"""The files of `JsonFilesPipeline`. Each is a JSON array that is replaced as a whole, by one process at a time."""

from __future__ import annotations

import errno
import json
import math
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, NamedTuple

from crawlframe.files import replace_file
from crawlframe.files.locks import Locked, take_lock
from crawlframe.pipelines.storage.keys import key_of
from crawlframe.pipelines.storage.server import REPLY_SECONDS, Server
from crawlframe.pipelines.storage.values import as_json
from crawlframe.pipelines.stores import BAD_PATH


class Key(NamedTuple):
    fields: tuple[str, ...]
    value: str


class UnusableFile(ValueError):
    """A file cannot take items, and is left as it is."""


class Disk(Server):
    title = "JSON"
    reply_seconds = math.inf  # a thread cannot be cancelled

    def __init__(self, folders: list[str], setting: str) -> None:
        self._folders = folders
        super().__init__(", ".join(folders), setting)

    def _check_url(self, url: str) -> None:
        """Any path will do."""

    def _prepare(self, url: str) -> None:
        self.name = f"the folder {url}"

    def check_writable(self) -> None:
        for folder in self._folders:
            with _locked(Path(folder)):
                pass

    def _will_pass(self, error: Exception) -> bool:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        return is_full or isinstance(error, Locked)

    async def _disconnect(self) -> None:
        """Nothing stays open between writes."""


def merge_into(path: Path, items: dict[Key, bytes]) -> None:
    """Put each item in the place of the one that has its key, or else at the end."""
    new, key_fields = dict(items), {key.fields for key in items}
    try:
        with _locked(path.parent):
            lines = []
            for old in _read(path):
                keys = (Key(fields, key_of(old, fields)) for fields in key_fields)
                key = next((each for each in keys if each in new), None)
                lines.append(new.pop(key) if key else as_json(old, sort=False).encode())
            replace_file(path, b"[\n%b\n]\n" % b",\n".join([*lines, *new.values()]))
    except ValueError as error:
        raise UnusableFile(f"the file is no JSON array of objects ({error}). Mend or remove it") from None
    except OSError as error:
        if error.errno in BAD_PATH:
            raise UnusableFile(error.strerror) from None
        raise


def _read(path: Path) -> list[dict[str, Any]]:
    items = json.loads(path.read_bytes()) if path.exists() else []
    if not (isinstance(items, list) and all(isinstance(each, dict) for each in items)):
        raise ValueError("it holds other JSON")
    return items


def _locked(folder: Path) -> AbstractContextManager[object]:
    folder.mkdir(parents=True, exist_ok=True)
    return closing(take_lock(folder / ".lock", REPLY_SECONDS))
