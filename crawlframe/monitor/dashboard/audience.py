"""The pages that follow a dashboard. Each asks for the next state as soon as it has one."""

from __future__ import annotations

from crawlframe.waiting import Latch, get_reactor

# A page that has not come back after so many states is taken for closed. States are counted, and not seconds, since
# no page is answered while a callback blocks the process.
_STATES_MISSED = 5
LINGER_SECONDS = 3.0


class Audience:
    """Has each page wait for a newer state than its own, and knows which pages have yet to get the last."""

    def __init__(self) -> None:
        self.serial = 0  # it counts the states
        self.has_ended = False
        self._changed = Latch()
        self._pages: dict[str, int] = {}  # the state that each was last given, by the page's own name for itself
        self._all_told = Latch()

    def announce(self, *, is_last: bool = False) -> None:
        """There is a new state."""
        self.serial += 1
        self.has_ended |= is_last
        self._pages = {page: given for page, given in self._pages.items() if given >= self.serial - _STATES_MISSED}
        changed, self._changed = self._changed, Latch()
        changed.set()

    async def admit(self, page: str, after: str) -> None:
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
            self._all_told.set()

    async def see_off(self) -> None:
        """Wait until every open page has come for the last state, but for LINGER_SECONDS at most."""
        if self._pages:
            timer = get_reactor().callLater(LINGER_SECONDS, self._all_told.set)
            await self._all_told.wait()
            if timer.active():
                timer.cancel()
