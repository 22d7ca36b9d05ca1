"""What the engine tells a crawl's job and its recorder. These two classes are the null ones of a plain crawl."""

from __future__ import annotations

from collections.abc import Awaitable, Coroutine
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawlframe.frontier import Lease
    from crawlframe.http import Request
    from crawlframe.jobs.logins import Logins


class Postponed(Exception):
    """Raised by a pipeline whose item comes again in the job's next run. It is neither an error nor a drop."""


class BaseRecorder:
    """Follows each unit of work through the engine. With no job, nothing ever runs twice, so nothing is noted."""

    def __init__(self) -> None:
        self._keys: set[bytes] = set()

    def work_on(self, lease: Lease | None, work: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None]:
        """Return the work on a leased request, as a coroutine that runs as part of that request's unit."""
        return work

    def work_on_start(self, output: Any, work: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
        """Return the work on an output of `start()`, which is skipped if an earlier run has done it."""
        return work

    def work_on_item(self, item: Any, work: Coroutine[Any, Any, bool], key: bytes | None = None) -> Awaitable[Any]:
        """Return the pipelines' work on an item, which is skipped if an earlier attempt at its request gave it too.

        `key` is its `item_key`, if a worker has taken that before its own pipelines.
        """
        return work

    def keep_item(self, item: Any, announcing: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
        """Take an item that has passed the pipelines. Return `announcing`, which sends `item_scraped`, to wait for."""
        return announcing

    def downloaded(self, successor: Request | None) -> None:
        """The request at hand has left the downloader. It ends as `successor`, if it is retried or redirected."""

    def admit(self) -> Awaitable[None] | None:
        """Return what to wait for before the spider's code may run, if anything."""
        return None

    def note_failure(self, error: BaseException, *, may_recover: bool = False) -> None:
        """Mark the request at hand as failed, or with `may_recover`, unless its errback makes another instead."""

    def postpone(self) -> None:
        """Leave the unit at hand undone, so that the job's next run has it again."""

    async def claim(self, key: bytes) -> bool:
        """Claim a key of `engine.claims` for the unit at hand. False: it is taken."""
        is_free = key not in self._keys
        self._keys.add(key)
        return is_free

    def unclaim(self, key: bytes) -> None:
        self._keys.discard(key)


class Job:
    """The life of what keeps a crawl, in the order in which the engine tells of it. A plain crawl keeps nothing."""

    is_leader = True  # this process reads `start()` at once, and ends the crawl when it is idle
    is_saving = False  # the engine sends nothing meanwhile
    logins: Logins | None = None  # in a job that logs in again when it resumes

    def __init__(self) -> None:
        self.recorder = BaseRecorder()

    def restore(self) -> None:
        """Give the components their snapshots. They are built, and not yet open."""

    def begin(self) -> Awaitable[None] | None:
        """The spider is open, and the first request is about to be sent."""
        return None

    def review(self) -> None:
        """The engine has looked for work, so its room may have changed."""

    def closing(self, reason: str) -> None:
        """The engine has begun to close, and takes no more requests."""

    def save_before_closing(self, *, ran_dry: bool) -> Awaitable[None] | None:
        """No work is under way, and the components are still open."""
        return None

    def close(self, reason: str) -> Awaitable[None] | None:
        """Save what changed while the components closed."""
        return None

    def release(self) -> None:
        """Save nothing more, and let go of what is held. It is always called, and must not wait."""
