"""The log of a crawl inside another program. The root logger is left alone, and all else is put back afterwards."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from crawlframe import signals
from crawlframe._internal.tracebacks import blame
from crawlframe.utils.log import LogCounterHandler, fold_repeats, level_number

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


class CrawlLog:
    """Acts on the framework's logger and the spider's. Crawls that overlap share them, at the lowest level."""

    _open: ClassVar[list[CrawlLog]] = []
    _before: ClassVar[dict[logging.Logger, tuple[int, bool]]] = {}  # each logger's own `level` and `propagate`

    def __init__(self, crawler: Crawler, spider_name: str) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._loggers = {logging.getLogger("crawlframe"), logging.getLogger(spider_name)} - {logging.root}
        self._level = None
        if settings.getpriority("LOG_LEVEL") or settings["LOG_FILE"]:
            with blame("The setting LOG_LEVEL"):
                self._level = level_number(settings["LOG_LEVEL"])
        self._is_diverted = bool(settings["LOG_FILE"]) or not settings.getbool("LOG_ENABLED")
        self._handlers: list[logging.Handler] = []
        # That extension counts through a handler on the root logger, which would silence the program's own warnings.
        built_in = settings["EXTENSIONS_BASE"]
        for path in [path for path in built_in if str(path).endswith(".logcount.LogCount")]:
            del built_in[path]

    def open(self) -> None:
        if (output := self._output()) is not None:
            settings = self._crawler.settings
            output.setLevel(self._level or logging.NOTSET)
            output.setFormatter(logging.Formatter(settings["LOG_FORMAT"], settings["LOG_DATEFORMAT"]))
            self._add(output)
            fold_repeats(output, settings)
        self._open.append(self)
        self._crawler.signals.connect(lambda: self._add(LogCounterHandler(self._crawler)), signals.spider_opened)
        self._adjust_loggers()

    def close(self) -> None:
        for handler in self._handlers:
            for logger in self._loggers:
                logger.removeHandler(handler)
            with suppress(OSError):  # `logging` has reported what it could not write
                handler.close()
        if self in self._open:
            self._open.remove(self)
            self._adjust_loggers()

    def _output(self) -> logging.Handler | None:
        """Return where records go: to the program's handlers, or if it has none to standard error."""
        settings = self._crawler.settings
        if path := settings["LOG_FILE"]:
            mode = "a" if settings.getbool("LOG_FILE_APPEND") else "w"
            with blame("Cannot write the log (LOG_FILE)"):
                return logging.FileHandler(path, mode, settings["LOG_ENCODING"], errors="backslashreplace")
        if self._is_diverted:
            return logging.NullHandler()
        ours = [handler for log in self._open for handler in log._handlers]
        handlers = [*logging.root.handlers, *logging.getLogger("crawlframe").handlers]
        return logging.StreamHandler() if all(handler in ours for handler in handlers) else None

    def _add(self, handler: logging.Handler) -> None:
        handler.addFilter(self._is_mine)
        self._handlers.append(handler)
        for logger in self._loggers:
            logger.addHandler(handler)

    def _is_mine(self, record: logging.LogRecord) -> bool:
        """Return whether a record is this crawl's. One that names no spider is the newest crawl's, from its start."""
        crawler = getattr(getattr(record, "spider", None), "crawler", None) or getattr(record, "crawler", None)
        return self._open[-1:] == [self] if crawler is None else crawler is self._crawler

    def _adjust_loggers(self) -> None:
        for logger in self._loggers:
            level, propagates = self._before.setdefault(logger, (logger.level, logger.propagate))
            users = [log for log in self._open if logger in log._loggers]
            logger.setLevel(min((log._level for log in users if log._level is not None), default=level))
            logger.propagate = propagates and not (users and all(log._is_diverted for log in users))
            if not users:
                del self._before[logger]
