"""What the outcome of asking for a robots.txt means, by RFC 9309 2.3 to 2.5. No I/O happens here."""

from __future__ import annotations

import copy
from dataclasses import dataclass

from crawlframe.exceptions import (
    CannotResolveHostError,
    CertificateError,
    DownloadConnectionRefusedError,
    IgnoreRequest,
)
from crawlframe.http import Response

MAX_BYTES = 512 * 1024  # the RFC asks for 500 KiB at least
MAX_REDIRECTS = 5
KEPT_SECONDS = 24 * 60 * 60
UNREACHABLE_SECONDS = 60


def rules_in(response: Response) -> bytes:
    """An error page holds no rules. A line that the limit cuts is left out, since a part of it says something else."""
    if not 200 <= response.status < 300:
        return b""
    rules = response.open_body().read(MAX_BYTES)
    return rules if len(rules) < MAX_BYTES else rules[: max(rules.rfind(b"\n"), rules.rfind(b"\r"), 0)]


@dataclass
class Unreachable:
    """In place of a parser, while a robots.txt has a 5xx or no answer: the whole site is forbidden."""

    cause: str
    proxy: str | None  # another may well get through
    error: Exception | None = None

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return False

    def refusal(self) -> Exception:
        """Where there is no such server, or none to be trusted, the request fails as it would have by itself."""
        if isinstance(self.error, CannotResolveHostError | CertificateError | DownloadConnectionRefusedError):
            return copy.copy(self.error)
        refusal = IgnoreRequest(f"Forbidden by robots.txt, which is unreachable: {self.cause} (ROBOTSTXT_STRICT)")
        refusal.is_failure = True
        return refusal
