"""Stores items in JSON files that are named by their fields, such as one file for each thread of comments."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe.pipelines.jsonfiles.disk import Disk, Key, UnusableFile, merge_into
from crawlframe.pipelines.jsonfiles.paths import PathPattern
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.keys import by_class_name, for_class
from crawlframe.pipelines.storage.values import as_json
from crawlframe.waiting import taskless

if TYPE_CHECKING:
    from crawlframe.spiders import Spider


class JsonFilesPipeline(StoragePipeline[Disk]):
    """A record's collection is its file. Items of a class that has no path pass by."""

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
