"""What to do on a page. A session has these options, and a request can replace them in `meta["browser"]`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

LOAD_STATES = ("domcontentloaded", "load", "networkidle")
SELECTOR_STATES = ("attached", "detached", "visible", "hidden")
RESOURCE_TYPES = ("eventsource", "fetch", "font", "iframe", "image", "media", "ping", "script", "stylesheet", "xhr")

_ARGUMENTS = {
    "click": ("selector",),
    "evaluate": ("script",),
    "fill": ("selector", "text"),
    "hover": ("selector",),
    "press": ("selector", "key"),
    "scroll": (),
    "select": ("selector", "value"),
    "wait": ("seconds",),
    "wait_for": ("selector",),
}


class Action(NamedTuple):
    name: str
    arguments: tuple[Any, ...]

    def __str__(self) -> str:
        """Only the first argument shows: the next may be a password."""
        shown = [getattr(each, "__name__", None) or repr(each) for each in self.arguments[:1]]
        return " ".join([self.name, *shown])


@dataclass(frozen=True)
class PageOptions:
    wait_until: str = "load"
    actions: tuple[Action, ...] = ()
    wait_selector: str | None = None
    wait_selector_state: str = "attached"
    wait_timeout: float = 30
    wait_on_errors: bool = False
    block_resources: frozenset[str] = frozenset()
    screenshot: bool | str = False
    capture: tuple[str, ...] = ()

    def updated(self, changes: Any, also_known: Collection[str] = ()) -> PageOptions:
        """Return these options with a user's changes, which are checked."""
        if not isinstance(changes, Mapping):
            raise ValueError(f"The options must be a dict, not a {type(changes).__name__}")
        for name in changes:
            _one_of("browser option", name, [*(field.name for field in fields(self)), *also_known])
        return replace(self, **{name: _READERS[name](name, value) for name, value in changes.items()})


def _one_of(what: str, value: Any, known: Collection[Any]) -> Any:
    if value in list(known):
        return value
    close = get_close_matches(str(value), [each for each in known if isinstance(each, str)], 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(map(repr, known))}"
    raise ValueError(f"Unknown {what} {value!r}. {hint}")


def _seconds(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < float("inf"):
        raise ValueError(f"{what} must be a number of seconds above 0, not {value!r}")
    return value


def _selector(what: str, value: Any) -> str | None:
    if value is not None and not (isinstance(value, str) and value.strip()):
        raise ValueError(f"{what} must be a CSS selector or an XPath, not {value!r}")
    return value


def _resource_types(what: str, value: Any) -> frozenset[str]:
    if not isinstance(value, str | Collection | None):
        raise ValueError(f"{what} must be a list such as ['image', 'font'], not {value!r}")
    names = [value] if isinstance(value, str) else value or ()
    return frozenset(_one_of("resource type", name, RESOURCE_TYPES) for name in names)


def _url_patterns(what: str, value: Any) -> tuple[str, ...]:
    patterns = tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)
    for pattern in patterns:
        if not (isinstance(pattern, str) and pattern.startswith(("*", "http"))):
            raise ValueError(f"{what} takes patterns for whole URLs, such as '*/api/*', not {pattern!r}")
    return patterns


def _actions(what: str, value: Any) -> tuple[Action, ...]:
    if not callable(value) and not isinstance(value, list | tuple | None):
        raise ValueError(f"{what} must be a list such as [('click', '#more')], not a {type(value).__name__}")
    return tuple(map(_action, [value] if callable(value) else value or ()))


def _action(given: Any) -> Action:
    if callable(given):
        return Action("call", (given,))
    if not isinstance(given, list | tuple) or not given:
        raise ValueError("Each of the actions must be a function or a tuple, as in actions=[('click', '#more')]")
    name, *arguments = given
    if _one_of("page action", name, [*_ARGUMENTS, "call"]) == "call":
        if not arguments or not (callable(arguments[0]) or isinstance(arguments[0], str)):
            raise ValueError("The action 'call' takes a function, or the name of a method of the spider")
    elif len(arguments) != len(_ARGUMENTS[name]):
        raise ValueError(f"The action {name!r} is written ({', '.join([repr(name), *_ARGUMENTS[name]])})")
    elif name == "wait":
        _seconds("The length of a 'wait'", arguments[0])
    elif not all(isinstance(each, str) for each in arguments):
        raise ValueError(f"The action {name!r} takes its {' and '.join(_ARGUMENTS[name])} as text")
    return Action(name, tuple(arguments))


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "wait_until": lambda name, value: _one_of(name, value, LOAD_STATES),
    "actions": _actions,
    "wait_selector": _selector,
    "wait_selector_state": lambda name, value: _one_of(name, value, SELECTOR_STATES),
    "wait_timeout": _seconds,
    "wait_on_errors": lambda name, value: _one_of(name, value, (False, True)),
    "block_resources": _resource_types,
    "screenshot": lambda name, value: _one_of(name, value, (False, True, "full")),
    "capture": _url_patterns,
}
