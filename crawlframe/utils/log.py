"""Setting up the log, and logging at no cost when nobody listens."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from twisted.python import log as twisted_log
from twisted.python.failure import Failure

from crawlframe._internal.statkeys import LAST_LOGGED_ERROR
from crawlframe._internal.tracebacks import ExcInfo, blame, describe
from crawlframe._internal.tracebacks.repeats import RepeatFilter
from crawlframe._internal.wording import one_line
from crawlframe.redaction import learn_settings
from crawlframe.redaction.records import RedactingFormatter, redact_records
from crawlframe.settings import Settings, source_of
from crawlframe.utils.versions import get_versions as get_versions

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

    _LoggerAdapter = logging.LoggerAdapter[logging.Logger]
else:
    _LoggerAdapter = logging.LoggerAdapter

logger = logging.getLogger(__name__)
_package_logger = logging.getLogger("crawlframe")  # the `scrapy` alias changes its name

# In the form of `logging.config.dictConfig`. `configure_logging` gives these levels to the loggers that have none.
DEFAULT_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "loggers": {
        "crawlframe": {"level": "DEBUG"},
        "botocore": {"level": "INFO"},  # below that it logs what it signs, with the session token
        "htmldate": {"level": "CRITICAL"},
        "httpx": {"level": "WARNING"},
        "pymongo": {"level": "WARNING"},  # below that it logs each command, with its documents
        "redis": {"level": "WARNING"},
        "trafilatura": {"level": "CRITICAL"},  # below that it logs each step, and a page with no text as an error
        "tzlocal": {"level": "WARNING"},
        **{chatty: {"level": "ERROR"} for chatty in ("filelock", "hpack", "httpcore", "parso", "twisted")},
    },
}
# SGR codes: faint, yellow, red, bold red.
_COLORS = {logging.DEBUG: "2", logging.WARNING: "33", logging.ERROR: "31", logging.CRITICAL: "1;31"}


_root_handler: logging.Handler | None = None
_twisted_observer: Any = None


def is_heard(source: logging.Logger, level: int) -> bool:
    """Return whether any handler would take such a record. Handlers, not loggers, carry LOG_LEVEL."""
    if not source.isEnabledFor(level):
        return False
    current: logging.Logger | None = source
    while current is not None:
        for handler in current.handlers:
            if level >= handler.level and type(handler) is not logging.NullHandler:
                return True
        current = current.parent if current.propagate else None
    return level >= logging.WARNING


def lowest_heard_level() -> int:
    """Return the level below which the root's handlers take nothing."""
    levels = [handler.level for handler in logging.root.handlers if type(handler) is not logging.NullHandler]
    return min(levels, default=logging.CRITICAL + 1)


def level_number(level: int | str) -> int:
    """Return the number of a level that is given by name, in any case, or by number."""
    number = int(level) if str(level).isdigit() else logging.getLevelName(str(level).upper())
    if not isinstance(number, int):
        raise ValueError(f"{level!r} is not a log level. Use DEBUG, INFO, WARNING, ERROR or CRITICAL")
    return number


def shows_progress(settings: Settings) -> bool:
    """Return whether the crawl draws a progress line."""
    wanted = settings.getbool("PROGRESS_ENABLED") and settings.getbool("LOG_ENABLED")
    return wanted and _root_handler is not None and _is_on_terminal()


def log_is_on_stderr() -> bool:
    return isinstance(_root_handler, _StderrHandler)


def _is_on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _wants_color(settings: Settings) -> bool:
    refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return settings.getbool("LOG_COLOR") and not refused and _is_on_terminal()


def _progress_replaces_log(settings: Settings) -> bool:
    return shows_progress(settings) and not settings["LOG_FILE"] and not settings.getpriority("LOG_LEVEL")


def log_level(settings: Settings) -> int:
    """Return the lowest level that is logged."""
    if _progress_replaces_log(settings):
        return logging.INFO
    with blame(f"The setting LOG_LEVEL (from {source_of(settings.getpriority('LOG_LEVEL'))})"):
        return level_number(settings["LOG_LEVEL"])


def configure_logging(settings: Settings | dict[str, Any] | None = None, install_root_handler: bool = True) -> None:
    """Send Twisted's log and Python's warnings to `logging`, and add a root handler as the settings describe."""
    global _twisted_observer
    if not isinstance(settings, Settings):
        settings = Settings(settings)
    learn_settings(settings)
    redact_records()
    logging.captureWarnings(not sys.warnoptions)
    if _twisted_observer is None:
        _twisted_observer = twisted_log.PythonLoggingObserver("twisted")  # type: ignore[no-untyped-call]
        _twisted_observer.start()
    for name, options in DEFAULT_LOGGING["loggers"].items():
        if logging.getLogger(name).level == logging.NOTSET:
            logging.getLogger(name).setLevel(options.get("level", logging.NOTSET))
    if settings.getbool("LOG_STDOUT"):
        sys.stdout = StreamLogger(logging.getLogger("stdout"))
    if install_root_handler and settings.getbool("LOG_INSTALL_ROOT_HANDLER"):
        install_root_log_handler(settings)


def get_root_log_handler() -> logging.Handler | None:
    return _root_handler


