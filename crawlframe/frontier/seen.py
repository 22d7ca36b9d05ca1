"""The fingerprints that a dupe filter has seen, on disk."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe.exceptions import JobError

if TYPE_CHECKING:
    from crawlframe.frontier.database import Database

# Most links on a site lead to the same few pages, so this many known fingerprints spare most lookups.
RECENT = 20_000
_FILE_HEADER = b"crawlframe seen 1\n"


class SeenTable:
    """A set in a job's database. What is added is first `fresh`, until the frontier knows what becomes of it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: set[bytes] = set()
        self.fresh: list[bytes] = []
        self.unsaved: set[bytes] = set()  # of requests that exist only in memory

    def __contains__(self, fingerprint: bytes) -> bool:
        if fingerprint in self._recent or fingerprint in self.unsaved or fingerprint in self.fresh:
            return True
        if not self._database.rows("SELECT 1 FROM seen WHERE fingerprint = ?", (fingerprint,)):
            return False
        if len(self._recent) >= RECENT:
            self._recent.clear()
        self._recent.add(fingerprint)
        return True

    def add(self, fingerprint: bytes) -> None:
        self.fresh.append(fingerprint)

    def take_fresh(self) -> list[bytes]:
        fresh, self.fresh = self.fresh, []
        return fresh

    def reserve(self, fingerprints: Iterable[bytes]) -> None:
        """Count them as seen until they are saved."""
        self.unsaved.update(fingerprints)

    def save(self, fingerprints: Iterable[bytes]) -> None:
        for fingerprint in fingerprints:
            self._database.run("INSERT OR IGNORE INTO seen VALUES (?)", (fingerprint,))
            self.unsaved.discard(fingerprint)


def read_seen_file(path: Path) -> set[bytes]:
    """Read what a filter saved that had no job to keep it: a header, then a line of hex for each fingerprint."""
    if not path.exists():
        return set()
    with path.open("rb") as file:
        if file.readline() != _FILE_HEADER:
            raise JobError(f"{path} was not written by this version of crawlframe. Remove it, or use another JOBDIR")
        try:
            return {bytes.fromhex(line.decode()) for line in file if line.endswith(b"\n")}
        except ValueError:
            raise JobError(f"{path} is damaged. Restore a copy, or remove it to forget what was seen") from None


def seen_file_content(fingerprints: set[bytes]) -> bytes:
    return _FILE_HEADER + "".join(f"{fingerprint.hex()}\n" for fingerprint in fingerprints).encode()
