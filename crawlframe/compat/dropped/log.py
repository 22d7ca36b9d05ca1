"""`scrapy.log` of Scrapy 1, on the standard library's logging."""

from __future__ import annotations

import logging
from typing import Any

logger = logging.getLogger("crawlframe.log")


def msg(message: Any = None, _level: int = logging.INFO, **fields: Any) -> None:
    """In place of a message, `format` may be given, which the other keywords fill in."""
    text = fields["format"] % fields if "format" in fields else message
    logger.log(fields.get("level", _level), "%s", text, extra={"spider": fields.get("spider")})


def err(_stuff: Any = None, _why: str | None = None, **fields: Any) -> None:
    """Log an exception, a Failure or a text. Without any, it is the exception that is being handled."""
    error = getattr(_stuff, "value", _stuff)
    exc_info = error if isinstance(error, BaseException) else error is None
    text, level = _why or error or "Unhandled error", fields.get("level", logging.ERROR)
    logger.log(level, "%s", text, exc_info=exc_info, extra={"spider": fields.get("spider")})
