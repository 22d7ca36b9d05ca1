"""The timeouts of all downloads, on one timer. A timer for each would cost a tenth of a plain request."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawlframe.core.client.transfer import Transfer


class Deadlines:
    def __init__(self, clock: Any) -> None:
        self._clock = clock
        self._pending: dict[Transfer, tuple[float, float]] = {}  # when each is due, and the length of its timeout
        self._timer: Any = None
        self._rings_at = math.inf

    def add(self, transfer: Transfer, seconds: float) -> None:
        due = self._clock.seconds() + seconds
        self._pending[transfer] = due, seconds
        if due < self._rings_at:
            self._set_timer(due)

    def remove(self, transfer: Transfer) -> None:
        self._pending.pop(transfer, None)
        if not self._pending:
            self._set_timer(math.inf)

    def _set_timer(self, due: float) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        self._rings_at = due
        self._timer = (
            None if due == math.inf else self._clock.callLater(max(due - self._clock.seconds(), 0), self._ring)
        )

    def _ring(self) -> None:
        now = self._clock.seconds()
        late = [(transfer, seconds) for transfer, (due, seconds) in self._pending.items() if due <= now]
        for transfer, _ in late:
            del self._pending[transfer]
        self._set_timer(min((due for due, _ in self._pending.values()), default=math.inf))
        for transfer, seconds in late:
            if transfer.earns_more_time():
                self.add(transfer, seconds)
            else:
                transfer.time_out(seconds)
