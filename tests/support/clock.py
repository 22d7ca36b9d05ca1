"""A clock for crawls against real servers: it stands still for downloads and checkpoints, and leaps over waits."""

from twisted.internet.task import Clock

from crawlframe._internal.waiting import get_reactor, taskless
from crawlframe.core.downloader.handlers import DownloadHandlers
from crawlframe.jobs.checkpoints import Checkpoints

START = 1_800_000_000.0


class LeapingClock(Clock):
    """`limit` is the number of seconds after which it leaps no further."""

    def __init__(self):
        super().__init__()
        self.rightNow = START
        self.limit = float("inf")
        self._under_way = 0
        self._ticking = False

    @classmethod
    def install(cls, monkeypatch):
        clock, download, save = cls(), DownloadHandlers.download_request_async, Checkpoints.save

        @taskless
        async def timeless_download(handlers, request):
            response = await clock._stand_still_for(download(handlers, request))
            request.meta["download_latency"] = 0
            return response

        monkeypatch.setattr(DownloadHandlers, "download_request_async", timeless_download)
        monkeypatch.setattr(Checkpoints, "save", lambda checkpoints: clock._stand_still_for(save(checkpoints)))
        for module in ("core.engine", "core.downloader"):
            monkeypatch.setattr(f"crawlframe.{module}.get_reactor", lambda: clock)
        return clock

    @taskless
    async def _stand_still_for(self, work):
        self._under_way += 1
        try:
            return await work
        finally:
            self._under_way -= 1
            self._tick_soon()

    @property
    def elapsed(self):
        return self.rightNow - START

    def callLater(self, delay, callable, *args, **kw):
        self._tick_soon()
        return super().callLater(delay, callable, *args, **kw)

    def _tick_soon(self):
        if not self._ticking:
            self._ticking = True
            get_reactor().callLater(0.0005, self._tick)  # after the steps of any async hook

    def _tick(self):
        self._ticking = False
        if not self.calls:
            return
        gap = min(call.getTime() for call in self.calls) - self.rightNow
        if gap <= 0 or (not self._under_way and self.elapsed + gap <= self.limit):
            self.advance(max(gap, 0))
            self._tick_soon()
