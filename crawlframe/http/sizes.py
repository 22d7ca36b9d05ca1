"""How large a reply may be.

A limit that the user sets holds for every body. The default one follows what a body will cost in memory.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from crawlframe.http.response import Response
from crawlframe.http.response.text import TextResponse
from crawlframe.http.spool import DOWNLOAD_TO, pieces_of

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings

# For a body that goes from its temporary file to another file, and so costs no memory.
MAX_SAVED_BYTES = 1024 * 1024 * 1024
# A tag, an attribute, or a JSON list or object takes up to 300 bytes once it is parsed, however short it is.
MAX_NODES = 3_000_000
# In meta: true if the body is only going to be copied to a store.
STORED = "_body_is_stored"
WAY_OUT = "To allow more, set DOWNLOAD_MAXSIZE, or download_maxsize in the request's meta"

_NODE_MARKS = b"<=[{"


class SizeLimits:
    """The limits on the size of a reply.

    `given` is DOWNLOAD_MAXSIZE if the user has set it. Without settings there is no limit.
    """

    def __init__(self, settings: BaseSettings | None) -> None:
        self._usual = 0 if settings is None else settings.getint("DOWNLOAD_MAXSIZE")
        self._saves = settings is not None and settings.getbool("DOWNLOAD_TO_ENABLED")
        self.given = self._usual if settings is None or settings.getpriority("DOWNLOAD_MAXSIZE") else None

    def most_bytes(self, meta: Mapping[str, Any]) -> int:
        """Return the limit for a request's body, packed or unpacked. 0 is none."""
        limit: int | None = meta.get("download_maxsize", self.given)
        if limit is not None or "download_maxsize" in meta:
            return limit or 0
        return MAX_SAVED_BYTES if self._goes_to_a_file(meta) else self._usual

    def too_many_nodes(self, response: Response, meta: Mapping[str, Any]) -> str | None:
        """Return the reason to refuse a text whose parsed form would not fit in memory, if it is one."""
        if response.body_size <= MAX_NODES or not isinstance(response, TextResponse):
            return None
        if self.given is not None or "download_maxsize" in meta or self._goes_to_a_file(meta):
            return None
        if b"Content-Encoding" in response.headers or _count_nodes(response.open_body()) <= MAX_NODES:
            return None
        return f"{response.url} has over {MAX_NODES:,} tags and attributes, too many to parse in memory. {WAY_OUT}"

    def _goes_to_a_file(self, meta: Mapping[str, Any]) -> bool:
        return STORED in meta or bool(self._saves and meta.get(DOWNLOAD_TO))


def _count_nodes(body: IO[bytes]) -> int:
    return sum(len(piece) - len(piece.translate(None, _NODE_MARKS)) for piece in pieces_of(body))
