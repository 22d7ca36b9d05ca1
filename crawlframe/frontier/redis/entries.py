"""A request as the text that Redis holds: "HOST PRIORITY LANE ID PAYLOAD".

The middle three have fixed widths and no space between them, so that entries sort by host and then by rank. The script
gives the id, which counts up in a FIFO lane and down in a LIFO one.
"""

from __future__ import annotations

import math
import re
from base64 import b64decode, b64encode
from typing import NamedTuple
from urllib.parse import quote, unquote

from crawlframe.frontier import Ordering
from crawlframe.frontier.codec import Record
from crawlframe.frontier.redis.messages import Addition

_ID_AT, _ID_END = 17, 33
_MIDDLE = 2**63
_IS_WORD = re.compile(r"[\w.:-]*", re.ASCII).fullmatch


def word(text: object) -> str:
    """Return any text, such as a host's, as ASCII with no space."""
    text = str(text)
    return text if _IS_WORD(text) else quote(text, safe=":", errors="surrogatepass")


def from_word(text: str) -> str:
    return unquote(text, errors="surrogatepass")


def key_text(key: bytes) -> str:
    return b64encode(key).decode().rstrip("=")


def milliseconds(seconds: float) -> int:
    return math.ceil(min(max(seconds, 0), 1e9) * 1000)


class Payload(NamedTuple):
    """Its text is "FLAGS ORIGIN ITEMS CALLBACK ERRBACK JSON", where any but the last can be empty."""

    record: Record
    is_start: bool = False
    has_failed: bool = False  # it is queued again after failing
    origin: str = ""  # the id of the request that it stands for, as a retry, a redirect or a failure queued again
    known_items: tuple[bytes, ...] = ()  # the keys of the items that it gave before it failed
    is_rerun: bool = False  # a worker that was taken for dead may still be running it, or its origin

    def text(self) -> str:
        callback, errback, data = self.record
        flags = "s" * self.is_start + "f" * self.has_failed + "r" * self.is_rerun
        items = ",".join(map(key_text, self.known_items))
        return f"{flags} {self.origin} {items} {word(callback or '')} {word(errback or '')} {data.decode()}"

    @classmethod
    def read(cls, text: str) -> Payload:
        """Text that is damaged gives a record that cannot be decoded."""
        try:
            flags, origin, items, callback, errback, data = text.split(" ", 5)
            known = tuple(b64decode(f"{each}==") for each in items.split(",")) if items else ()
        except ValueError:
            return cls(Record(None, None, text.encode()))
        record = Record(from_word(callback) or None, from_word(errback) or None, data.encode())
        return cls(record, "s" in flags, "f" in flags, origin, known, "r" in flags)


class Entry(NamedTuple):
    host: str  # as a word
    id: str
    payload: Payload

    @classmethod
    def read(cls, text: str) -> Entry:
        host, rank, payload = text.split(" ", 2)
        return cls(host, rank[_ID_AT:_ID_END], Payload.read(payload))


def addition(host: str, priority: int, payload: Payload, ordering: Ordering) -> Addition:
    """Return what the script needs to queue a request, but for how to tell that it is new. The host is a word."""
    has_lane = payload.is_start and ordering.start_newest_first is not None
    place = min(max(_MIDDLE - priority, 0), 2 * _MIDDLE - 1)
    return {
        "head": f"{host} {place:016x}{has_lane:d}",
        "lifo": bool(ordering.start_newest_first if has_lane else ordering.newest_first),
        "payload": payload.text(),
    }
