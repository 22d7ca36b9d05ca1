"""Sitemaps and feeds that are gzip files, as opposed to responses that are compressed on their way."""

from __future__ import annotations

import gzip
import logging
import re
import zlib
from io import BytesIO

from crawlframe.http import Response, TextResponse
from crawlframe.http.codings import TooLarge, decompress
from crawlframe.http.sizes import WAY_OUT, SizeLimits
from crawlframe.settings import Settings
from crawlframe.spiders.base import Spider

logger = logging.getLogger(__name__)

_MARKUP = re.compile(rb"[^!-~]*<")


def decompress_file(response: Response, spider: Spider) -> bytes:
    """Return the content of a gzip body, or raise ValueError. The limits are those of a download."""
    settings = getattr(spider, "settings", None) or Settings()
    meta = {} if response.request is None else response.meta
    limits, own = SizeLimits(settings), {name: meta[name] for name in ["download_maxsize"] if name in meta}
    limit, warn_size = limits.most_bytes(own), meta.get("download_warnsize", settings.getint("DOWNLOAD_WARNSIZE"))
    compressed = response.body
    try:
        body = decompress(compressed, b"gzip", limit)
        if body.startswith(compressed[:3]):  # a server has compressed the file once more, and does not say so
            compressed, body = body, decompress(body, b"gzip", limit)
    except TooLarge:
        raise ValueError(f"Unpacked, {response.url} exceeds DOWNLOAD_MAXSIZE ({limit} bytes). {WAY_OUT}") from None
    except ValueError as error:
        raise ValueError(f"{response.url} is not valid gzip: {error}") from None
    if refusal := limits.too_many_nodes(TextResponse(response.url, body=body), own):
        raise ValueError(refusal)
    if _is_cut_short(compressed, len(body)):
        logger.warning("%s is a gzip file that is cut short, so its end is missing", response.url)
        if not _MARKUP.match(body):  # that shows where it was cut, but half a line looks like a whole one
            body = body[: body.rfind(b"\n") + 1]
    if len(response.body) <= warn_size < len(body):
        logger.warning("Unpacked, %s has %d bytes, above DOWNLOAD_WARNSIZE (%d)", response, len(body), warn_size)
    return body


def _is_cut_short(compressed: bytes, size: int) -> bool:
    """Return whether a gzip file lacks its end. A whole one usually ends with its size (RFC 1952 2.3)."""
    if compressed.endswith((size % 2**32).to_bytes(4, "little")):
        return False
    try:
        with gzip.open(BytesIO(compressed)) as file:
            file.seek(size + 1)
    except EOFError:
        return True
    except (OSError, zlib.error):  # junk, or a wrong checksum
        pass
    return False
