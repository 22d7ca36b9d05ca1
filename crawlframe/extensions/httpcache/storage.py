"""What the built-in storages share: the key, the lifetime and the stamp of an entry.

Entries are laid out as Scrapy's are. Ours also bear a stamp: the format's version, and a checksum of the content.
"""

from __future__ import annotations

import logging
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any
from zlib import crc32

from crawlframe._internal.files.private import make_private, private_folder
from crawlframe.http import Request, Response
from crawlframe.settings import BaseSettings, default_settings
from crawlframe.utils.project import data_path
from crawlframe.utils.response import response_from_dict

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

logger = logging.getLogger(__package__)

FORMAT_VERSION = 1

# Entries name a standard response class by its public path in Scrapy, so that either program can replay them.
_OWN_CLASSES, _STORED_CLASSES = "crawlframe.http.", "scrapy.http."


class UnreadableEntry(Exception):
    """An entry is damaged, or is of a newer format."""


class BaseCacheStorage:
    def __init__(self, settings: BaseSettings) -> None:
        self.cachedir = data_path(settings["HTTPCACHE_DIR"])
        private_folder(Path(self.cachedir))
        if settings["HTTPCACHE_DIR"] == default_settings.HTTPCACHE_DIR:  # another may be a folder of the user's
            make_private(Path(self.cachedir))
        self.expiration_secs = settings.getint("HTTPCACHE_EXPIRATION_SECS")

    def open_spider(self, spider: Spider) -> None:
        self._fingerprinter = spider.crawler.request_fingerprinter
        logger.info("Using the HTTP cache in %s", self.cachedir, extra={"spider": spider})

    def close_spider(self, spider: Spider) -> None:
        pass

    def _key(self, request: Request) -> str:
        fingerprint: bytes = self._fingerprinter.fingerprint(request)
        return fingerprint.hex()

    def _has_expired(self, timestamp: float) -> bool:
        return 0 < self.expiration_secs < time() - timestamp


def check_version(version: int, place: object) -> None:
    if version > FORMAT_VERSION:
        raise UnreadableEntry(
            f"{place} has the cache format {version}, and this crawlframe knows formats up to {FORMAT_VERSION}. "
            "It is left as it is: upgrade crawlframe, or set another HTTPCACHE_DIR"
        )


def checksum(*parts: bytes) -> int:
    total = 0
    for part in parts:
        total = crc32(part, total)
    return total


def check_content(expected: int, place: object, *parts: bytes) -> None:
    if checksum(*parts) != expected:
        raise UnreadableEntry(f"{place} is damaged: its content is not what was written")


def to_record(response: Response) -> dict[str, Any]:
    return _with_classes(response.to_dict(), _OWN_CLASSES, _STORED_CLASSES)


def from_record(record: dict[str, Any]) -> Response:
    return response_from_dict(_with_classes(record, _STORED_CLASSES, _OWN_CLASSES))


def _with_classes(record: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    path = record.get("_class") or ""
    return record | {"_class": new + path.rpartition(".")[2]} if path.startswith(old) else record
