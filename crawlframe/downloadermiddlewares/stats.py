"""Counts the requests, responses and exceptions that pass, and their bytes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.statkeys import BREAKDOWN, EXAMPLE, all_stats
from crawlframe._internal.wording import one_line
from crawlframe.exceptions import IgnoreRequest, NotConfigured
from crawlframe.http import Headers, Request, Response
from crawlframe.http.urls import origin_of, root_length
from crawlframe.summary.shapes import ShapeCounter
from crawlframe.utils.python import global_object_name
from crawlframe.utils.response import reason_phrase

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# What a request or a response has on the wire besides its values: separators, "HTTP/1.1", "Host: ", the status code.
_REQUEST_FRAMING = len("  HTTP/1.1\r\nHost: \r\n\r\n")
_RESPONSE_FRAMING = len("HTTP/1.1 200 \r\n\r\n")


# The entry of the hosts, or sessions, that come after STATS_BREAKDOWN_LIMIT is reached.
_OTHER = "(other)"

# Followed by "CAUSE/HOST/requests". Each cause has its own hosts, so those that do well use up no entry.
_FAILED = f"{BREAKDOWN}failed/"
_MOST_HOSTS_OF_A_CAUSE = 200
_ABSENT = (404, 410)  # the host is doing well


class FailedAttempts(NamedTuple):
    """The attempts at one host that ended in one way, whether or not a retry then succeeded."""

    host: str
    cause: str  # a status, the name of an exception, or "blocked"
    times: int
    example: str | None


def failed_attempts(stats: Mapping[Any, Any]) -> Iterator[FailedAttempts]:
    """Read what `DownloaderStats` has counted of them."""
    for key, times in list(stats.items()):
        if isinstance(key, str) and key.startswith(_FAILED):
            cause, _, host = key.removeprefix(_FAILED).rpartition("/")[0].partition("/")
            yield FailedAttempts(host, cause, int(times), stats.get(EXAMPLE + key))


class DownloaderStats:
    _domains: _Breakdown | None = None
    _sessions: _Breakdown
    _failures: _Failures | None = None
    _shapes: ShapeCounter | None = None
    # Most requests go where the one before went, and so need not be parsed for their host.
    _last_root = ""
    _last_keys: tuple[_Keys, ...] = ()

    def __init__(self, stats: Any) -> None:
        self.stats = stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DownloaderStats:
        if not crawler.settings.getbool("DOWNLOADER_STATS"):
            raise NotConfigured
        middleware = cls(crawler.stats)
        middleware._failures = _Failures(crawler.stats)
        middleware._shapes = ShapeCounter(crawler.stats)
        if (limit := crawler.settings.getint("STATS_BREAKDOWN_LIMIT")) > 0:
            middleware._domains = _Breakdown(crawler.stats, "domain", limit)
            middleware._sessions = _Breakdown(crawler.stats, "session", limit)
        return middleware

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        count, url = self.stats.inc_value, request.url.partition("#")[0]
        host_and_path = len(url.partition("://")[2])
        size = _REQUEST_FRAMING + len(request.method) + host_and_path + _size(request.headers) + len(request.body)
        count("downloader/request_count")
        count("downloader/request_method_count/" + request.method)
        count("downloader/request_bytes", size)
        for keys in self._keys_of(request):
            count(keys.requests)
        if self._shapes is not None:
            self._shapes.count(url)

    def process_response(self, request: Request, response: Response, spider: Spider | None = None) -> Response:
        count, status = self.stats.inc_value, response.status
        size = _RESPONSE_FRAMING + len(reason_phrase(status)) + _size(response.headers) + response.body_size
        count("downloader/response_count")
        count(f"downloader/response_status_count/{status}")
        count("downloader/response_bytes", size)
        for keys in self._keys_of(request):
            count(keys.bytes, size)
            count(keys[status])
        if status >= 400 and status not in _ABSENT:
            self._count_failure(request, str(status))
        return response

    def process_exception(self, request: Request, exception: Exception, spider: Spider | None = None) -> None:
        self.stats.inc_value("downloader/exception_count")
        self.stats.inc_value("downloader/exception_type_count/" + global_object_name(type(exception)))
        if not isinstance(exception, IgnoreRequest):  # an offsite host must not use up an entry
            for keys in self._keys_of(request):
                self.stats.inc_value(keys.prefix + "exceptions")
            self._count_failure(request, type(exception).__name__)

    def count_blocked(self, request: Request) -> None:
        """Count a blocked response against the request's host and session."""
        for keys in self._keys_of(request):
            self.stats.inc_value(keys.prefix + "blocked")
        self._count_failure(request, "blocked")

    def _count_failure(self, request: Request, cause: str) -> None:
        if self._failures is not None:
            self._failures.count(request.url, cause)

    def _keys_of(self, request: Request) -> tuple[_Keys, ...]:
        """A request that names no session is not counted by session: `CrawlStats` works out that share."""
        if self._domains is None:
            return ()
        url = request.url
        if not (self._last_root and url.startswith(self._last_root)):
            length = root_length(url)
            self._last_root = url[: length + 1] if length else ""
            self._last_keys = (self._domains[origin_of(url).host],)
        return self._last_keys if request.sid is None else (*self._last_keys, self._sessions[request.sid])


class _Keys(dict[int, str]):
    """The keys of one host's or session's counters. It maps each status to its key."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.requests = prefix + "requests"
        self.bytes = prefix + "bytes"

    def __missing__(self, status: int) -> str:
        return self.setdefault(status, f"{self.prefix}{status}")


class _Breakdown(dict[str, _Keys]):
    """Gives each name its keys, up to a limit."""

    def __init__(self, stats: Any, kind: str, limit: int) -> None:
        self._stats = stats
        self._prefix = f"{BREAKDOWN}{kind}/"
        self._limit = limit
        self._other = _Keys(f"{self._prefix}{_OTHER}/")

    def __missing__(self, name: str) -> _Keys:
        if not self:  # a job's earlier runs have had their names
            for key in map(str, all_stats(self._stats)):
                if key.startswith(self._prefix) and not key.startswith(self._other.prefix):
                    self._admit(key[len(self._prefix) :].rpartition("/")[0])
        return self._admit(name) if name in self or len(self) < self._limit else self._other

    def _admit(self, name: str) -> _Keys:
        return self.setdefault(name, _Keys(f"{self._prefix}{name}/"))


class _Failures:
    """Counts failed attempts by cause and host. A host keeps its first URL as an example, and the rest their latest."""

    def __init__(self, stats: Any) -> None:
        self._stats = stats
        self._causes: dict[str, _Breakdown] = {}

    def count(self, url: str, cause: str) -> None:
        if cause not in self._causes:
            self._causes[cause] = _Breakdown(self._stats, f"failed/{cause}", _MOST_HOSTS_OF_A_CAUSE)
        hosts, host = self._causes[cause], origin_of(url).host
        is_known, counter = host in hosts, hosts[host].requests
        if not is_known:
            self._stats.set_value(EXAMPLE + counter, one_line(url))
        self._stats.inc_value(counter)


def get_status_size(response_status: int) -> int:
    """Return the bytes of a status line, with its line break."""
    return _RESPONSE_FRAMING - len("\r\n") + len(reason_phrase(response_status))


def get_header_size(headers: Headers) -> int:
    """Return the bytes of the header lines, with line breaks only between them."""
    return max(_size(headers) - len("\r\n"), 0)


def _size(headers: Headers) -> int:
    size = 0
    for name, values in headers.items():
        for value in values:
            size += len(name) + len(value) + 4
    return size
