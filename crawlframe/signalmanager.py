"""Connecting receivers to signals, and sending signals."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterable
from operator import itemgetter
from types import FunctionType
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.tracebacks import user_exc_info
from crawlframe._internal.waiting import AWAITABLE, Waiter, as_deferred, begin, taskless
from crawlframe.exceptions import USER_ERRORS, StopDownload

logger = logging.getLogger(__name__)

Receiver = Callable[..., Any]
Results = list[tuple[Receiver, Any]]


class _Connection(NamedTuple):
    receiver: Receiver
    wanted: frozenset[str] | None  # None: every argument
    pick: Callable[[dict[str, Any]], Iterable[Any]] | None  # gets them in order, if they can be given by position


class SignalManager:
    """A receiver is called with just the arguments that it names, and stays connected until it is disconnected.

    An exception in a receiver is logged, unless `dont_log` names its type, and becomes a Failure among the results.
    """

    def __init__(self, sender: Any = None) -> None:
        self.sender = sender
        # Tuples: a signal goes to those that were connected when it was sent, whatever its receivers change.
        self._connections: dict[Any, tuple[_Connection, ...]] = {}

    def connect(self, receiver: Receiver, signal: Any, **kwargs: Any) -> None:
        if not callable(receiver):
            raise TypeError(f"connect() takes the receiver first and then the signal, but was given {receiver!r}")
        parameters = _parameters_of(receiver)
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        names = tuple(parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL)
        by_position = _is_plain(receiver) and all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        self.disconnect(receiver, signal)
        self._connections[signal] += (
            _Connection(receiver, None if takes_all else frozenset(names), _picker(names) if by_position else None),
        )

    def disconnect(self, receiver: Receiver, signal: Any, **kwargs: Any) -> None:
        self._connections[signal] = tuple(each for each in self._connections.get(signal, ()) if each[0] != receiver)

    def disconnect_all(self, signal: Any, **kwargs: Any) -> None:
        self._connections.pop(signal, None)

    def has_receivers(self, signal: Any) -> bool:
        return bool(self._connections.get(signal))

    def receivers(self, signal: Any = None, *, wanting: str | None = None) -> list[Receiver]:
        """Return the receivers of a signal, or else of all. With `wanting`, only those that take that argument."""
        groups = self._connections.values() if signal is None else [self._connections.get(signal, ())]
        found = (connection for connections in groups for connection in connections)
        return [receiver for receiver, wanted, _ in found if wanting is None or wanted is None or wanting in wanted]

    def send_catch_log(self, signal: Any, **kwargs: Any) -> Results:
        """Call each receiver, and return what each returned. One that is asynchronous runs on unawaited."""
        if not self._connections.get(signal):
            return []
        results = self._call_all(signal, kwargs)
        for receiver, result in results:
            if result is not None and isinstance(result, AWAITABLE):
                begin(self._settle(receiver, begin(result), kwargs))
        return results

    @taskless
    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> Results:
        """Call each receiver, wait for the asynchronous ones together, and return the outcomes."""
        results = self._call_all(signal, kwargs)
        waiting = []
        for at, (_, result) in enumerate(results):
            if result is not None and isinstance(result, AWAITABLE):
                waiting.append((at, begin(result)))
        for at, waiter in waiting:
            receiver = results[at][0]
            results[at] = receiver, await self._settle(receiver, waiter, kwargs)
        return results

    def send_catch_log_deferred(self, signal: Any, **kwargs: Any) -> Deferred[Results]:
        return as_deferred(self.send_catch_log_async(signal, **kwargs))

    @taskless
    async def wait_for(self, signal: Any) -> None:
        """Wait until the signal is next sent."""
        waiter = Waiter()

        def heard() -> None:
            waiter.resolve()

        self.connect(heard, signal)
        try:
            await waiter
        finally:
            self.disconnect(heard, signal)

    def _call_all(self, signal: Any, arguments: dict[str, Any]) -> Results:
        arguments["signal"] = signal
        arguments.setdefault("sender", self.sender)
        results: Results = []
        for receiver, wanted, pick in self._connections.get(signal, ()):
            try:
                in_order = pick and pick(arguments)
            except KeyError:  # the receiver may have a default for it
                in_order = None
            try:
                result = receiver(**_given(arguments, wanted)) if in_order is None else receiver(*in_order)
                results.append((receiver, result))
            except USER_ERRORS as error:
                results.append((receiver, self._report(receiver, error, arguments)))
        return results

    @taskless
    async def _settle(self, receiver: Receiver, waiter: Waiter, arguments: dict[str, Any]) -> Any:
        try:
            return await waiter
        except USER_ERRORS as error:
            return self._report(receiver, error, arguments)

    def _report(self, receiver: Receiver, error: BaseException, arguments: dict[str, Any]) -> Failure:
        expected, signal = arguments.get("dont_log", ()), arguments["signal"]
        if not isinstance(error, (StopDownload, tuple(expected) if isinstance(expected, list) else expected)):
            name = getattr(receiver, "__qualname__", receiver)
            message, extra = "Error caught on signal handler: %s, for %r", {"spider": arguments.get("spider")}
            logger.error(message, name, signal, exc_info=user_exc_info(error), extra=extra)
            if signal is not signals.error_caught:
                self.send_catch_log(signals.error_caught, error=error, doing=f"sending {signal!r}", during=signal)
        return Failure(error)  # type: ignore[no-untyped-call]


def _picker(names: tuple[str, ...]) -> Callable[[dict[str, Any]], Iterable[Any]]:
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda arguments: (arguments[names[0]],)) if names else lambda arguments: ()


def _given(arguments: dict[str, Any], wanted: frozenset[str] | None) -> dict[str, Any]:
    return {
        name: value for name, value in arguments.items() if (name != "dont_log" if wanted is None else name in wanted)
    }


def _parameters_of(receiver: Receiver) -> list[inspect.Parameter]:
    """Return the parameters. A receiver that shows none, as some mocks and built-ins do, is taken to accept any."""
    try:
        return list(inspect.signature(receiver).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]


def _is_plain(receiver: Receiver) -> bool:
    """A decorator shows the signature of the function that it wraps, but may itself take only keywords."""
    function = getattr(receiver, "__func__", receiver)
    return type(function) is FunctionType and not vars(function).keys() & {"__wrapped__", "__signature__"}


def first_raised(results: Results, kind: type[Exception]) -> Any:
    """Return the first exception of that kind that a receiver raised, or None."""
    for _, result in results:
        if result is not None and isinstance(result, Failure) and isinstance(result.value, kind):
            return result.value
    return None
