"""The record of a crawl's spider arguments, and the check that an unfinished crawl goes on with the same ones."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from crawlframe.jobs.outputs import item_key
from crawlframe.redaction.names import is_secret
from crawlframe.redaction.patterns import hide_by_pattern

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_VERSION = 1
_SETTING = "RESUME_IGNORE_ARGUMENTS"
_SCALARS = (str, bytes, int, float, Decimal, datetime.date, os.PathLike, type(None))


def record_arguments(crawler: Crawler) -> dict[str, Any]:
    """Return the record of a crawl's arguments, as plain JSON data: a hash of each value, or None if it may change.

    A credential may change, and so may an object that a program passes, such as a queue. An argument whose name begins
    with an underscore is left out: Scrapyd gives each run a `_job` of its own.
    """
    hashes = {}
    for name, value in crawler.defining_arguments.items():
        if not name.startswith("_"):
            comparable = _comparable(name, value)
            hashes[name] = None if comparable is None else item_key([name, comparable]).hex()
    return {"version": _VERSION, "hashes": hashes}


def argument_conflict(crawler: Crawler, recorded: Mapping[str, Any] | None, *, afresh: str) -> str | None:
    """Return why this run must not go on with the unfinished crawl that has this record, or None if it may.

    `afresh` says how to start a separate crawl, as in "name another folder". A crawl with no record takes any run.
    """
    if recorded is None or recorded["version"] != _VERSION:
        return None
    before, now = recorded["hashes"], record_arguments(crawler)["hashes"]
    ignored, differences = crawler.settings.getlist(_SETTING), {}
    for name in sorted({*before, *now}.difference(ignored)):
        old, new = before.get(name, ""), now.get(name, "")
        if old is not None and new is not None and old != new:
            differences[name] = f"with another {name}" if old and new else f"with{'' if old else 'out'} {name}"
    if not differences:
        return None
    return (
        f"it is unfinished, and was started with other arguments: {', '.join(differences.values())}. "
        f"Give the same ones to go on with it, or {afresh} for a crawl of its own. "
        f"If they do not change what is crawled, add -s {_SETTING}={','.join([*ignored, *differences])}"
    )


def _comparable(name: str, value: Any, depth: int = 10) -> Any:
    """Return a value as text, lists and dicts with no credential in them, or None if it is not to be compared."""
    if is_secret(name, value) or not depth:
        return None
    if isinstance(value, _SCALARS):
        return hide_by_pattern(str(value))
    if isinstance(value, Mapping):
        return {str(key): _comparable(str(key), each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        members = [_comparable(name, each, depth - 1) for each in value]
        return members if isinstance(value, list | tuple) else sorted(members, key=repr)
    return None
