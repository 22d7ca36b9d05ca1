"""The latest items and errors that have passed through this process, as short texts with no secrets."""

from __future__ import annotations

import logging
import re
import reprlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.tracebacks.records import exception_fields
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# An item has "time", "worker" and "fields", a list of names and values. An error has "time", "worker", "message",
# "cause", "traceback", its "kind", and how many "times" that kind was logged. All of it is JSON.
Entry = dict[str, Any]

KEPT = 20
_MOST_FIELDS = 24
_LONGEST_PART = 80
_LONGEST_VALUE = 200
_LONGEST_MESSAGE = 600
_LONGEST_TRACEBACK = 4000
_LONGEST_READ = 20_000  # of a text. Secrets are hidden before it is cut further, which could part one from its name
_LONG_URL = re.compile(r"(://\S{120})\S{2,}(\S{40})")


@dataclass(slots=True)
class _Note:
    """An item or a record. Once somebody looks, its entry takes its place, since it may be large."""

    time: float
    subject: Any
    times: int = 1
    entry: Entry | None = None


class Latest(logging.Handler):
    """Keeps the last items, and the last record of each kind, so that a flood of one error pushes out no other.

    Records are of one kind if the same line logged them, with an exception of the same type from the same line.
    """

    def __init__(self, crawler: Crawler, worker: str | None) -> None:
        super().__init__(logging.ERROR)
        self._crawler = crawler
        self._worker = worker
        self._items = deque[_Note](maxlen=KEPT)
        self._records: dict[str, _Note] = {}  # by kind, the latest last

    def listen(self) -> None:
        logging.root.addHandler(self)
        self._crawler.signals.connect(self._note_item, signals.item_scraped)

    def stop_listening(self) -> None:
        logging.root.removeHandler(self)
        self._crawler.signals.disconnect(self._note_item, signals.item_scraped)

    def _note_item(self, item: Any) -> None:
        self._items.append(_Note(time.time(), item))

    def emit(self, record: logging.LogRecord) -> None:
        # With several spiders in one process, a record that names its spider belongs to that one alone.
        if getattr(getattr(record, "spider", None), "crawler", self._crawler) is self._crawler:
            kind = f"{record.filename}:{record.lineno} {exception_fields(record)['exc_origin']}"
            earlier = self._records.pop(kind, None)
            self._records[kind] = _Note(record.created, record, earlier.times + 1 if earlier else 1)
            if len(self._records) > KEPT:
                del self._records[next(iter(self._records))]

    def items(self) -> list[Entry]:
        return [self._entry(note, _item_entry) for note in self._items]

    def errors(self) -> list[Entry]:
        notes = self._records.copy()  # another thread may log meanwhile
        return [self._entry(note, _error_entry) | {"kind": kind, "times": note.times} for kind, note in notes.items()]

    def _entry(self, note: _Note, make: Callable[[Any], Entry]) -> Entry:
        if note.entry is None:
            note.subject, note.entry = None, {"time": note.time, "worker": self._worker} | make(note.subject)
        return note.entry


def newest(entries: Iterable[Entry]) -> list[Entry]:
    """Return the latest entries, the newest first."""
    return sorted(entries, key=lambda entry: entry["time"])[::-1][:KEPT]


def newest_kinds(errors: list[Entry]) -> list[Entry]:
    """Return the latest errors, the newest first. Those of one kind from several processes become one."""
    times, latest = Counter[str](), {}
    for error in sorted(errors, key=lambda entry: entry["time"]):
        times[error["kind"]] += error["times"]
        latest[error["kind"]] = error
    return newest(error | {"times": times[kind]} for kind, error in latest.items())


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
    traceback = "\n".join(map(_short_message, traceback.split("\n")[-_LONGEST_TRACEBACK:]))
    cause = _short_message(" ".join(exception_fields(record)["exc_cause"][:_LONGEST_READ].split()))
    entry = {"message": _short_message(message), "cause": cause, "traceback": traceback[-_LONGEST_TRACEBACK:]}
    return entry | ({"worker": str(record.worker)} if hasattr(record, "worker") else {})


def _short_message(text: str) -> str:
    """Return a message cut to length. The middle of a long URL goes first, since the cause comes after it."""
    return _cut(_LONG_URL.sub(r"\1…\2", _hidden(text)), _LONGEST_MESSAGE)


class _Brief(reprlib.Repr):
    """A `repr` that cuts the end off a text. reprlib cuts the middle, which could part a secret from its name."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3

    def repr_str(self, x: str, level: int) -> str:
        return repr(_cut(_hidden(x), _LONGEST_PART))

    def repr_instance(self, x: Any, level: int) -> str:
        return _cut(_hidden(repr(x[:_LONGEST_READ] if isinstance(x, bytes) else x)), _LONGEST_PART)


def _shown(value: Any) -> str:
    is_structure = isinstance(value, dict | list | tuple | set | bytes)
    return _cut(_hidden(_Brief().repr(value) if is_structure else str(value)), _LONGEST_VALUE)


def _hidden(text: str) -> str:
    return redact(text[:_LONGEST_READ])


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
