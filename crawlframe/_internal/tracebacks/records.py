"""The exception of a log record, in texts that can pass to another process with the record."""

from __future__ import annotations

import logging
from contextlib import suppress

from crawlframe._internal.tracebacks import describe, user_place

_MEMBERS_NAMED = 3


def exception_fields(record: logging.LogRecord) -> dict[str, str]:
    """Return `exc_cause`, the exception's type and message, and `exc_origin`, which is the same for its repeats.

    A record from a worker has them as attributes. Both are empty if the record has no exception.
    """
    if record.exc_info and (error := record.exc_info[1]) is not None:
        return {"exc_cause": _cause(error), "exc_origin": f"{type(error).__name__} at {user_place(error)}"}
    return {name: getattr(record, name, "") for name in ("exc_cause", "exc_origin")}


def _cause(error: BaseException) -> str:
    """An ExceptionGroup's own message seldom says what went wrong, so its first members follow."""
    with suppress(Exception):  # a user's `__str__`
        members = "; ".join(map(_cause, getattr(error, "exceptions", ())[:_MEMBERS_NAMED]))
        return f"{describe(error)}: {members}" if members else describe(error)
    return type(error).__name__
