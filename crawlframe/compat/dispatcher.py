"""Signal receivers that a project connects through PyDispatcher, on which Scrapy's signals are built.

Ours are not, so each such connection is repeated on the signal managers that it concerns.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakSet

_managers: WeakSet[Any] = WeakSet()


def track_managers(signalmanager: Any) -> None:
    """Remember each new signal manager, and give it the receivers that were connected before it existed."""
    initialize = signalmanager.SignalManager.__init__

    @wraps(initialize)
    def initialize_and_track(manager: Any, *args: Any, **kwargs: Any) -> None:
        initialize(manager, *args, **kwargs)
        _managers.add(manager)
        if dispatcher := sys.modules.get("pydispatch.dispatcher"):
            for signal, receivers in list(dispatcher.connections.get(id(dispatcher.Any), {}).items()):
                for receiver in dispatcher.liveReceivers(receivers):
                    manager.connect(receiver, signal)

    signalmanager.SignalManager.__init__ = initialize_and_track


def repeat_connections(dispatcher: Any) -> None:
    """Have PyDispatcher's `connect` and `disconnect` act on the signal managers too."""

    def repeating(original: Callable[..., None]) -> Callable[..., None]:
        @wraps(original)
        def repeat(
            receiver: Any, signal: Any = dispatcher.Any, sender: Any = dispatcher.Any, weak: bool = True
        ) -> None:
            original(receiver, signal, sender, weak)
            for manager in list(_managers):
                if sender is dispatcher.Any or sender is manager.sender:
                    getattr(manager, original.__name__)(receiver, signal)

        return repeat

    dispatcher.connect = repeating(dispatcher.connect)
    dispatcher.disconnect = repeating(dispatcher.disconnect)
