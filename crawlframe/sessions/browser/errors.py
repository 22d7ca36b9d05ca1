"""What can go wrong in a browser, in crawlframe's terms."""

from __future__ import annotations

from crawlframe.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    TunnelError,
)


class BrowserStartError(RuntimeError):
    """The browser or its driver is missing, or does not start."""


class BrowserCrashError(DownloadFailedError):
    """The page, the browser or its driver died during a visit."""


class PageActionError(DownloadError):
    """A wait or an action cannot be carried out, as with a malformed selector. Trying again would not help."""


class DevToolsError(DownloadFailedError):
    """The browser refused a command, or is no longer there to answer it."""


ABORTED = "net::ERR_ABORTED"

_NETWORK_ERRORS: dict[str, type[DownloadError]] = {
    "ERR_ABORTED": BrowserCrashError,  # before there is a page, only the death of the tab calls a navigation off
    "ERR_NAME_NOT_RESOLVED": CannotResolveHostError,
    "ERR_NAME_RESOLUTION_FAILED": CannotResolveHostError,
    "ERR_CONNECTION_REFUSED": DownloadConnectionRefusedError,
    "ERR_PROXY_CONNECTION_FAILED": DownloadConnectionRefusedError,
    "ERR_TIMED_OUT": DownloadTimeoutError,
    "ERR_CONNECTION_TIMED_OUT": DownloadTimeoutError,
    "ERR_CONTENT_LENGTH_MISMATCH": ResponseDataLossError,
    "ERR_INCOMPLETE_CHUNKED_ENCODING": ResponseDataLossError,
    "ERR_TUNNEL_CONNECTION_FAILED": TunnelError,
    "ERR_SOCKS_CONNECTION_FAILED": TunnelError,
    "ERR_PROXY_AUTH_UNSUPPORTED": TunnelError,
}


def network_error(code: str, url: str) -> DownloadError:
    """Give the exception for one of Chromium's `net::ERR_*` codes."""
    kind = _NETWORK_ERRORS.get(code.removeprefix("net::"), DownloadFailedError)
    return kind(f"The browser could not load {url}: {code}")


def first_line(error: BaseException) -> str:
    """The rest of a driver's message is its call log, which repeats what was typed into the page."""
    return str(error).strip().partition("\n")[0]
