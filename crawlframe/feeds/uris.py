"""A feed's URI: filling in its parameters, and showing or storing it without its password."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from urllib.parse import unquote

from crawlframe.redaction import redact

logger = logging.getLogger(__name__)

PARAMETER = re.compile(r"%\((\w+)\)[-#0 +]*\d*(?:\.\d+)?[sdifr]")

# Few crawls need these, so they are compiled on first use.
_SEPARATOR = r"(/|\\|%2[fF]|%5[cC])"
_ROOT = r"\A(?:[/\\]|[a-zA-Z][\w+.-]*:(?=[/\\])|[a-zA-Z]:|file:|\Z)"
_CONTROL = r"[\x00-\x1f\x7f]"
_PASSWORD_OPTION = r"(?i)([?&;]\w*(?:password|properties|secret|token)=)[^&]*"


def _is_local(uri: str) -> bool:
    return "://" not in uri or uri.startswith("file:")


def shown(uri: str) -> str:
    """Return a feed's URI as the log and the summary show it. A local path has no secret, whatever it looks like."""
    return uri if _is_local(uri) else redact(uri.replace(" ", "%20"))


def identity(uri: str) -> str:
    """Return what a job knows a feed by: its URI with no password. Stored jobs have this, so it must not change."""
    if _is_local(uri):
        return uri
    uri = re.sub(_PASSWORD_OPTION, r"\1***", uri)
    scheme = found[0] if (found := re.match(r"[\w+.-]+:/+", uri)) else ""
    login, _, rest = uri[len(scheme) :].rpartition("@")
    if scheme.startswith("redis") and login and ":" not in login:
        return f"{scheme}***@{rest}"
    return f"{scheme}{login.partition(':')[0]}:***@{rest}" if ":" in login else uri


def with_password_of(uri: str, stored: str) -> str:
    """Put what `identity` takes out of one URI into another, which a job has stored."""
    kept, gaps = identity(uri).split("***"), identity(stored).split("***")
    hidden = re.fullmatch("(.*)".join(map(re.escape, kept)), uri, re.DOTALL)
    if hidden is None or len(gaps) != len(kept):
        return stored
    return "".join(part + secret for part, secret in zip(gaps, (*hidden.groups(), ""), strict=True))


class UriTemplate:
    """A URI with parameters. One can add folders, but not leave the one that the template has named up to there.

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
            logger.warning(message, shown(self._template), shown(uri))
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
