"""GridFS as the store of the files and images pipelines. The contract is `interfaces.IFilesStore`."""

from __future__ import annotations

import asyncio
import mimetypes
import os
from contextlib import suppress
from datetime import timezone
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.extras import require
from crawlframe.pipelines.mongo import MongoServer
from crawlframe.pipelines.stores import checksum_of, inside

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

bson, gridfs = require("bson", "mongo"), require("gridfs", "mongo")

_NEWEST_FIRST = [("uploadDate", -1), ("_id", -1)]
# Each upload's time limit counts on a share of the link.
_UPLOADS_AT_ONCE = 4


class GridFSFilesStore:
    """The store for `mongodb://host/database[.bucket]`. A file replaces the one of its name once it is complete."""

    def __init__(self, uri: str, setting: str = "FILES_STORE") -> None:
        self.server = MongoServer(uri, setting)
        name = self.server.suffix or "fs"
        self._bucket = gridfs.AsyncGridFSBucket(self.server.database, name)
        self._files = self.server.database[f"{name}.files"]
        self._turns = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    @classmethod
    def configured(cls, uri: str, settings: BaseSettings, setting: str) -> GridFSFilesStore:
        return cls(uri, setting)

    async def open_store(self, crawler: Crawler) -> None:
        await self.server.open(crawler, partial(self.server.check_writable, self._files.name))
        crawler.signals.connect(self.server.close, signals.spider_closed)

    async def persist_file(self, path: str, buf: IO[bytes], info: Any, meta: Any = None, headers: Any = None) -> None:
        name, identifier, has_tried = inside(path), bson.ObjectId(), False
        kind = (headers or {}).get("Content-Type") or mimetypes.guess_type(f"/{name}")[0]
        metadata = {**(meta or {}), "contentType": kind or "application/octet-stream", "checksum": checksum_of(buf)}

        async def upload() -> None:
            nonlocal has_tried
            if has_tried:
                await self._delete(identifier)  # the chunks that got through
            has_tried = True
            buf.seek(0)
            await self._bucket.upload_from_stream_with_id(identifier, name, buf, metadata=metadata)

        async with self._turns:
            await self.server.patiently(upload, buf.seek(0, os.SEEK_END))
        await self.server.patiently(partial(self._delete_older, name))

    async def _delete_older(self, name: str) -> None:
        """Delete all but the newest. With "all but ours", two workers could delete each other's file."""
        for older in await self._files.find({"filename": name}, ["_id"], sort=_NEWEST_FIRST, skip=1).to_list():
            await self._delete(older["_id"])

    async def _delete(self, identifier: Any) -> None:
        with suppress(gridfs.NoFile):
            await self._bucket.delete(identifier)

    async def stat_file(self, path: str, info: Any) -> dict[str, Any]:
        file = await self.server.patiently(
            partial(self._files.find_one, {"filename": inside(path)}, sort=_NEWEST_FIRST)
        )
        if file is None:
            return {}
        uploaded = file["uploadDate"]
        return {
            "last_modified": uploaded.replace(tzinfo=uploaded.tzinfo or timezone.utc).timestamp(),
            "checksum": (file.get("metadata") or {}).get("checksum") or file.get("md5"),
        }
