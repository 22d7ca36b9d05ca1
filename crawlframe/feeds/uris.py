"""A feed's URI: filling in its parameters, and showing or storing it without its password."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from urllib.parse import unquote

from crawlframe.redaction import without_passwords

logger = logging.getLogger(__name__)

PARAMETER = re.compile(r"%\((\w+)\)[-#0 +]*\d*(?:\.\d+)?[sdifr]")

# Few crawls need these, so they are compiled on first use.
_SEPARATOR = r"(/|\\|%2[fF]|%5[cC])"
_ROOT = r"\A(?:[/\\]|[a-zA-Z][\w+.-]*:(?=[/\\])|[a-zA-Z]:|file:|\Z)"
_CONTROL = r"[\x00-\x1f\x7f]"
_FORMER_LOGIN = r"(?<=://)([^/:@]*):[^/]*@"


def hide_password(uri: str) -> str:
    """A local path has none, whatever it looks like."""
    return without_passwords(uri) if "://" in uri and not uri.startswith("file:") else uri


def with_password_of(uri: str, safe_uri: str) -> str:
    """Put what `hide_password` takes out of one URI into another, which a job has stored."""
    kept, gaps = hide_password(uri).split("***"), hide_password(safe_uri).split("***")
    hidden = re.fullmatch("(.*)".join(map(re.escape, kept)), uri, re.DOTALL)
    if hidden is None or len(gaps) != len(kept):
        return safe_uri
    return "".join(part + secret for part, secret in zip(gaps, (*hidden.groups(), ""), strict=True))


def former_name(uri: str) -> str:
    """What jobs and workers' folders of format 1 may know a feed by. It can hold a password: never show it."""
    return re.sub(_FORMER_LOGIN, r"\1:***@", uri)


class UriTemplate:
    """A parameter can add folders, but not leave the one that the template has named up to there.

    Parameters at the very start name that folder themselves. They are free as the crawl begins, when nothing has been
    scraped, and are then held to the folder that they gave.
    """

    def __init__(self, template: str) -> None:
        self._template = template
        self._first_start = ""
        self._has_warned = False

    def fill(self, value_of: Callable[[re.Match[str]], str], *, is_first: bool) -> str:
        parts = self._template.split("/")
        asked = [PARAMETER.sub(value_of, part) for part in parts]
        safe = [_confined(filled) if filled != part else part for part, filled in zip(parts, asked, strict=True)]
        if PARAMETER.match(self._template):
            self._first_start = asked[0] if is_first else self._first_start
            safe[0] = self._start(asked[0])
        uri = "/".join(safe)
        if safe != asked and not self._has_warned:
            self._has_warned = True
            message = (
                "The parameters of the feed %s would lead out of its folder, or hold control characters. It goes to %s"
            )
            logger.warning(message, hide_password(self._template), hide_password(uri))
        return uri

    def _start(self, text: str) -> str:
        if text == self._first_start:
            return text
        folder = self._first_start[: max(map(self._first_start.rfind, "/\\")) + 1]
        if folder and text.startswith(folder):
            return folder + _confined(text[len(folder) :])
        return folder + re.sub(_ROOT, "_", _confined(text))


def _confined(text: str) -> str:
    # Windows drops the spaces at the end of a name.
    names = re.split(_SEPARATOR, re.sub(_CONTROL, "_", text))
    return "".join("__" if unquote(name).rstrip(" ") == ".." else name for name in names)
