"""`History` and `Run`: opening a history, and reading and writing what it keeps of each run."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from crawlframe._internal.files import sync
from crawlframe._internal.files.locks import Locked, take_lock
from crawlframe._internal.files.private import make_private, private_folder
from crawlframe.frontier.database import as_text
from crawlframe.history import pages
from crawlframe.history.archive import Archive
from crawlframe.history.database import FORMAT, Database, HistoryError
from crawlframe.history.items import Items
from crawlframe.history.pages import Page

INDEX = "history.sqlite"

_OUR_FILES = r"history\.(sqlite.*|lock)|warc"
_RUNS = "SELECT number, began, ended, outcome, exit_status, problem, is_accepted FROM runs"

_compact = json.JSONEncoder(separators=(",", ":")).encode


class History:
    """An open history, to be closed or used in `with`. It raises `HistoryError` for any fault of the folder.

    With `write`, it holds the lock that one crawl or command can have at a time. If `spider` is given too, a missing
    history is made. One of another spider is refused.
    """

    def __init__(self, folder: str | Path, *, write: bool = False, spider: str | None = None) -> None:
        self.folder = Path(folder).absolute()
        self._name = str(folder)
        self._lock: sqlite3.Connection | None = None
        try:
            self._open(write, spider)
        except BaseException as error:
            self.close()
            if isinstance(error, Locked):
                raise HistoryError(f"Another crawl is using the history in {folder}. Wait for its end") from None
            if isinstance(error, OSError | sqlite3.Error):
                raise HistoryError(f"Cannot open the history in {folder}: {error}") from None
            raise

    def _open(self, write: bool, spider: str | None) -> None:
        index, absent = self.folder / INDEX, HistoryError(f"There is no history in {self._name}")
        if write and spider:
            private_folder(self.folder, _OUR_FILES)
        elif not index.is_file():
            raise absent
        if write:
            self._lock = take_lock(self.folder / "history.lock", 0)
            if not (index.exists() and index.stat().st_size) and any(self.folder.glob("warc/*")):
                raise HistoryError(
                    f"The history in {self._name} has lost its {INDEX}. Restore it, or name a new folder"
                )
            index.touch(0o600)
            make_private(index, self.folder / "history.lock")
        self.database = database = Database(index)
        if not database.format:
            if not (write and spider):
                raise absent
            database.create(spider)
        if database.format != FORMAT:
            problem = f"has format {database.format}, and this crawlframe reads {FORMAT}. Upgrade crawlframe"
            raise HistoryError(f"The history in {self._name} {problem}")
        self.spider: str = database.value("SELECT spider FROM history")
        if spider not in (None, self.spider):
            problem = f"is that of the spider {self.spider}, not {spider}. Give each spider a folder of its own"
            raise HistoryError(f"The history in {self._name} {problem}")
        self.archive = Archive(self.folder / "warc", database)
        if write:
            self.archive.tidy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop what is not committed, and let go of the lock."""
        for part in (vars(self).get("archive"), vars(self).get("database"), self._lock):
            if part is not None:
                part.close()

    def runs(self) -> list[Run]:
        """Return all runs, the oldest first."""
        return [Run(self, row) for row in self.database.rows(f"{_RUNS} ORDER BY number")]

    def run(self, number: int | None = None) -> Run:
        """Return the run of that number, or else the latest."""
        row = self.database.row(f"{_RUNS} WHERE ?1 IS NULL OR number = ?1 ORDER BY number DESC", number)
        if row is None:
            which = "run" if number is None else f"run {number}. `crawlframe history {self._name}` lists them"
            raise HistoryError(f"The history in {self._name} has no {which}")
        return Run(self, row)

    def baseline(self, before: int | None = None) -> Run | None:
        """Return the last run that was good or accepted, of all or of those before that number."""
        where = "(exit_status = 0 OR is_accepted) AND (?1 IS NULL OR number < ?1)"
        row = self.database.row(f"{_RUNS} WHERE {where} ORDER BY number DESC", before)
        return Run(self, row) if row else None

    def latest_page(self, fingerprint: bytes) -> Page | None:
        """Return the last page that any run has stored for a request, but for errors of the site."""
        where = "fingerprint = ? AND status < 500 AND status != 429"
        row = self.database.row(f"SELECT {pages.COLUMNS} FROM pages WHERE {where} ORDER BY id DESC", fingerprint)
        return Page(self.archive, row) if row else None

    # With the lock

    def begin_run(self, after: Run | None = None) -> Run:
        """Return a new run. If it goes on from another, it starts with all that that one has."""
        write = self.database.write
        number = self.database.insert("INSERT INTO runs (began) VALUES (?)", time.time())
        if after is not None:
            item = "NULL, key, collection, ?1, ?1, 0, step, url, fields"
            write(f"INSERT INTO items SELECT {item} FROM items WHERE ?2 BETWEEN first AND last", number, after.number)
            visit = "?1, page, moment - (SELECT max(moment) FROM visits WHERE run = ?2)"
            write(f"INSERT INTO visits SELECT {visit} FROM visits WHERE run = ?2", number, after.number)
            write("INSERT INTO failures SELECT ?, step FROM failures WHERE run = ?", number, after.number)
        self.database.commit()
        return self.run(number)

    def save(self) -> None:
        """Put all that was written on the disk."""
        self.archive.sync()
        self.database.commit()
        sync(*self.folder.glob(f"{INDEX}-wal"))

    def prune(self, keep: int) -> list[int]:
        """Remove all runs but the last `keep` and the baseline, with what only they need. Return their numbers."""
        database, baseline = self.database, self.baseline()
        old = [run.number for run in self.runs()[:-keep] if baseline is None or run.number != baseline.number]
        for number in old:
            database.write("DELETE FROM runs WHERE number = ?", number)
        for table in ("notes", "visits", "carried", "failures"):
            database.write(f"DELETE FROM {table} WHERE run NOT IN (SELECT number FROM runs)")
        database.write("DELETE FROM pages WHERE id NOT IN (SELECT page FROM visits)")
        database.write(
            "DELETE FROM items WHERE NOT EXISTS (SELECT 1 FROM runs WHERE number BETWEEN first AND last) "
            "AND id NOT IN (SELECT item FROM carried)"
        )
        database.write(
            "WITH RECURSIVE ways (step) AS "
            "(SELECT step FROM items UNION SELECT parent FROM steps JOIN ways USING (step)) "
            "DELETE FROM steps WHERE run NOT IN (SELECT number FROM runs) "
            "AND step NOT IN (SELECT step FROM ways WHERE step IS NOT NULL)"
        )
        self.save()
        self.archive.compact()
        database.value("VACUUM")
        return old


