"""Installing a reactor."""

import sys

import pytest

from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor


def test_a_missing_uvloop_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvloop", None)
    monkeypatch.delitem(sys.modules, "twisted.internet.reactor")
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[uvloop\]"):
        install_reactor(ASYNCIO_REACTOR, "uvloop.Loop")
