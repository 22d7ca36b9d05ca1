"""The WARC files of a history, and the index of their records. Each process of a run adds to a file of its own."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

from crawlframe._internal.files import sync, sync_name
from crawlframe._internal.files.private import make_private, private_folder
from crawlframe.history import warc
from crawlframe.history.database import Database, HistoryError
from crawlframe.http.spool import PIECE_BYTES
from crawlframe.version import __version__


class Damaged(HistoryError):
    """A record cannot be read."""


class Archive:
    """Holds each body once. A further response with that body is a revisit record."""

    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._database = database
        self._file: IO[bytes] | None = None
        self._file_id = 0

    def _path(self, file: int, run: int) -> Path:
        return self._folder / f"run{run:06}-{file:06}.warc.gz"

    def read(self, record: int) -> warc.Record:
        """Return a record, and for a revisit with the original's body."""
        query = (
            "SELECT file, run, start, length, original FROM records JOIN files ON file = files.id WHERE records.id = ?"
        )
        file, run, start, length, original = self._database.row(query, record)
        path = self._path(file, run)
        try:
            with path.open("rb") as stream:
                stream.seek(start)
                found = warc.read_record(stream, length)
        except (OSError, ValueError, LookupError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Damaged(f"The record at byte {start} of {path} is damaged: {cause}") from None
        return found if original is None else found._replace(body=self.read(original).body)

    # Writing

    def add(self, run: int, response: warc.Message, request: dict[str, Any]) -> int:
        """Write a response, and the stored request unless it is a GET. Return the id."""
        file = self._file or self._open(run)
        start, digest = file.tell(), response.digest
        original = self._original(digest) if response.size else None
        head = warc.http_head(warc.status_line(response.status), response.headers)
        fields = {
            "WARC-Type": "response" if original is None else "revisit",
            "WARC-Record-ID": warc.new_id(),
            "WARC-Target-URI": request["url"],
            "WARC-Payload-Digest": warc.labelled(digest),
            "Content-Type": "application/http; msgtype=response",
        }
        if original is None:
            warc.write_record(file, fields, len(head) + response.size, chain([head], warc.pieces(response.body)))
        else:
            warc.write_record(file, fields | original[1], len(head), [head])
        if "method" in request:
            _write_request(file, request, fields["WARC-Record-ID"])
        file.flush()
        place = self._file_id, start, file.tell() - start
        kind = (digest, None) if original is None else (None, original[0])
        return self._database.insert("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)", *place, *kind)

    def _original(self, digest: bytes) -> tuple[int, dict[str, str]] | None:
        """Return a sound record that has this payload, and the fields by which a revisit refers to it."""
        if (record := self._database.value("SELECT max(id) FROM records WHERE digest = ?", digest)) is None:
            return None
        try:
            fields = self.read(record).fields
        except Damaged:
            return None
        return record, {
            "WARC-Profile": warc.REVISIT_PROFILE,
            "WARC-Refers-To": fields["WARC-Record-ID"],
            "WARC-Refers-To-Target-URI": fields["WARC-Target-URI"],
            "WARC-Refers-To-Date": fields["WARC-Date"],
        }

    def _open(self, run: int) -> IO[bytes]:
        self._file_id = self._database.insert("INSERT INTO files (run) VALUES (?)", run)
        self._database.commit()  # so that a file which a kill leaves is known
        private_folder(self._folder)
        path = self._path(self._file_id, run)
        file = self._file = path.open("wb")
        make_private(file.fileno())
        sync_name(path)
        info = f"software: crawlframe/{__version__}\r\nformat: WARC File Format 1.1\r\n".encode()
        fields = {"WARC-Type": "warcinfo", "WARC-Filename": path.name, "Content-Type": "application/warc-fields"}
        warc.write_record(file, fields, len(info), [info])
        return file

    def sync(self) -> None:
        """Put the open files of all processes on the disk."""
        if self._file is not None:
            self._file.flush()
        paths = [self._path(*row) for row in self._database.rows("SELECT id, run FROM files WHERE NOT is_closed")]
        sync(*filter(Path.exists, paths))

    def finish(self) -> None:
        """Put this process's file on the disk, and note that it is whole."""
        if self._file is not None:
            self.sync()
            self.close()
            self._database.write("UPDATE files SET is_closed = 1 WHERE id = ?", self._file_id)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):  # what counts has been flushed
                file.close()

    # Under the writer's lock, while no run is under way

    def tidy(self) -> None:
        """Cut each file that was not closed back to its last record on the index, and remove those with none."""
        database = self._database
        for file, run in list(database.rows("SELECT id, run FROM files WHERE NOT is_closed")):
            path = self._path(file, run)
            if (end := database.value("SELECT max(start + length) FROM records WHERE file = ?", file)) is None:
                path.unlink(missing_ok=True)
                database.write("DELETE FROM files WHERE id = ?", file)
                continue
            if path.exists() and path.stat().st_size > end:
                os.truncate(path, end)
            database.write("UPDATE files SET is_closed = 1 WHERE id = ?", file)
        database.commit()

    def compact(self) -> None:
        """Drop the records that no page needs. The others of their files are copied to new ones."""
        database = self._database
        needed = "SELECT record FROM pages UNION SELECT original FROM records JOIN pages ON record = records.id"
        database.write(f"CREATE TEMP TABLE needed AS {needed}")
        unneeded = "id NOT IN (SELECT record FROM needed WHERE record IS NOT NULL)"
        files = f"SELECT id, run FROM files WHERE id IN (SELECT file FROM records WHERE {unneeded})"
        for file, run in list(database.rows(files)):
            query = f"SELECT id, start, length FROM records WHERE file = ? AND NOT {unneeded} ORDER BY start"
            kept, path = list(database.rows(query, file)), self._path(file, run)
            if kept and not path.exists():
                continue
            if kept:
                self._copy(path, kept, self._open(run))
            database.write("DELETE FROM records WHERE file = ?", file)
            database.write("UPDATE files SET is_closed = 0 WHERE id = ?", file)
            database.commit()
            database.value("PRAGMA wal_checkpoint(FULL)")  # the old file goes only when the index is on the disk
            self.tidy()
        database.write("DROP TABLE needed")
        database.commit()

    def _copy(self, path: Path, records: list[tuple[int, int, int]], target: IO[bytes]) -> None:
        with path.open("rb") as source:
            for record, start, length in records:
                move = "UPDATE records SET file = ?, start = ? WHERE id = ?"
                self._database.write(move, self._file_id, target.tell(), record)
                source.seek(start)
                for left in range(length, 0, -PIECE_BYTES):
                    target.write(source.read(min(left, PIECE_BYTES)))
        self.finish()


def _write_request(file: IO[bytes], request: dict[str, Any], response_id: str) -> None:
    """Without it, other tools would take the response for that of a GET."""
    host, _, path = request["url"].partition("://")[2].partition("/")
    block = warc.http_head(f"{request['method']} /{path} HTTP/1.1", {b"Host": [host.encode()]})
    block += request.get("body", "").encode(errors="surrogateescape")
    fields = {
        "WARC-Type": "request",
        "WARC-Target-URI": request["url"],
        "WARC-Concurrent-To": response_id,
        "Content-Type": "application/http; msgtype=request",
    }
    warc.write_record(file, fields, len(block), [block])
