"""gzip files, such as sitemaps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.http.codings import decompress

if TYPE_CHECKING:
    from crawlframe.http import Response


def gzip_magic_number(response: Response) -> bool:
    return response.body.startswith(b"\x1f\x8b\x08")


def gunzip(data: bytes, *, max_size: int = 0) -> bytes:
    """Unpack as much as there is. Raise `gzip.BadGzipFile`, or `http.codings.TooLarge` past `max_size` bytes."""
    try:
        return decompress(data, b"gzip", max_size)
    except ValueError as error:
        from gzip import BadGzipFile

        raise BadGzipFile(f"The data is not valid gzip: {error}") from None
