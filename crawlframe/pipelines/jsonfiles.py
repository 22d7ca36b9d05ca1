"""Stores items in JSON files that are named by their fields, such as one file for each thread of comments.

Each file is a JSON array that is replaced as a whole, by one process at a time. Fields are scraped text, so each
becomes a part of a name, and never a way to another folder.
"""

from __future__ import annotations

import asyncio
import errno
import json
import math
import os
import re
from collections import defaultdict
from contextlib import AbstractContextManager, closing
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.files import replace_file
from crawlframe._internal.files.locks import Locked, take_lock
from crawlframe._internal.waiting import taskless
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.keys import by_class_name, for_class, is_empty, key_of
from crawlframe.pipelines.storage.server import REPLY_SECONDS, Server
from crawlframe.pipelines.storage.values import Unstorable, as_json, as_text
from crawlframe.pipelines.stores import BAD_PATH
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

_FIELD = re.compile(r"%\((\w+)\)s")
# A dot at either end would hide the file or name a parent. Windows takes the first words for devices.
_UNSAFE = re.compile(r"\A(?=(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).|\A\.|\.\Z|[^\w.-]")
# File systems take 255 for a name, which can hold two fields.
_MOST_BYTES = 120


class PathPattern:
    """A path with fields, such as `threads/%(thread)s.json`. All its paths lie in or below `folder`."""

    def __init__(self, pattern: str) -> None:
        if not pattern.endswith(".json") or "%" in _FIELD.sub("", pattern):
            raise ValueError(f"{pattern!r} must end in .json, and name its fields like this: %(thread)s")
        folder = os.path.dirname(_FIELD.split(pattern)[0])
        self.folder = os.path.abspath(folder)
        self._rest = pattern[len(folder) :].lstrip("/" + os.sep)

    def path_for(self, fields: dict[str, Any]) -> str:
        def fill(found: re.Match[str]) -> str:
            name = found[1]
            if is_empty(fields.get(name)):
                hint = "" if name in fields else did_you_mean(name, list(fields))
                raise Unstorable(f"it has no value for {name!r}, which names its file.{hint}")
            return safe_name(as_text(fields[name]))

        return os.path.join(self.folder, _FIELD.sub(fill, self._rest))


def safe_name(text: str) -> str:
    """Percent-encode what is unsafe, and end a long name in a hash. Texts that differ get names that differ."""
    name = _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
    if len(encoded := name.encode()) <= _MOST_BYTES:
        return name
    digest = blake2b(encoded, digest_size=16).hexdigest()
    return f"{encoded[: _MOST_BYTES - len(digest) - 1].decode(errors='ignore')}~{digest}"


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
        """Accept any path."""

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
        raise UnusableFile(f"the file is no JSON array of objects ({error}). Repair or remove it") from None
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


class JsonFilesPipeline(StoragePipeline[Disk]):
    """Stores each item in the file that its fields name. Items of a class that has no path pass by."""

    url_setting = "JSONFILES_PATH"

    def _make_server(self, url: str) -> Disk:
        setting = self.crawler.settings[self.url_setting]
        try:
            self._patterns = {kind: PathPattern(os.fspath(path)) for kind, path in by_class_name(setting).items()}
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self.url_setting} must be a path, or a dict of paths by item class: {error}") from None
        return Disk([each.folder for each in self._patterns.values()], self.url_setting)

    async def _check(self, collection: str) -> None:
        await asyncio.to_thread(self.server.check_writable)

    @taskless
    async def process_item(self, item: Any, spider: Spider | None = None) -> Any:
        return await super().process_item(item) if for_class(self._patterns, type(item)) else item

    def _record(self, kind: type, fields: dict[str, Any]) -> Record:
        pattern = for_class(self._patterns, kind)
        assert pattern is not None
        record = self._encode(pattern.path_for(fields), self.keys.key(kind, fields), fields)
        self.keys.claim(kind, record.collection, record.key)
        return record._replace(key=Key(self.keys.fields_of(kind), record.key))

    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        return Record(collection, key, as_json(fields, sort=False).encode())

    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        return await asyncio.to_thread(_write_files, records)


def _write_files(records: list[Record]) -> list[tuple[Record, str]]:
    files: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        files[record.collection].append(record)
    refused = []
    for path, members in files.items():
        try:
            merge_into(Path(path), {each.key: each.data for each in members})
        except UnusableFile as error:
            refused += [(each, str(error)) for each in members]
    return refused
