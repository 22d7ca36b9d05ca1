"""The members that older subclasses of the dupe filters override or use. `compat.patches` copies them onto ours."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Iterable, Iterator, MutableSet
from functools import cached_property
from hashlib import sha1
from typing import Any

from crawlframe.components import is_built_in
from crawlframe.http import Request

_DIGEST_BYTES = 20
_HEX_DIGEST = re.compile("[0-9a-f]{40}")


class OldBaseDupeFilter:
    @classmethod
    def from_settings(cls, settings: Any) -> Any:
        return cls()

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        from crawlframe.dupefilters import RFPDupeFilter

        is_rfp = issubclass(cls, RFPDupeFilter)
        if is_rfp and not is_built_in(cls.request_fingerprint):
            cls._fingerprint = lambda self, request: _as_fingerprint(self.request_fingerprint(request))
        if is_built_in(cls.from_crawler) and (not is_built_in(cls.from_settings) or (is_rfp and _has_old_init(cls))):
            cls.from_crawler = classmethod(_from_crawler_by_settings)


class OldRFPDupeFilter:
    logger = logging.getLogger("crawlframe.dupefilters")

    @property
    def logdupes(self: Any) -> Any:
        return self._logs_next

    @logdupes.setter
    def logdupes(self, value: bool) -> None:
        self._logs_next = value

    @classmethod
    def from_settings(cls: Any, settings: Any, **kwargs: Any) -> Any:
        return cls(settings["JOBDIR"] or None, settings.getbool("DUPEFILTER_DEBUG"), **kwargs)

    def request_fingerprint(self: Any, request: Request) -> Any:
        return self.fingerprinter.fingerprint(request).hex()

    # A subclass with a `request_seen` of its own keeps its keys in the set, and writes them to the file if it has one.

    @cached_property
    def fingerprints(self) -> _Keys:
        return _Keys(self)

    @cached_property
    def file(self) -> None:
        return None


class _Keys(MutableSet[Any]):
    """A filter's seen set, in terms of the keys that `request_fingerprint` gives. So a job keeps them too."""

    def __init__(self, dupefilter: Any) -> None:
        self._dupefilter = dupefilter

    def __contains__(self, key: object) -> bool:
        return _as_fingerprint(key) in self._dupefilter._seen

    def __iter__(self) -> Iterator[str]:
        return (fingerprint.hex() for fingerprint in self._dupefilter._seen)

    def __len__(self) -> int:
        return len(self._dupefilter._seen)

    def add(self, key: Any) -> None:
        self._dupefilter._seen.add(_as_fingerprint(key))

    def discard(self, key: Any) -> None:
        self._dupefilter._seen.discard(_as_fingerprint(key))

    def update(self, keys: Iterable[Any]) -> None:
        for key in keys:
            self.add(key)


def _has_old_init(cls: type) -> bool:
    parameters = inspect.signature(cls).parameters.values()
    return not any(each.name == "fingerprinter" or each.kind is each.VAR_KEYWORD for each in parameters)


def _as_fingerprint(key: object) -> bytes:
    if isinstance(key, str) and _HEX_DIGEST.fullmatch(key):
        return bytes.fromhex(key)
    if isinstance(key, bytes) and len(key) == _DIGEST_BYTES:
        return key
    return sha1(ascii(key).encode(), usedforsecurity=False).digest()


def _from_crawler_by_settings(cls: Any, crawler: Any) -> Any:
    dupefilter = cls.from_settings(crawler.settings)
    if hasattr(dupefilter, "fingerprinter"):
        dupefilter.fingerprinter = crawler.request_fingerprinter
    return dupefilter
