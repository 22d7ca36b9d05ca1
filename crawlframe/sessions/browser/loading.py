"""How far a tab's page has loaded, through whatever navigations it makes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from crawlframe.sessions.browser.driver import Message, Tab

# The network counts as idle when the page has had no request under way for this long.
IDLE_SECONDS = 0.5


class Loading:
    def __init__(self, tab: Tab, main_frame: str) -> None:
        self.navigations = 0
        self._main_frame = main_frame
        self._committed = self._parsed = self._loaded = False
        self._requests: set[str] = set()
        self._changed = asyncio.Event()
        self._listen(tab, "Page.frameStartedLoading", self._started)
        self._listen(tab, "Page.frameStartedNavigating", self._started)
        self._listen(tab, "Page.frameNavigated", self._navigated)
        self._listen(tab, "Page.domContentEventFired", self._got_dom)
        self._listen(tab, "Page.frameStoppedLoading", self._stopped)
        self._listen(tab, "Network.requestWillBeSent", self._requested)
        self._listen(tab, "Network.loadingFinished", self._answered)
        self._listen(tab, "Network.loadingFailed", self._answered)

    async def reached(self, state: str) -> None:
        while True:
            self._changed.clear()
            if state != "networkidle" and (self._loaded or (self._parsed and state == "domcontentloaded")):
                return
            may_be_idle = self._loaded and not self._requests
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._changed.wait(), IDLE_SECONDS if may_be_idle else None)
            if not self._changed.is_set():
                return

    def _listen(self, tab: Tab, event: str, note: Callable[[Message], None]) -> None:
        def listener(message: Message) -> None:
            note(message)
            self._changed.set()

        tab.on(event, listener)

    def _started(self, event: Message) -> None:
        if event["frameId"] == self._main_frame and "samedocument" not in event.get("navigationType", "").lower():
            self._loaded = False
            if "navigationType" in event:
                self._committed = self._parsed = False

    def _navigated(self, event: Message) -> None:
        if event["frame"]["id"] == self._main_frame:
            self.navigations += 1
            self._committed, self._parsed = True, False
            self._requests.clear()

    def _got_dom(self, event: Message) -> None:
        self._parsed = self._committed

    def _stopped(self, event: Message) -> None:
        if event["frameId"] == self._main_frame and self.navigations:
            self._loaded = True

    def _requested(self, event: Message) -> None:
        # A frame's or a worker's own request may end in another process, unseen. An event stream never ends.
        if event.get("loaderId") and event.get("type") not in ("Document", "EventSource"):
            self._requests.add(event["requestId"])

    def _answered(self, event: Message) -> None:
        self._requests.discard(event["requestId"])
