"""The two places where sessions are declared: DOWNLOAD_SESSIONS, and the spider's `configure_sessions`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from crawlframe._internal.components import accepts
from crawlframe._internal.tracebacks import blame
from crawlframe.settings import BaseSettings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.sessions.manager import SessionManager
    from crawlframe.spiders import Spider

_KINDS = {
    "http": "crawlframe.sessions.HttpSession",
    "impersonate": "crawlframe.sessions.ImpersonateSession",
    "browser": "crawlframe.sessions.BrowserSession",
    "selenium": "crawlframe.sessions.SeleniumSession",
    "auto": "crawlframe.sessions.AutoSession",
}


def add_from_settings(manager: SessionManager, settings: BaseSettings) -> None:
    for name, entry in settings.getdict("DOWNLOAD_SESSIONS").items():
        if entry is None:
            continue
        with blame(f"Cannot set up the session {name!r} (from DOWNLOAD_SESSIONS)"):
            cls, options, default, lazy = read_entry(entry)
            manager.add(name, cls(**options), default=default, lazy=lazy)


def read_entry(entry: Any) -> tuple[Any, dict[str, Any], bool, bool]:
    """Check an entry of DOWNLOAD_SESSIONS. Return its class, that one's options, and its flags `default` and `lazy`."""
    if not isinstance(entry, Mapping):
        raise TypeError(f"it must be a dict such as {{'kind': 'http'}}, not {type(entry).__name__}")
    options = dict(entry)
    cls, (default, lazy) = class_of(options.pop("kind", "http")), _pop_flags(options)
    _check_options(cls, options)
    return cls, options, default, lazy


def _pop_flags(options: dict[str, Any]) -> tuple[bool, bool]:
    flags = BaseSettings({name: options.pop(name, False) for name in ("default", "lazy")})
    return flags.getbool("default"), flags.getbool("lazy")


def _check_options(cls: Any, options: dict[str, Any]) -> None:
    signature = inspect.signature(cls)
    for option in options:
        try:
            signature.bind_partial(**{option: None})
        except TypeError:
            hint = did_you_mean(str(option), [*signature.parameters, "kind", "default", "lazy"])
            raise TypeError(f"{cls.__name__} has no option {option!r}.{hint}") from None


def class_of(kind: Any) -> Any:
    """Return the class of a kind of session."""
    if isinstance(kind, str) and "." not in kind and kind not in _KINDS:
        raise ValueError(
            f"its kind is {kind!r}, not one of {', '.join(_KINDS)} or the path of a class.{did_you_mean(kind, _KINDS)}"
        )
    return load_object(_KINDS.get(kind, kind))


def add_from_spider(manager: SessionManager, spider: Spider | None) -> None:
    configure = getattr(spider, "configure_sessions", None)
    # A method of that name that cannot take the manager serves some other purpose.
    if not callable(configure) or not accepts(inspect.signature(configure), manager):
        return
    with blame(f"Error in {type(spider).__name__}.configure_sessions"):
        if inspect.iscoroutinefunction(configure):
            raise TypeError("it must be a plain def, not an async def. The sessions start later")
        configure(manager)
