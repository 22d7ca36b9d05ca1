"""What the dashboard shows: a reading of the crawl each second, its history, and at the end its verdict."""

from __future__ import annotations

import json
import logging
import time
from typing import TYPE_CHECKING

from crawlframe._internal.waiting import Latch, get_reactor
from crawlframe.core.engine import State
from crawlframe.monitor.dashboard import panels
from crawlframe.monitor.dashboard.history import History
from crawlframe.monitor.latest import Latest, newest, newest_kinds
from crawlframe.monitor.series import read_series
from crawlframe.monitor.view import OutOfReach, Snapshot, Timer, open_view
from crawlframe.summary import Ending, Outcome

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.monitor.dashboard")

SAMPLE_SECONDS = 1.0
# A page that has not come back after so many states is taken for closed. States are counted, and not seconds, since
# no page is answered while a callback blocks the process.
_STATES_MISSED = 5
LINGER_SECONDS = 3.0
_CHARTED = (
    *("responses", "responses_by_status", "retries", "request_bytes", "response_bytes", "items_dropped"),
    *("files", "file_errors", "queue", "depth", "log_messages"),
)


class Board:
    """The state of a dashboard, and the commands that its page can give."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self.view = open_view(crawler, SAMPLE_SECONDS)
        self._pollers = _Pollers()
        self._latest = Latest(crawler, self.view.own_name)
        self._history = History()
        self._failing = panels.FailingHosts()
        self._workers = panels.Workers(SAMPLE_SECONDS)
        self._timer = Timer(SAMPLE_SECONDS, self._sample)
        self._snapshot = Snapshot(read_series({}), {}, is_paused=False)
        self._ending = Ending(self.view.name, Outcome.RUNNING)
        self._problem: str | None = None
        self._keeps_address = bool(settings.getint("MONITOR_DASHBOARD_PORT") and settings["MONITOR_DASHBOARD_TOKEN"])
        # The charts' time must not jump when the system's clock is set.
        self._started, self._opened = time.time(), time.monotonic()

    async def open(self) -> None:
        self._latest.listen()
        await self._timer.start()

    async def close(self, ending: Ending) -> None:
        """Take a last reading, and give it to every open page with the verdict."""
        await self._timer.finish()
        await self.view.close()
        self.end(ending)
        await self._pollers.wait_for_last_poll()

    def end(self, ending: Ending) -> None:
        """Show the verdict beside the latest reading, without waiting for anything."""
        self._latest.stop_listening()
        self._timer.cancel()
        self._record(ending)
        self._pollers.announce(is_last=True)

    async def command(self, name: str) -> None:
        """Pause, resume or stop the crawl."""
        if self._pollers.has_ended:
            return
        logger.info("Told by the dashboard to %s", name, extra={"spider": self._crawler.spider})
        await (self.view.stop() if name == "stop" else self.view.set_paused(name == "pause"))
        if name != "stop":
            self._snapshot.is_paused = name == "pause"
        self._pollers.announce()

    async def state(self, page: str, after: str, since: float) -> str:
        """Return the first state whose serial is not `after`, as JSON, with the history that is later than `since`."""
        await self._pollers.wait_for_state(page, after)
        return f'{{"points":{self._history.as_json(since)},{json.dumps(self._described())[1:]}'

    def _now(self) -> float:
        return self._started + time.monotonic() - self._opened

    async def _sample(self) -> None:
        try:
            self._snapshot, self._problem = await self.view.read(), None
        except OutOfReach as error:
            self._problem = str(error)
        else:
            self._failing.follow(self._snapshot.stats, self._now())
            self._workers.follow(self._snapshot)
            self._record(self.view.so_far(self._snapshot))
        if self._crawler.ending is None:  # or else `end` is about to
            self._pollers.announce()

    def _record(self, ending: Ending) -> None:
        self._ending = ending
        readings = {name: self._snapshot.total[name] for name in _CHARTED} | {"unread": {"": self._snapshot.unread}}
        self._history.add(self._now(), readings | panels.summary_series(ending))

    def _described(self) -> panels.Json:
        snapshot, status = self._snapshot, self._status()
        workers = self._workers.described(snapshot, expects_pulses=status in ("running", "paused"))
        return {
            "serial": self._pollers.serial,
            "name": self.view.name,
            "worker": self.view.own_name,
            "status": "stalled" if workers and all(each["is_silent"] for each in workers) else status,
            "problem": self._problem,
            "keeps_address": self._keeps_address,
            "is_resumed": self._crawler.resuming,
            "run_seconds": self._now() - self._started,
            "is_reading_start": snapshot.is_reading_start,
            "summary": panels.summary(self._ending),
            "failing": self._failing.described(),
            "hosts": panels.hosts(snapshot.total),
            "workers": workers,
            "items": newest(snapshot.items + self._latest.items()),
            "errors": newest_kinds(snapshot.errors + self._latest.errors()),
        }

    def _status(self) -> str:
        if self._pollers.has_ended:
            return "ended"
        if self._crawler.engine.state in (State.CLOSING, State.CLOSED):
            return "stopping"
        if self._problem:
            return "cut_off"
        return "paused" if self._snapshot.is_paused else "running"


class _Pollers:
    """The open pages. Each polls for a state newer than its own, and some have yet to get the last."""

    def __init__(self) -> None:
        self.serial = 0  # it counts the states
        self.has_ended = False
        self._changed = Latch()
        self._pages: dict[str, int] = {}  # the state that each was last given, by the page's own name for itself
        self._all_served = Latch()

    def announce(self, *, is_last: bool = False) -> None:
        """Wake the pages that wait for a new state."""
        self.serial += 1
        self.has_ended |= is_last
        self._pages = {page: given for page, given in self._pages.items() if given >= self.serial - _STATES_MISSED}
        changed, self._changed = self._changed, Latch()
        changed.set()

    async def wait_for_state(self, page: str, after: str) -> None:
        """Return once the state's serial is no longer `after`. A client that is no page has the name ""."""
        try:
            if after == str(self.serial) and not self.has_ended:
                await self._changed.wait()
        except BaseException:  # it has hung up
            self._forget(page)
            raise
        if self.has_ended:
            self._forget(page)
        elif page:
            self._pages[page] = self.serial

    def _forget(self, page: str) -> None:
        self._pages.pop(page, None)
        if self.has_ended and not self._pages:
            self._all_served.set()

    async def wait_for_last_poll(self) -> None:
        """Wait until every open page has come for the last state, but for LINGER_SECONDS at most."""
        if self._pages:
            timer = get_reactor().callLater(LINGER_SECONDS, self._all_served.set)
            await self._all_served.wait()
            if timer.active():
                timer.cancel()
