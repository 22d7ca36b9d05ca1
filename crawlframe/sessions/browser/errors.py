"""What can go wrong in a browser, in crawlframe's terms."""

from __future__ import annotations

from crawlframe.core.client.trust import Problem, certificate_error
from crawlframe.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    TunnelError,
)
from crawlframe.http.urls import origin_of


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
_CERTIFICATE_PROBLEMS = {
    "ERR_CERT_AUTHORITY_INVALID": Problem.UNTRUSTED,
    "ERR_CERT_COMMON_NAME_INVALID": Problem.OTHER_HOST,
    "ERR_CERT_DATE_INVALID": Problem.OUT_OF_DATE,
    "ERR_CERT_REVOKED": Problem.REVOKED,
    "ERR_CERT_WEAK_KEY": Problem.WEAK,
    "ERR_CERT_WEAK_SIGNATURE_ALGORITHM": Problem.WEAK,
}


def network_error(code: str, url: str, proxy: str | None) -> DownloadError:
    """Return the exception for one of Chromium's `net::ERR_*` codes."""
    name = code.removeprefix("net::")
    if name.startswith("ERR_CERT"):
        return certificate_error(origin_of(url).host, _CERTIFICATE_PROBLEMS.get(name, Problem.INVALID))
    if name == "ERR_PROXY_CERTIFICATE_INVALID" and proxy:
        return certificate_error(origin_of(proxy).host, Problem.INVALID, of_proxy=True)
    kind = _NETWORK_ERRORS.get(name, DownloadFailedError)
    return kind(f"The browser could not load {url}: {code}")


def first_line(error: BaseException) -> str:
    """Return the first line of a driver's error.

    The rest of a driver's message is its call log, which repeats what was typed into the page.
    """
    return str(error).strip().partition("\n")[0]
