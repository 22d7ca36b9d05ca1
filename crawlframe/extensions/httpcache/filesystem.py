"""The HTTP cache as folders of plain files.

An entry is written in a staging folder and renamed into place. One that it replaces steps aside first, and is taken
back if the process died between the two renames.
"""

from __future__ import annotations

import gzip
import os
import pickle
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import time
from typing import IO, TYPE_CHECKING, Any

from crawlframe._internal.files.private import make_private, private_folder
from crawlframe.extensions.httpcache.storage import (
    FORMAT_VERSION,
    BaseCacheStorage,
    UnreadableEntry,
    check_content,
    check_version,
    checksum,
    from_record,
    to_record,
)
from crawlframe.http import Headers, Request, Response
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

Opener = Callable[[Path, str], IO[bytes]]

_STAGING = ".staging"
_ASIDE = ".old"
# A younger folder in staging may be that of another process, still at work.
_ABANDONED_SECONDS = 3600
# The files that the checksum covers.
_RESPONSE_FILES = ("response_headers", "response_body", "response_data")
# How the first bytes of `pickled_meta` tell whether an entry is compressed.
_OPENERS: dict[bytes, Any] = {b"\x1f": gzip.open, b"\x80": open}


class FilesystemCacheStorage(BaseCacheStorage):
    """Keeps each entry as the folder HTTPCACHE_DIR/spider/first two digits/fingerprint."""

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        self.use_gzip = settings.getbool("HTTPCACHE_GZIP")
        self._open: Any = gzip.open if self.use_gzip else open

    def open_spider(self, spider: Spider) -> None:
        super().open_spider(spider)
        if (entries := Path(self.cachedir, spider.name)).is_dir():
            private_folder(entries, ours="[0-9a-f]{2}")
        make_private(Path(self.cachedir, _STAGING))
        for folder in Path(self.cachedir, _STAGING).glob("*"):
            with suppress(OSError):
                if time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)

    def retrieve_response(self, spider: Spider, request: Request) -> Response | None:
        meta = self._read_meta(spider, request)
        if meta is None:
            return None
        entry = Path(self._get_request_path(spider, request))
        is_stamped = "format" in meta
        has_data = is_stamped or (entry / "response_data").exists()  # older versions of Scrapy wrote none
        headers, body, *data = content = self._read(entry, *_RESPONSE_FILES[: 3 if has_data else 2])
        if is_stamped:
            check_content(meta["checksum"], entry, *content)
        record = {"url": meta["response_url"], "status": meta["status"], "headers": _parse(headers), "body": body}
        response = from_record(record | (pickle.loads(data[0]) if data else {}))
        request.meta["cache_timestamp"] = meta["timestamp"]
        return response

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        entry = Path(self._get_request_path(spider, request))
        check_version(self._version_of(entry), entry)
        staged = Path(self.cachedir, _STAGING, os.urandom(12).hex())
        private_folder(staged)
        try:
            for name, content in _files(request, response).items():
                with self._open(staged / name, "wb") as file:
                    file.write(content)
            _put_in_place(staged, entry)
        except BaseException:
            shutil.rmtree(staged, ignore_errors=True)
            raise

    def _get_request_path(self, spider: Spider, request: Request) -> str:
        key = self._key(request)
        return os.path.join(self.cachedir, spider.name, key[:2], key)

    def _read_meta(self, spider: Spider, request: Request) -> dict[str, Any] | None:
        """Return the entry's metadata, or None if there is no entry or it has expired."""
        entry = Path(self._get_request_path(spider, request))
        if not entry.exists():
            try:
                os.rename(f"{entry}{_ASIDE}", entry)
            except OSError:
                return None
        meta = self._load_meta(entry)
        check_version(meta.get("format", 0), entry)
        return None if self._has_expired(meta["timestamp"]) else meta

    def _load_meta(self, entry: Path) -> dict[str, Any]:
        (content,) = self._read(entry, "pickled_meta")
        try:
            return dict(pickle.loads(content))
        except Exception as error:
            raise UnreadableEntry(f"{entry} is damaged: {error}") from error

    def _version_of(self, entry: Path) -> int:
        try:
            return int(self._load_meta(entry).get("format", 0))
        except UnreadableEntry:
            return 0

    def _read(self, entry: Path, *names: str) -> list[bytes]:
        """Read an entry's files as they were written, whatever HTTPCACHE_GZIP is now."""
        try:
            opener = self._open
            if opener in _OPENERS.values():
                with open(entry / "pickled_meta", "rb") as file:
                    opener = _OPENERS.get(file.read(1), opener)
            return [_read_file(opener, entry / name) for name in names]
        except Exception as error:
            raise UnreadableEntry(f"{entry} is damaged: {error}") from error


def _read_file(opener: Opener, path: Path) -> bytes:
    with opener(path, "rb") as file:
        return file.read()


def _files(request: Request, response: Response) -> dict[str, bytes]:
    record = to_record(response)
    url, status, body = record.pop("url"), record.pop("status"), record.pop("body")
    headers = response.headers.to_string()
    if _parse(headers) == record["headers"]:  # not so where a value holds a line break
        del record["headers"]
    content = headers, body, pickle.dumps(record, protocol=4)
    meta = {"url": request.url, "method": request.method, "status": status, "response_url": url, "timestamp": time()}
    meta |= {"format": FORMAT_VERSION, "checksum": checksum(*content)}
    return {
        **dict(zip(_RESPONSE_FILES, content, strict=True)),
        "request_headers": request.headers.to_string(),
        "request_body": request.body,
        "meta": repr(meta).encode(),
        "pickled_meta": pickle.dumps(meta, protocol=4),
    }


def _parse(lines: bytes) -> dict[bytes, list[bytes]]:
    fields = (line.partition(b":") for line in lines.split(b"\r\n") if line)
    return dict(Headers((name, value.removeprefix(b" ")) for name, _, value in fields).items())


def _put_in_place(staged: Path, entry: Path) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    if not entry.exists():
        staged.rename(entry)
        return
    aside = Path(f"{entry}{_ASIDE}")
    shutil.rmtree(aside, ignore_errors=True)
    entry.rename(aside)
    staged.rename(entry)
    shutil.rmtree(aside, ignore_errors=True)
