"""A job directory: its lock, its database, and the checks that come before anything in it is changed."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crawlframe._internal.files import sync, sync_name
from crawlframe._internal.files.locks import Locked, take_lock
from crawlframe._internal.files.private import is_exposed, make_private, private_folder
from crawlframe.exceptions import JobError
from crawlframe.frontier.database import Database
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"crfj", "big")
_FEED_FILES = r".+\.spool|replaced-.+"
_CACHE_KILOBYTES = 32_000
# `crawlframe job` touches the lock for an instant, to see whether it is held.
_LOCK_WAIT_SECONDS = 0.5


class Status(NamedTuple):
    spider: str
    state: str
    reason: str | None
    saved_at: float

    @property
    def saved(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.saved_at))


class JobStore:
    def __init__(self, directory: str | Path, lock_wait: float = _LOCK_WAIT_SECONDS) -> None:
        self.directory = Path(directory).absolute()
        self.path = self.directory / "job.sqlite"
        self.feeds_folder = self.directory / "feeds"
        self.workers_folder = self.directory / "workers"  # a job directory for each, with only its snapshots
        self._draft = self.path.with_suffix(".new")
        self._name = str(directory)
        self._lock_wait = lock_wait
        self._lock_path = self.directory / "job.lock"
        self._lock: sqlite3.Connection | None = None
        self._database: Database | None = None
        self._is_new = False  # `open` made the database
        self._new_folders: list[Path] = []

    def refusal(self, cause: str) -> JobError:
        return JobError(f"Cannot use the job directory {self._name}: {cause}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise self.refusal(str(error)) from None
        except (sqlite3.DatabaseError, UnicodeError) as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, detail: str) -> JobError:
        return self.refusal(
            f"{self.path.name} is damaged ({detail}). Restore a copy, or start afresh in another folder"
        )

    def open(self, spider: Spider | None) -> tuple[Database, Status]:
        """Take the job for this process, making it if it is new. Without a spider, take any spider's job."""
        try:
            with self._explained():
                if not self.path.exists():
                    self._check_is_vacant()
                    self._new_folders = [
                        each for each in (self.directory, *self.directory.parents) if not each.exists()
                    ]
                    private_folder(self.directory)
                self._take_lock()
                if not self.path.exists():
                    self._is_new = True
                    self._create(spider.name if spider else "")
                with self.reading() as (reader, status):
                    self._check(reader, status, spider)
                self._keep_private()
                connection = sqlite3.connect(self.path, isolation_level=None)
                # With less than FULL, a power cut could take back a checkpoint that a feed has built on.
                for pragma in ("synchronous=FULL", f"cache_size=-{_CACHE_KILOBYTES}", "journal_size_limit=67108864"):
                    connection.execute(f"PRAGMA {pragma}")
                self._database = Database(connection)
        except BaseException:
            self.take_back()
            raise
        return self._database, status

    def _check_is_vacant(self) -> None:
        if self.directory.is_file():
            raise self.refusal("it is a file")
        if (self.directory / "requests.queue").is_dir():
            raise self.refusal("it holds a job of Scrapy's. Finish that with Scrapy, or name another folder")
        if self.path.with_name(f"{self.path.name}-wal").exists():
            raise self._damaged("the file is missing, though its log is there")

    def _keep_private(self) -> None:
        """A directory that was there before may hold the user's own files, so only the job's become private."""
        make_private(*self.directory.glob(f"{self.path.name}*"), self._lock_path)
        if is_exposed(self.directory):
            private_folder(self.feeds_folder, ours=_FEED_FILES)

    def _take_lock(self) -> None:
        try:
            self._lock = take_lock(self._lock_path, self._lock_wait)
        except Locked:
            raise self.refusal("another crawl is using it. Stop that one, or name another folder") from None

    def is_in_use(self) -> bool:
        try:
            with closing(sqlite3.connect(f"{self._lock_path.as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.Error as error:
            return "locked" in str(error)
        return False

    def _create(self, spider_name: str) -> None:
        """Build the database under another name, so that a file of the real name is either whole or damaged."""
        draft = self._draft
        for leftover in self.directory.glob(f"{draft.name}*"):
            leftover.unlink()
        draft.touch(0o600)  # it will hold cookies
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.executescript(
                f"PRAGMA synchronous=OFF; PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={FORMAT}; BEGIN;"
                + Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
                + "COMMIT;"
            )
            connection.execute("INSERT INTO job (spider, saved_at) VALUES (?, ?)", (spider_name, time.time()))
            connection.execute("PRAGMA journal_mode=WAL")
        sync(draft)
        draft.replace(self.path)
        sync_name(self.path)

    @contextmanager
    def reading(self) -> Iterator[tuple[sqlite3.Connection, Status]]:
        """Read the last checkpoint, and change no byte in the directory of a stopped job."""
        if not self.path.is_file():
            raise self.refusal(f"it has no {self.path.name}" if self.directory.exists() else "it does not exist")
        has_log, has_index = (self.path.with_name(self.path.name + end).exists() for end in ("-wal", "-shm"))
        if self._lock is None and self.is_in_use():
            mode = "mode=ro"
        else:
            mode = f"mode=ro&readonly_shm={int(has_index)}" if has_log else "immutable=1"
        uri = f"{self.path.as_uri()}?{mode}"
        with self._explained(), closing(sqlite3.connect(uri, isolation_level=None, uri=True)) as reader:
            reader.execute("BEGIN")
            (kind,), (version,) = (
                reader.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
            )
            if kind != _APPLICATION_ID:
                raise self._damaged("it is not a job's database")
            if version != FORMAT:
                raise self.refusal(f"it has format {version}, and this crawlframe reads {FORMAT}. Install a newer one")
            row = reader.execute("SELECT spider, state, reason, saved_at FROM job").fetchone()
            if row is None:
                raise self._damaged("it names no spider")
            yield reader, Status(*row)

    def _check(self, reader: sqlite3.Connection, status: Status, spider: Spider | None) -> None:
        if spider is not None and status.spider != spider.name:
            raise self.refusal(f"it belongs to the spider {status.spider!r}. Give {spider.name!r} a folder of its own")
        (verdict,) = reader.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise self._damaged(verdict.splitlines()[-1])
        pairs = reader.execute("SELECT DISTINCT callback, errback FROM requests WHERE state != 'failed'")
        for name in sorted({name for pair in pairs for name in pair if name}) if spider else ():
            if not callable(getattr(spider, name, None)):
                hint = did_you_mean(name, dir(spider))
                raise self.refusal(
                    f"its requests call the method {name}(), which the spider no longer has.{hint} "
                    f"If it was renamed, add the line `{name} = NEW_NAME` to the class"
                )

    def worker_directories(self) -> list[Path]:
        return list(self.workers_folder.glob("[0-9]*"))

    def roll_back(self) -> None:
        """Close the database, and drop what is not committed. The lock is kept."""
        if self._database is not None:
            self._database.close()

    def close(self) -> None:
        self.roll_back()
        if self._lock is not None:
            self._lock.close()
        self._lock = self._database = None

    def take_back(self) -> None:
        """Close, and remove whatever `open` made. For a run that has saved nothing."""
        if self._is_new:
            self._is_new = False
            with suppress(OSError):  # the cause of the refusal matters more
                self._remove(self._new_folders)
        self.close()

    def clear(self) -> None:
        """Remove the job. Files that others have put in its directory stay."""
        self._remove([self.directory])

    def _remove(self, folders: list[Path]) -> None:
        self.roll_back()
        for worker in self.worker_directories():
            JobStore(worker).clear()
        for database in (self._draft, self.path):
            for end in ("-wal", "-shm", "-journal", ""):
                database.with_name(database.name + end).unlink(missing_ok=True)
        for spool in self.feeds_folder.glob("*.spool"):
            spool.unlink()
        self.close()
        self._lock_path.unlink(missing_ok=True)
        for folder in (self.feeds_folder, self.workers_folder, *folders):
            with suppress(OSError):
                folder.rmdir()
