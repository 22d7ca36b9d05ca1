"""Dupe filters that are built from the settings, as in older releases. `compat.patches` adds this to ours."""

from __future__ import annotations

import inspect
from typing import Any

from crawlframe._internal.components import is_built_in


class OldBaseDupeFilter:
    @classmethod
    def from_settings(cls, settings: Any) -> Any:
        return cls()

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        from crawlframe.dupefilters import RFPDupeFilter

        is_rfp = issubclass(cls, RFPDupeFilter)
        if is_built_in(cls.from_crawler) and (not is_built_in(cls.from_settings) or (is_rfp and _has_old_init(cls))):
            cls.from_crawler = classmethod(_from_crawler_by_settings)


class OldRFPDupeFilter:
    @classmethod
    def from_settings(cls: Any, settings: Any, **kwargs: Any) -> Any:
        return cls(settings["JOBDIR"] or None, settings.getbool("DUPEFILTER_DEBUG"), **kwargs)


def _has_old_init(cls: type) -> bool:
    parameters = inspect.signature(cls).parameters.values()
    return not any(each.name == "fingerprinter" or each.kind is each.VAR_KEYWORD for each in parameters)


def _from_crawler_by_settings(cls: Any, crawler: Any) -> Any:
    dupefilter = cls.from_settings(crawler.settings)
    if hasattr(dupefilter, "fingerprinter"):
        dupefilter.fingerprinter = crawler.request_fingerprinter
    return dupefilter
