"""Named sessions: each has its own cookies, headers and proxy, and its own way to fetch a page."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlframe.sessions.base import Session, SessionError
from crawlframe.sessions.http import HttpSession
from crawlframe.sessions.manager import SessionManager

if TYPE_CHECKING:
    from crawlframe.sessions.auto import AutoSession as AutoSession
    from crawlframe.sessions.browser import BrowserSession as BrowserSession
    from crawlframe.sessions.impersonate import ImpersonateSession as ImpersonateSession
    from crawlframe.sessions.selenium import SeleniumSession as SeleniumSession

__all__ = ["HttpSession", "Session", "SessionError", "SessionManager"]

# The kinds that need an extra, and the module of each.
_LAZY = {
    "AutoSession": "auto",
    "BrowserSession": "browser",
    "ImpersonateSession": "impersonate",
    "SeleniumSession": "selenium",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
