"""The changes that the alias makes to modules, each once, when the module has been imported."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from crawlframe.compat import dispatcher, dupefilters, members


def _add_members(donors: list[type], module: Any) -> None:
    """Give the class X of a module the members of `OldX`, except those that it defines itself."""
    for donor in donors:
        cls = getattr(module, donor.__name__.removeprefix("Old"))
        for name, member in vars(donor).items():
            if name not in vars(cls) and name not in ("__dict__", "__weakref__") and hasattr(member, "__get__"):
                setattr(cls, name, member)


def _rename_default_logger(log: Any) -> None:
    loggers = log.DEFAULT_LOGGING["loggers"]
    loggers["scrapy"] = loggers.pop("crawlframe")


PATCHES: dict[str, Callable[[Any], None]] = {
    "crawlframe.core.engine": partial(_add_members, [members.OldExecutionEngine]),
    "crawlframe.dupefilters": partial(_add_members, [dupefilters.OldBaseDupeFilter, dupefilters.OldRFPDupeFilter]),
    "crawlframe.http.response.text": partial(_add_members, [members.OldTextResponse]),
    "crawlframe.signalmanager": dispatcher.track_managers,
    "crawlframe.spiders.base": partial(_add_members, [members.OldSpider]),
    "crawlframe.utils.log": _rename_default_logger,
    "pydispatch.dispatcher": dispatcher.repeat_connections,
}