def install_root_log_handler(settings: Settings) -> None:
    """Add our handler to the root logger, in place of the one that was added before."""
    global _root_handler
    handler = _make_handler(settings)
    if _root_handler is not None:
        logging.root.removeHandler(_root_handler)
        _root_handler.close()
    _root_handler = handler
    handler.setLevel(log_level(settings))
    is_colored = isinstance(handler, _StderrHandler) and _wants_color(settings)
    formatter = _ColorFormatter if is_colored else RedactingFormatter
    handler.setFormatter(formatter(settings["LOG_FORMAT"], settings["LOG_DATEFORMAT"]))
    if _progress_replaces_log(settings):
        handler.addFilter(lambda record: record.levelno >= logging.WARNING or not _is_ours(record))
    fold_repeats(handler, settings)
    if settings.getbool("LOG_SHORT_NAMES"):
        handler.addFilter(TopLevelFormatter([_package_logger.name]))
    logging.root.setLevel(logging.NOTSET)
    logging.root.addHandler(handler)


get_scrapy_root_handler, install_scrapy_root_handler = get_root_log_handler, install_root_log_handler


def fold_repeats(handler: logging.Handler, settings: Settings) -> None:
    if not settings.getbool("LOG_REPEATED_TRACEBACKS"):
        handler.addFilter(RepeatFilter(handler))


def _make_handler(settings: Settings) -> logging.Handler:
    if path := settings["LOG_FILE"]:
        # A crawler installs the handler again, with its spider's settings: that must not empty the file twice.
        reopened = getattr(_root_handler, "log_file", None) == path
        mode = "a" if reopened or settings.getbool("LOG_FILE_APPEND") else "w"
        with blame("Cannot write the log (LOG_FILE)"):
            handler = logging.FileHandler(path, mode, settings["LOG_ENCODING"], errors="backslashreplace")
        handler.log_file = path  # type: ignore[attr-defined]
        return handler
    return _StderrHandler() if settings.getbool("LOG_ENABLED") else logging.NullHandler()


class _StderrHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes to whatever `sys.stderr` is at the time, which lets the progress line step aside."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)

    @property
    def stream(self) -> Any:
        return sys.stderr


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.startswith(f"{_package_logger.name}.")


class _ColorFormatter(RedactingFormatter):
    def format(self, record: logging.LogRecord) -> str:
        text, color = super().format(record), _COLORS.get(record.levelno)
        return f"\x1b[{color}m{text}\x1b[0m" if color else text


class TopLevelFormatter(logging.Filter):
    """A filter that cuts the name of a record from below one of `loggers` down to its first part."""

    def __init__(self, loggers: Iterable[str] | None = None) -> None:
        super().__init__()
        self.loggers = list(loggers or ())

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith(tuple(f"{name}." for name in self.loggers)):
            record.name = record.name.partition(".")[0]
        return True


class LogCounterHandler(logging.Handler):
    """Counts records by level, as the crawler's stats `log_count/*`."""

    def __init__(self, crawler: Crawler, level: int | str = logging.NOTSET) -> None:
        super().__init__(level)
        self.crawler = crawler

    def emit(self, record: logging.LogRecord) -> None:
        # With several spiders in one process, a record that names its spider counts for that one alone.
        if getattr(getattr(record, "spider", None), "crawler", self.crawler) is self.crawler:
            self.crawler.stats.inc_value(f"log_count/{record.levelname}")
            if record.levelno >= logging.ERROR and _is_ours(record):
                self._keep(record)

    def _keep(self, record: logging.LogRecord) -> None:
        """The ending of a crawl that has failed quotes the last error."""
        with suppress(Exception):  # a handler that writes the record reports what is wrong with it
            cause = f": {describe(record.exc_info[1])}" if record.exc_info and record.exc_info[1] else ""
            self.crawler.stats.set_value(LAST_LOGGED_ERROR, one_line(record.getMessage().partition("\n")[0] + cause))


class StreamLogger:
    """A text stream that logs each line written to it."""

    def __init__(self, logger: logging.Logger, log_level: int = logging.INFO) -> None:
        self.logger = logger
        self.log_level = log_level

    def write(self, buf: str) -> int:
        for line in filter(None, map(str.rstrip, buf.splitlines())):
            self.logger.log(self.log_level, line)
        return len(buf)

    def flush(self) -> None:
        """Nothing is held back."""

    def isatty(self) -> bool:
        return False


class SpiderLoggerAdapter(_LoggerAdapter):
    """Adds the spider to each record, beside the caller's own `extra`."""

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        given = kwargs.get("extra")
        kwargs["extra"] = {**(given if isinstance(given, Mapping) else {}), **(self.extra or {})}
        return msg, kwargs


def failure_to_exc_info(failure: Any) -> ExcInfo | None:
    if not isinstance(failure, Failure) or failure.value is None:
        return None
    return type(failure.value), failure.value, failure.getTracebackObject()  # type: ignore[no-untyped-call]


def logformatter_adapter(logkws: Mapping[str, Any]) -> tuple[Any, ...]:
    """Turn a log formatter's answer into the arguments of `Logger.log`."""
    message = logkws.get("msg", "")
    # Older formatters give the message's values beside it, with no `args`.
    args = logkws.get("args") or (logkws if "args" not in logkws and "%(" in str(message) else ())
    return logkws.get("level", logging.INFO), message, *(args if isinstance(args, tuple) else [args])
