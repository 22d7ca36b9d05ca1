"""Importing the heavy libraries that are installed only on request."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module that one of crawlframe's extras brings, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"This needs the module {error.name or module}. Install it with: pip install 'crawlframe[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None
