"""Sitemaps and feeds that are gzip files, as opposed to responses that are compressed on their way."""

from __future__ import annotations

import logging

from crawlframe.http import Response
from crawlframe.http.codings import TooLarge, decompress
from crawlframe.settings import default_settings
from crawlframe.spiders.base import Spider

logger = logging.getLogger(__name__)


def unpack(response: Response, spider: Spider) -> bytes:
    """Give the content of a gzip body, or raise ValueError. The limits are those of a download."""
    limit, warn_size = (_size(response, spider, name) for name in ("DOWNLOAD_MAXSIZE", "DOWNLOAD_WARNSIZE"))
    try:
        body = decompress(response.body, b"gzip", limit)
    except TooLarge:
        raise ValueError(f"Unpacked, {response.url} exceeds DOWNLOAD_MAXSIZE ({limit} bytes)") from None
    except ValueError as error:
        raise ValueError(f"{response.url} is not valid gzip: {error}") from None
    if len(response.body) <= warn_size < len(body):
        logger.warning("Unpacked, %s has %d bytes, above DOWNLOAD_WARNSIZE (%d)", response, len(body), warn_size)
    return body


def _size(response: Response, spider: Spider, setting: str) -> int:
    if response.request is not None and setting.lower() in response.meta:
        return int(response.meta[setting.lower()])
    return spider.settings.getint(setting) if hasattr(spider, "settings") else int(getattr(default_settings, setting))
