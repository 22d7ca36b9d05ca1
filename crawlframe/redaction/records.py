"""Log records that hide credentials, whichever handler writes them."""

from __future__ import annotations

import logging
from typing import Any

from crawlframe.redaction import redact

_PACKAGES = ("crawlframe", "scrapy")
_spider_names: set[str] = set()
_is_installed = False


class RedactedRecord(logging.LogRecord):
    """A record whose message and traceback are redacted when formatted. `msg` and `args` stay, for filters."""

    def getMessage(self) -> str:
        return redact(super().getMessage())

    @property
    def exc_text(self) -> str | None:
        text: str | None = vars(self)["exc_text"]
        return text

    @exc_text.setter
    def exc_text(self, text: str | None) -> None:
        vars(self)["exc_text"] = text and redact(text)


class RedactingFormatter(logging.Formatter):
    """A formatter that also redacts the records of other libraries, and of a project's own modules."""

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return text if type(record) is RedactedRecord and not record.stack_info else redact(text)


def redact_records(spider_name: str | None = None) -> None:
    """Have the framework's loggers, and that spider's, make redacted records. A program's other loggers are its own."""
    global _is_installed
    if spider_name:
        _spider_names.add(spider_name)
    if _is_installed:
        return
    _is_installed, make = True, logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if record.name in _spider_names or str(record.name).partition(".")[0] in _PACKAGES:
            record.__class__ = _redacted_class(type(record))
        return record

    logging.setLogRecordFactory(make_record)


_classes: dict[type, type] = {logging.LogRecord: RedactedRecord}


def _redacted_class(cls: type) -> Any:
    """Return the redacting subclass of a class of records, which may be the program's own."""
    if cls not in _classes:
        _classes[cls] = type(cls.__name__, (RedactedRecord, cls), {})
    return _classes[cls]
