"""What the dashboard shows: a reading of the crawl each second, and its history."""

from __future__ import annotations

import json
import logging
import time
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.core.engine import State
from crawlframe.monitor.dashboard.history import History
from crawlframe.monitor.latest import Latest, newest
from crawlframe.monitor.series import CHOSEN_STATS, HOST_SERIES, SERIES, Readings, read_series
from crawlframe.monitor.timer import Timer
from crawlframe.monitor.view import OutOfReach, Snapshot, open_view
from crawlframe.waiting import Latch, get_reactor

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.monitor.dashboard")

SAMPLE_SECONDS = 1.0
_CHARTED = [series.name for series in SERIES if series not in (*HOST_SERIES, CHOSEN_STATS)]
_MOST_HOSTS = 250
# At the end, a page that has just been given a state has this long to come for the last one.
_LINGER_SECONDS = 0.5


class Board:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self.view = open_view(crawler, SAMPLE_SECONDS)
        self._latest = Latest(crawler, self.view.own_name)
        self._history = History()
        self._timer = Timer(SAMPLE_SECONDS, self._sample)
        self._snapshot = Snapshot(read_series({}), {}, is_paused=False)
        self._problem: str | None = None
        self._reason: str | None = None
        self._has_ended = False
        self._keeps_address = bool(settings.getint("MONITOR_DASHBOARD_PORT") and settings["MONITOR_DASHBOARD_TOKEN"])
        # The charts' time must not jump when the system's clock is set.
        self._started, self._opened = time.time(), time.monotonic()
        self._serial = 0  # it counts the states
        self._changed = Latch()
        self._last_look = -_LINGER_SECONDS
        self._end_seen = Latch()

    async def open(self) -> None:
        self._latest.listen()
        self._crawler.signals.connect(self._spider_closed, signals.spider_closed)
        await self._timer.start()

    def _spider_closed(self, reason: str) -> None:
        self._reason = str(reason)

    async def close(self) -> None:
        self._latest.stop_listening()
        await self._timer.finish()
        await self.view.close()
        self._has_ended = True
        self._announce()
        if self._seconds() - self._last_look < SAMPLE_SECONDS + _LINGER_SECONDS:
            timer = get_reactor().callLater(_LINGER_SECONDS, self._end_seen.set)
            await self._end_seen.wait()
            if timer.active():
                timer.cancel()

    def abort(self) -> None:
        self._latest.stop_listening()
        self._timer.cancel()

    async def command(self, name: str) -> None:
        """Pause, resume or stop the crawl."""
        if self._has_ended:
            return
        logger.info("Told by the dashboard to %s", name, extra={"spider": self._crawler.spider})
        await (self.view.stop() if name == "stop" else self.view.set_paused(name == "pause"))
        if name != "stop":
            self._snapshot.is_paused = name == "pause"
        self._announce()

    async def state(self, span: str, after: str) -> str:
        """Give the state as JSON. A page that has the one with the serial `after` waits for the next."""
        self._last_look = self._seconds()
        if after == str(self._serial) and not self._has_ended:
            await self._changed.wait()
        if self._has_ended:
            get_reactor().callLater(0, self._end_seen.set)  # once it is written
        return f'{{"points":{self._history.as_json(span)},{json.dumps(self._described())[1:]}'

    def _seconds(self) -> float:
        return time.monotonic() - self._opened

    async def _sample(self) -> None:
        try:
            self._snapshot, self._problem = await self.view.read(), None
        except OutOfReach as error:
            self._problem = str(error)
        else:
            self._history.add(self._started + self._seconds(), {name: self._snapshot.total[name] for name in _CHARTED})
        self._announce()

    def _announce(self) -> None:
        self._serial += 1
        changed, self._changed = self._changed, Latch()
        changed.set()

    def _described(self) -> dict[str, Any]:
        snapshot, hosts = self._snapshot, _hosts(self._snapshot.total)
        return {
            "serial": self._serial,
            "name": self.view.name,
            "worker": self.view.own_name,
            "status": self._status(),
            "reason": self._reason,
            "keeps_address": self._keeps_address,
            "problem": self._problem,
            "seconds": self._seconds(),
            "host_count": len(hosts),
            "hosts": hosts[:_MOST_HOSTS],
            "workers": [_worker(name, each, name in snapshot.gone) for name, each in sorted(snapshot.workers.items())],
            "items": newest(snapshot.items, self._latest.items()),
            "errors": newest(snapshot.errors, self._latest.errors()),
        }

    def _status(self) -> str:
        if self._has_ended:
            return "ended"
        if self._crawler.engine.state in (State.CLOSING, State.CLOSED):
            return "stopping"
        return "paused" if self._snapshot.is_paused else "running"


def _hosts(total: Readings) -> list[dict[str, Any]]:
    columns = {series.name.removeprefix("host_"): total[series.name] for series in HOST_SERIES}
    names = {name for values in columns.values() for name in values}
    rows = [{"name": name} | {column: values.get(name, 0) for column, values in columns.items()} for name in names]
    return sorted(rows, key=lambda row: (-row["requests"], row["name"]))


def _worker(name: str, readings: Readings, is_gone: bool) -> dict[str, Any]:
    levels = readings["log_messages"]
    counts = {column: readings[column][""] for column in ("responses", "response_bytes", "items")}
    return {"name": name, "is_gone": is_gone, **counts, "errors": levels.get("ERROR", 0) + levels.get("CRITICAL", 0)}
