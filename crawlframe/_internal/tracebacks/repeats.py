"""Showing the traceback of a repeated exception only once."""

from __future__ import annotations

import logging
import re

_MOST_KNOWN = 1000
# The frames of a traceback, and after the last of them the exception's type.
_FRAMES = r'(?m)^( +File ".+)\n(?:    .*\n)*([\w.<>]*)'
_GROUP_MARGIN = r"(?m)^ +\| "  # before each line of an ExceptionGroup


class RepeatFilter(logging.Filter):
    """A filter for one handler, on the framework's records. Other handlers, and the log's counters, still get them all.

    An exception is the same if it has the same type and frames. The 2nd, 10th, 100th and so on get a line with no
    traceback, and so do all the others where the handler takes DEBUG. It goes by the text, which is all that the
    parent of `--workers` has.
    """

    def __init__(self, handler: logging.Handler) -> None:
        super().__init__(logging.getLogger("crawlframe").name)
        self._handler = handler
        self._seen: dict[int, int] = {}  # how often, by the hash of the frames. The latest comes last

    def filter(self, record: logging.LogRecord) -> bool:
        if not (record.exc_info or record.exc_text) or not super().filter(record):
            return True
        if record.exc_info and not record.exc_text:
            record.exc_text = logging.Formatter().formatException(record.exc_info)
        if not (frames := re.findall(_FRAMES, re.sub(_GROUP_MARGIN, "", record.exc_text or ""))):
            return True
        times = self._count(hash((id(getattr(record, "spider", None)), *frames)))
        if times > 1 and (times == 2 or str(times).rstrip("0") == "1" or self._takes_debug()):
            rest = "" if self._takes_debug() or times > 2 else ". Further ones are only counted"
            kind = frames[-1][1].rpartition(".")[2] or "exception"
            message = f"{record.getMessage()}: the same {kind} as before, {times:,} times now{rest}"
            brief = {"msg": message, "args": None, "exc_info": None, "exc_text": None}
            self._handler.handle(logging.makeLogRecord(vars(record) | brief))
        return times == 1

    def _takes_debug(self) -> bool:
        return logging.NOTSET < self._handler.level <= logging.DEBUG

    def _count(self, key: int) -> int:
        times = self._seen[key] = self._seen.pop(key, 0) + 1
        if len(self._seen) > _MOST_KNOWN:
            del self._seen[next(iter(self._seen))]
        return times
