"""The latest items and errors that have passed through this process, as short texts."""

from __future__ import annotations

import logging
import re
import reprlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.monitor.view import worker_count
from crawlframe.tracebacks import describe

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# An item has "time", "worker" and "fields", a list of names and values. An error has "time", "worker", "message"
# and "traceback". All of it is JSON.
Entry = dict[str, Any]

KEPT = 20
_MOST_FIELDS = 24
_LONGEST_VALUE = 200
_LONGEST_MESSAGE = 600
_LONGEST_TRACEBACK = 4000
_LONG_URL = re.compile(r"(://\S{120})\S{2,}(\S{40})")

_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring, _brief.maxother = 3, 80, 80


class Latest(logging.Handler):
    """Noting an item or a record is one append. Only those that are still there when somebody looks become text."""

    def __init__(self, crawler: Crawler, worker: str | None) -> None:
        super().__init__(logging.ERROR)
        self._crawler = crawler
        self._worker = worker
        self._items = deque[list[Any]](maxlen=KEPT)
        self._records = deque[list[Any]](maxlen=KEPT)
        # A parent hears of its workers' items as they settle, and in a job of its own in the same way.
        self._signals = [signals.item_settled] if worker_count(crawler) else []
        if not (worker_count(crawler) and crawler.job):
            self._signals.append(signals.item_scraped)

    def listen(self) -> None:
        logging.root.addHandler(self)
        for signal in self._signals:
            self._crawler.signals.connect(self._note_item, signal)

    def stop_listening(self) -> None:
        logging.root.removeHandler(self)
        for signal in self._signals:
            self._crawler.signals.disconnect(self._note_item, signal)

    def _note_item(self, item: Any) -> None:
        self._items.append([time.time(), item, None])

    def emit(self, record: logging.LogRecord) -> None:
        # With several spiders in one process, a record that names its spider belongs to that one alone.
        if getattr(getattr(record, "spider", None), "crawler", self._crawler) is self._crawler:
            self._records.append([record.created, record, None])

    def items(self) -> list[Entry]:
        return self._entries(self._items, _item_entry)

    def errors(self) -> list[Entry]:
        return self._entries(self._records, _error_entry)

    def _entries(self, notes: deque[list[Any]], make: Callable[[Any], Entry]) -> list[Entry]:
        """A note is a time, a subject and an entry. The entry takes the place of the subject, which may be large."""
        present = list(notes)  # another thread may log meanwhile
        for note in present:
            if note[2] is None:
                note[1:] = None, {"time": note[0], "worker": self._worker} | make(note[1])
        return [note[2] for note in present]


def newest(*lists: list[Entry]) -> list[Entry]:
    """Merge lists that each end in their newest entry into one that begins with it."""
    return sorted((entry for entries in lists for entry in entries), key=lambda entry: entry["time"])[::-1][:KEPT]


def _item_entry(item: Any) -> Entry:
    try:
        return {"fields": [[_shown(name), _shown(value)] for name, value in islice(_fields(item), _MOST_FIELDS)]}
    except Exception as error:  # a user's property or `__repr__`
        return {"fields": [["", f"Cannot show this {type(item).__name__}: {_shown(describe(error))}"]]}


def _fields(item: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(item, Mapping):
        return item.items()
    from itemadapter import ItemAdapter  # it imports pydantic, which takes a tenth of a second

    return ItemAdapter(item).items() if ItemAdapter.is_item(item) else [("", item)]


def _error_entry(record: logging.LogRecord) -> Entry:
    try:
        message = record.getMessage()
    except Exception:  # its arguments do not fit it
        message = str(record.msg)
    traceback = record.exc_text or (logging.Formatter().formatException(record.exc_info) if record.exc_info else "")
    traceback = "\n".join(map(_short_message, traceback.split("\n")))
    entry = {"message": _short_message(message), "traceback": traceback[-_LONGEST_TRACEBACK:]}
    return entry | ({"worker": str(record.worker)} if hasattr(record, "worker") else {})


def _short_message(text: str) -> str:
    """The middle of a long URL goes first, since the cause comes after it."""
    return _cut(_LONG_URL.sub(r"\1…\2", text), _LONGEST_MESSAGE)


def _shown(value: Any) -> str:
    is_structure = isinstance(value, dict | list | tuple | set | bytes)
    return _cut(_brief.repr(value) if is_structure else str(value), _LONGEST_VALUE)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
