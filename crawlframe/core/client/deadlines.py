"""When a download has taken too long: its timeout has run out, or its reply only drips."""

from __future__ import annotations

import math
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawlframe.core.client.transfer import Transfer

# A reply drips if it takes DOWNLOAD_DRIP_TIMEOUT and this many reads to bring this many bytes. A pause is no drip.
_DRIP_READS, _DRIP_BYTES = 10, 1024


class Drip:
    """The latest reads of a reply, for as long as they have brought few bytes."""

    size = 0
    _reads = 0
    _started = 0.0

    def has_lasted(self, seconds: float, size: int) -> bool:
        """Count a read of that size, and return whether the reply has now dripped for that long."""
        if self.size + size >= _DRIP_BYTES:
            self._reads = self.size = 0
            return False
        if not self._reads:
            self._started = monotonic()
        self._reads, self.size = self._reads + 1, self.size + size
        return self._reads >= _DRIP_READS and 0 < seconds < monotonic() - self._started


class Deadlines:
    """The timeouts of all downloads, on one timer. A timer for each would cost a tenth of a plain request."""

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
