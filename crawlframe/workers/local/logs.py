"""The log of a worker of `--workers`, which goes to its parent."""

from __future__ import annotations

import logging
import threading
from typing import TYPE_CHECKING

from crawlframe._internal.tracebacks.records import exception_fields
from crawlframe._internal.waiting import get_reactor
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.workers.local.child import PipeCoordinator


class LogRelay(logging.Handler):
    """Sends records to the parent's log, but for the news of opening and closing, which the parent has itself."""

    def __init__(self, job: PipeCoordinator, level: int) -> None:
        super().__init__(level)
        self._job = job
        self._reactor = get_reactor()
        self._package = logging.getLogger("crawlframe").name

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(f"{self._package}.") and record.levelno < logging.ERROR:
            is_lifecycle = record.name.endswith(".core.engine") and record.levelno == logging.INFO
            if is_lifecycle or not self._job.has_begun:
                return
        try:
            if record.exc_info and not record.exc_text:
                record.exc_text = logging.Formatter().formatException(record.exc_info)
            fields = {name: value for name, value in vars(record).items() if type(value) in (str, int, float, bool)}
            # This process may know credentials that the parent does not.
            texts = {"msg": record.getMessage(), "exc_text": record.exc_text, **exception_fields(record)}
            fields |= {name: text and redact(text) for name, text in texts.items()} | {"args": None}
        except Exception:
            self.handleError(record)
            return
        if threading.current_thread() is threading.main_thread():
            self._job.channel.send("log", fields)
        else:
            self._reactor.callFromThread(self._job.channel.send, "log", fields)
