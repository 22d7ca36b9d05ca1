"""The exceptions that steer a crawl, and those that report its failures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from twisted.internet import defer
from twisted.internet import error as twisted_error

if TYPE_CHECKING:
    from crawlframe.http import Response

# What is caught around a user's code. After `sys.exit()` there, the crawl closes cleanly before the process ends.
USER_ERRORS = (Exception, SystemExit)


class NotConfigured(Exception):
    """Raised while a component is built, to leave it out of the crawl."""


class IgnoreRequest(Exception):
    """Drops a request. Its errback hears of it; the log does not."""

    is_failure = False  # true if the page was wanted, so that a job keeps the request as failed


class LeftOut(IgnoreRequest):
    """Drops a request, and gives the kind and the cause under which the summary lists it."""

    def __init__(self, kind: str, cause: str, message: str) -> None:
        super().__init__(kind, cause, message)
        self.kind, self.cause = kind, cause

    def __str__(self) -> str:
        return str(self.args[2])


class DontCloseSpider(Exception):
    """Raised by a `spider_idle` receiver to keep the crawl open."""


class CloseSpider(Exception):
    """Ends the crawl, with `reason` as its finish reason."""

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
        self.reason = reason


class StopDownload(Exception):
    """Cuts a download short. What has arrived goes to the errback, or with `fail=False` to the callback."""

    response: Response

    def __init__(self, *, fail: bool = True) -> None:
        super().__init__()
        self.fail = fail


class DropItem(Exception):
    """Raised by a pipeline to discard an item."""

    def __init__(self, message: object = "", log_level: int | str | None = None) -> None:
        super().__init__(message)
        self.log_level = log_level


class NotSupported(Exception):
    """The operation does not apply here, such as `css()` on an image."""


class UsageError(Exception):
    """A command was given wrong arguments."""

    def __init__(self, *args: object, print_help: bool = True) -> None:
        super().__init__(*args)
        self.print_help = print_help


class ContractError(TypeError):
    """A component does not keep its contract in `crawlframe.interfaces`."""


class ContractFail(AssertionError):
    """A callback does not keep a contract in its docstring."""


class JobError(RuntimeError):
    """A job directory cannot be used, or can no longer be written."""


class ScrapyDeprecationWarning(Warning):
    """The category under which plugins warn of outdated usage."""


class DownloadError(Exception):
    """Base of the failures that download handlers report.

    Where Twisted has an error for the same thing, ours is that too: errbacks and RETRY_EXCEPTIONS often name it.
    """

    def __init__(self, *args: object) -> None:
        Exception.__init__(self, *args)  # Twisted's would take the message for an errno, and reword it

    def __str__(self) -> str:
        return Exception.__str__(self)


class CannotResolveHostError(DownloadError, twisted_error.DNSLookupError):
    """DNS gave no address for the host."""


class DownloadCancelledError(DownloadError, defer.CancelledError):
    """The download was given up on our side, for instance at a size limit."""


class DownloadConnectionRefusedError(DownloadError, twisted_error.ConnectionRefusedError):
    """Nothing accepted the connection."""


class DownloadFailedError(DownloadError):
    """The connection broke, or the reply was not HTTP."""


class CertificateError(DownloadFailedError):
    """The certificate of a site or a proxy did not pass verification. Nothing was sent, and it is not retried."""

    of_proxy = False  # true if it is the proxy's certificate, and not the site's


class DownloadTimeoutError(DownloadError, twisted_error.TimeoutError):
    """The download outlasted its timeout."""


class ResponseDataLossError(DownloadError):
    """The body ended before the length that the server announced."""


class TunnelError(DownloadError):
    """A proxy did not grant a tunnel."""

    login_failed = False  # true if it turned down the user and password, and not the site


class UnsupportedURLSchemeError(DownloadError):
    """The handler cannot fetch this kind of URL."""


def is_failure(error: BaseException) -> bool:
    """Tell an error that costs a wanted page from one that only steers the crawl."""
    return error.is_failure if isinstance(error, IgnoreRequest) else not isinstance(error, CloseSpider)
