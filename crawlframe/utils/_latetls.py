"""Importing Twisted's reactors without its TLS modules, which take a fifth of a crawl's start-up.

The reactors use those only inside methods, so they are given stand-ins that import the real modules on first use.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

_TLS_MODULES = ("twisted.protocols.tls", "twisted.internet.ssl")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # the import system's own questions
            raise AttributeError(name)
        _withdraw_stand_ins()
        return getattr(import_module(self.__name__), name)


def _make_tls_factory(*args: Any, **kwargs: Any) -> Any:
    from twisted.protocols.tls import TLSMemoryBIOFactory

    return TLSMemoryBIOFactory(*args, **kwargs)


def _withdraw_stand_ins() -> None:
    for name in _TLS_MODULES:
        if isinstance(sys.modules.get(name), _StandIn):
            del sys.modules[name]


@contextmanager
def tls_imported_late() -> Iterator[None]:
    """Only what is imported inside this block ever sees a stand-in."""
    if not any(name in sys.modules for name in _TLS_MODULES):
        sys.modules.update({name: _StandIn(name) for name in _TLS_MODULES})
        # `startTLS` has this one by name, and only calls it.
        vars(sys.modules["twisted.protocols.tls"])["TLSMemoryBIOFactory"] = _make_tls_factory
    try:
        yield
    finally:
        _withdraw_stand_ins()
