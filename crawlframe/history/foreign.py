"""The responses in another tool's WARC files, found by request. warcio reads them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from crawlframe._internal.extras import require
from crawlframe.history.archive import Damaged
from crawlframe.history.database import HistoryError
from crawlframe.http import Headers, Request, Response
from crawlframe.http.spool import Spool, gather, pieces_of
from crawlframe.responsetypes import responsetypes
from crawlframe.utils.request import fingerprint

_INDEX = """
CREATE TABLE responses (id, concurrent, fingerprint, status, digest, is_revisit, file, start);
CREATE TABLE requests (id, concurrent, fingerprint);
"""
# A response is that of a GET unless a request record, which either of the two may name, says otherwise.
_FINISH = """
CREATE INDEX requests_by_id ON requests (id);
CREATE INDEX requests_by_response ON requests (concurrent);
UPDATE responses SET fingerprint = coalesce(
    (SELECT fingerprint FROM requests WHERE concurrent = responses.id),
    (SELECT fingerprint FROM requests WHERE id = responses.concurrent),
    fingerprint
);
CREATE INDEX responses_by_fingerprint ON responses (fingerprint);
CREATE INDEX responses_by_digest ON responses (digest);
"""


class ForeignPage(NamedTuple):
    status: int
    files: WarcFiles
    place: tuple[int, int]
    original: str | None  # for a revisit, the digest of its payload

    def response(self, request: Request) -> Response:
        return self.files.response(self, request)


class WarcFiles:
    """One WARC file, or all in a folder. They are read once for an index, which is kept in a temporary file."""

    def __init__(self, place: Path) -> None:
        self._paths = [place] if place.is_file() else sorted(filter(_is_warc, place.rglob("*.warc*")))
        if not self._paths:
            raise HistoryError(f"{place} has no file that ends in .warc or .warc.gz")
        self._iterator = require("warcio.archiveiterator", "history").ArchiveIterator
        self._index = sqlite3.connect("")
        self._index.executescript(_INDEX)
        for number in range(len(self._paths)):
            with self._records(number, 0) as records:
                for record in records:
                    self._enter(record, records, number)
        self._index.executescript(_FINISH)

    @contextmanager
    def _records(self, file: int, start: int) -> Iterator[Any]:
        try:
            with self._paths[file].open("rb") as stream:
                stream.seek(start)
                yield self._iterator(stream)
        except Exception as error:  # warcio lets those of zlib and of its parsers through
            raise Damaged(f"{self._paths[file]} is damaged, or no WARC file: {str(error).strip()[:200]}") from None

    def _enter(self, record: Any, records: Any, file: int) -> None:
        field, head = record.rec_headers.get_header, record.http_headers
        ids, url = (field("WARC-Record-ID"), field("WARC-Concurrent-To")), field("WARC-Target-URI")
        if not head or (request := _request(url)) is None:
            _require_whole(record)
            return
        if record.rec_type == "request" and head.protocol != "GET":
            request = request.replace(method=head.protocol, body=record.content_stream().read())
            self._index.execute("INSERT INTO requests VALUES (?, ?, ?)", (*ids, fingerprint(request)))
        _require_whole(record)
        if (
            record.rec_type in ("response", "revisit")
            and head.get_statuscode().isdecimal()
            and not field("WARC-Truncated")
        ):
            facts = int(head.get_statuscode()), field("WARC-Payload-Digest"), record.rec_type == "revisit"
            row = *ids, fingerprint(request), *facts, file, records.get_record_offset()
            self._index.execute("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def find(self, request: Request) -> list[ForeignPage]:
        """Return the last response to a request, or the last good one. The files may be those of many crawls."""
        query = (
            "SELECT status, file, start, CASE WHEN is_revisit THEN coalesce(digest, '') END FROM responses "
            "WHERE fingerprint = ? AND status != 304 ORDER BY status >= 500, rowid DESC LIMIT 1"
        )
        rows = self._index.execute(query, (fingerprint(request.replace(sid=None)),))
        return [ForeignPage(status, self, (file, start), original) for status, file, start, original in rows]

    def response(self, page: ForeignPage, request: Request) -> Response:
        headers, body = self._read(page.place)
        if page.original is not None:
            query = "SELECT file, start FROM responses WHERE digest = ? AND NOT is_revisit"
            if (place := self._index.execute(query, (page.original,)).fetchone()) is None:
                raise Damaged(f"The record of {request.url} refers to an earlier one, which is in none of these files")
            original, body = self._read(place)
            headers.setlist(b"Content-Encoding", original.getlist(b"Content-Encoding"))
            if not headers.getlist(b"Content-Encoding"):
                headers.pop(b"Content-Encoding", None)
        cls = responsetypes.from_args(headers, request.url, body=body.start() if isinstance(body, Spool) else body)
        return cls(request.url, page.status, headers, body, request=request)

    def _read(self, place: tuple[int, int]) -> tuple[Headers, bytes | Spool]:
        """Return a record's headers and its body as a handler gives it: out of its chunks, but still compressed."""
        with self._records(*place) as records:
            record, headers = next(records), Headers()
            for name, value in record.http_headers.headers:
                headers.appendlist(name, value)
            headers.pop(b"Transfer-Encoding", None)
            record.http_headers.remove_header("Content-Encoding")
            return headers, gather(pieces_of(record.content_stream()), None, None)

    def close(self) -> None:
        self._index.close()


def _is_warc(path: Path) -> bool:
    return path.name.endswith((".warc", ".warc.gz")) and path.is_file()


def _request(url: str | None) -> Request | None:
    try:
        return Request(url) if url and url.startswith("http") else None
    except ValueError:
        return None


def _require_whole(record: Any) -> None:
    """Read the rest of a record. warcio says nothing of one that is cut short."""
    for _ in pieces_of(record.raw_stream):
        pass
    if record.raw_stream.limit > 0:
        raise ValueError(f"the record of {record.rec_headers.get_header('WARC-Target-URI')} is cut short")