class Run:
    """One crawl in a history. Times are Unix times. Until it has a verdict, `outcome` is "unfinished"."""

    def __init__(self, history: History, row: tuple[Any, ...]) -> None:
        self._history, self._database = history, history.database
        self.number: int = row[0]
        self.began: float = row[1]
        self.ended: float | None = row[2]
        self.outcome: str = row[3]
        self.exit_status: int | None = row[4]
        self.problem: str | None = row[5]
        self.is_accepted = bool(row[6])
        self.items = Items(history.database, self.number)  # iterable, with `len` and `get(key)`

    @property
    def is_good(self) -> bool:
        return self.exit_status == 0

    @property
    def page_count(self) -> int:
        return int(self._database.value("SELECT count(DISTINCT page) FROM visits WHERE run = ?", self.number))

    def pages(self, *, url: str | None = None, fingerprint: bytes | None = None) -> Iterator[Page]:
        """Yield its pages in the order in which they came: all, or those of one URL or request."""
        column, value = ("url", url) if fingerprint is None else ("fingerprint", fingerprint)
        where = f"page = pages.id AND run = ? AND {'? IS NULL' if value is None else f'{column} = ?'}"
        tables = "visits CROSS JOIN pages" if value is None else "pages CROSS JOIN visits"
        query = f"SELECT {pages.COLUMNS} FROM {tables} WHERE {where} ORDER BY moment"
        return (Page(self._history.archive, row) for row in self._database.rows(query, self.number, value))

    def page(self, url: str) -> Page | None:
        """Return the last page that it got from a URL."""
        return next(reversed(list(self.pages(url=url))), None)

    def note(self, name: str) -> Any:
        """Return the JSON value that is kept with it under that name, or None."""
        return json.loads(
            self._database.value("SELECT value FROM notes WHERE run = ? AND name = ?", self.number, name) or "null"
        )

    # With the lock

    def keep_note(self, name: str, value: Any) -> None:
        self._database.write("REPLACE INTO notes VALUES (?, ?, ?)", self.number, name, json.dumps(value))
        self._database.commit()

    def conclude(
        self, outcome: str, exit_status: int | None, problem: str | None = None, *, accepted: bool = False
    ) -> None:
        """Record its verdict, durably. With the status 0, or if it is accepted, it is now the baseline."""
        verdict = time.time(), outcome, exit_status, problem and as_text(problem), accepted
        columns = "ended = ?, outcome = ?, exit_status = ?, problem = ?, is_accepted = ?"
        self._database.write(f"UPDATE runs SET {columns} WHERE number = ?", *verdict, self.number)
        self._history.save()
        self.ended, self.outcome, self.exit_status, self.problem, self.is_accepted = verdict

    def add_page(
        self, fingerprint: bytes, status: int, request: dict[str, Any], traits: dict[str, Any], record: int
    ) -> int:
        """Store a page whose response is that record of the archive. Return its id, for `visit`."""
        rest = _compact({name: value for name, value in request.items() if name != "url"})
        values = fingerprint, as_text(request["url"]), status, rest, _compact(traits), record
        return self._database.insert("INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)

    def visit(self, page: int) -> None:
        """Note that it has got this page."""
        moment = int((time.time() - self.began) * 1e6)
        self._database.write("INSERT OR IGNORE INTO visits VALUES (?, ?, ?)", self.number, page, moment)

    def note_step(self, step: int, parent: int | None) -> None:
        """Note the way by which it came to a request. Of several, the first counts."""
        again = "ON CONFLICT (step) DO UPDATE SET parent = ?2, run = ?3 WHERE run < ?3"
        self._database.write(f"INSERT INTO steps VALUES (?1, ?2, ?3) {again}", step, parent, self.number)

    def note_failure(self, step: int) -> None:
        self._database.write("INSERT OR IGNORE INTO failures VALUES (?, ?)", self.number, step)
