"""Reading one HTTP/1.1 reply from bytes, as tolerantly as browsers do. No I/O happens here.

httptools (llhttp) does the parsing. It is given the head in one piece, so that a head that it rejects can be repaired
and tried again, and so that no body is expected after HEAD, which it cannot be told about. `chunks` reads chunks.
"""

from __future__ import annotations

import re
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from crawlframe.exceptions import DownloadFailedError
from crawlframe.http import Headers
from crawlframe.http.headers import stored_names

MAX_HEAD_BYTES = 512 * 1024

_END_OF_HEAD = re.compile(rb"\n\r?\n")
# As in Chromium, a few bytes of junk may come first, such as a byte order mark. No status at all means 200.
_MAX_JUNK_BYTES = 4
_STATUS_LINE = re.compile(rb".{0,%d}?HTTP(?:/(\d)(?:\.(\d))?)?\S*[ \t]*(\d*)" % _MAX_JUNK_BYTES, re.IGNORECASE)
_CHUNKED = re.compile(rb"(?:^|,)[ \t]*chunked[ \t]*(?:,|$)", re.IGNORECASE)
_FIELD = re.compile(rb"([\w!#$%&'*+\-.^`|~]+)[ \t]*:(.*)", re.DOTALL)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_STATUSES_WITHOUT_BODY = (101, 204, 304)
_add_header = dict.setdefault
MAX_CHUNK_LINE_BYTES = 16 * 1024  # as in Chromium

_PLAIN_LINE_BYTES = 32


class ResponseReader:
    """A parser of one response. `headers` is set once the head is in, `body` gathers chunks for the caller to take."""

    status = 0
    version = ""
    headers: Headers | None = None
    complete = False
    reusable = False  # whether the connection can carry another request afterwards
    has_data = False
    _chunks: ChunkedBody | None = None

    def __init__(self, expects_body: bool = True) -> None:
        self.body: list[bytes] = []
        self._expects_body = expects_body
        self._buffer = b""
        self._head_bytes = 0
        self._fields = Headers()
        self._parser: Any = None

    @property
    def is_framed(self) -> bool:
        """Return whether the reply says where it ends. If not, it ends when the connection does."""
        return b"Content-Length" in self._fields or b"Transfer-Encoding" in self._fields

    def feed(self, data: bytes) -> None:
        self.has_data = True
        rest: bytes | memoryview = data if self.headers is not None else self._read_head(data)
        if not rest:
            return
        if self.complete:
            self.reusable = False
            return
        if self._chunks is not None:
            self._read_chunks(self._chunks, bytes(rest))
            return
        try:
            self._parser.feed_data(rest)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.reusable = False
            if not self.complete:
                raise DownloadFailedError(f"The reply's body is malformed: {error}") from None

    def close(self) -> None:
        """Break the cycle with the parser, so that memory is freed at once."""
        self._parser = None

    def _read_chunks(self, chunks: ChunkedBody, data: bytes) -> None:
        if piece := chunks.feed(data):
            self.body.append(piece)
        self.complete = chunks.complete
        if chunks.has_surplus:
            self.reusable = False

    def _read_head(self, data: bytes) -> bytes | memoryview:
        """Return the bytes that follow the final head, once it is in. Interim (1xx) replies are passed over."""
        searched = max(len(self._buffer) - 2, 0)
        self._head_bytes += len(data)  # with whatever follows the head in these bytes
        data = self._buffer + data if self._buffer else data.lstrip()
        while end := _END_OF_HEAD.search(data, searched):
            if self._head_bytes - len(data) + end.end() > MAX_HEAD_BYTES:
                break
            self._parse_head(data[: end.end()])
            if self.status >= 200 or self.status == 101:
                self._buffer = b""
                self._accept_head()
                return memoryview(data)[end.end() :]
            data, searched = data[end.end() :].lstrip(), 0
        if len(data) >= _MAX_JUNK_BYTES + len(b"HTTP") and not _STATUS_LINE.match(data):
            raise DownloadFailedError(f"The reply is not HTTP: it starts with {data[:20]!r}")
        if self._head_bytes > MAX_HEAD_BYTES:
            raise DownloadFailedError(f"The reply's headers exceed the limit of {MAX_HEAD_BYTES} bytes")
        self._buffer = data
        return b""

    def _parse_head(self, head: bytes) -> None:
        try:
            self._parse(head)
            codings = dict.get(self._fields, b"Transfer-Encoding")
            if self.status >= 100 and (codings is None or _CHUNKED.search(codings[-1])):
                return
        except HttpParserError:
            pass
        try:
            self._parse(repair_head(head))
        except HttpParserError as error:
            raise DownloadFailedError(f"The reply's headers are malformed: {error}") from None

    def _parse(self, head: bytes) -> None:
        if self._parser is not None:
            self._fields, self.complete, self.version = Headers(), False, ""
        self._parser = parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_version=True,
        )
        try:
            parser.feed_data(head)
        except HttpParserUpgrade:
            self.complete = True
        except HttpParserError:
            if parser.get_status_code() != 101 or not self.version:  # llhttp stops at a 101 with no Upgrade
                raise
        self.status = parser.get_status_code()
        if not self.version:
            raise HttpParserError("they do not end")

    def _accept_head(self) -> None:
        self.headers = fields = self._fields
        if self.status in _STATUSES_WITHOUT_BODY or not self._expects_body:
            self.complete = True
        if self.status == 101:
            self.reusable = False
        elif dict.__contains__(fields, b"Transfer-Encoding"):
            self._chunks = ChunkedBody(MAX_HEAD_BYTES)
            # With two ways to find the end, a server and a proxy may disagree on where the next reply starts.
            if b"Content-Length" in fields:
                self.reusable = False

    # Called by the parser. After the first complete message, anything more is unasked for.

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.headers is None:
            _add_header(self._fields, stored_names[name], []).append(value.rstrip())

    def on_headers_complete(self) -> None:
        if self.headers is None:
            self.version = self._parser.get_http_version()
            self.reusable = self._parser.should_keep_alive()

    def on_message_begin(self) -> None:
        if self.headers is not None:
            self.reusable = False

    def on_body(self, chunk: bytes) -> None:
        if not self.complete:
            self.body.append(chunk)

    def on_message_complete(self) -> None:
        self.complete = True


def repair_head(head: bytes) -> bytes:
    """Rewrite a head in strict form, without the lines that make no sense. Lengths that conflict stay an error."""
    first, *lines = _FOLD.sub(b" ", head).split(b"\n")
    status = _STATUS_LINE.match(first)
    if status is None:
        raise DownloadFailedError(f"The reply is not HTTP: it starts with {first[:40]!r}")
    code = status[3] or b"200"
    if len(code) != 3 or code.startswith(b"0"):
        raise DownloadFailedError(f"The reply's status is malformed: {code[:20]!r}")
    repaired = [b"HTTP/1.%d %s" % (status.group(1, 2) not in ((b"1", b"0"), (b"0", b"9")), code)]
    lengths: set[int] = set()
    is_chunked = False
    for field in filter(None, map(_FIELD.fullmatch, lines)):
        name, value = field[1].lower(), re.sub(rb"[\x00-\x08\x0a-\x1f\x7f]", b" ", field[2]).strip()
        if name == b"content-length":
            lengths.update(int(each) for each in value.split(b",") if each.strip().isdigit() and len(each) < 20)
        elif name == b"transfer-encoding":
            is_chunked = is_chunked or _CHUNKED.search(value) is not None
        else:
            repaired.append(b"%s: %s" % (field[1], value))
    if len(lengths) > 1 and not is_chunked:
        raise DownloadFailedError(f"The reply gives conflicting lengths: {sorted(lengths)}")
    if lengths:
        repaired.append(b"Content-Length: %d" % min(lengths))
    if is_chunked:
        repaired.append(b"Transfer-Encoding: chunked")
    return b"\r\n".join(repaired) + b"\r\n\r\n"


_SIZE_LINE = re.compile(rb"([0-9A-Fa-f]+)[ \t]*(?:;.*)?\r?\n")


class ChunkedBody:
    """A decoder of the chunked coding (RFC 9112 7.1). It skips extensions and trailers, up to `max_extra_bytes` each.

    llhttp stalls on lines that end in a bare line feed, and keeps a trailer of any length in memory.
    """

    complete = False
    has_surplus = False  # whether bytes came after the end

    def __init__(self, max_extra_bytes: int) -> None:
        self._max_extra_bytes = max_extra_bytes
        self._line = b""  # the start of a line whose end is still to come
        self._data_left = 0
        self._after_data = False
        self._excess = 0  # by how much the size lines so far outweigh their chunks
        self._trailer_bytes: int | None = None  # None until the last chunk

    def feed(self, data: bytes) -> bytes:
        """Return the part of the body that these bytes hold."""
        data, self._line = self._line + data, b""
        pieces, at, length = [], 0, len(data)
        while at < length and not self.complete:
            if self._data_left:
                pieces.append(piece := data[at : at + self._data_left])
                self._data_left -= len(piece)
                at += len(piece)
            elif end := data.find(b"\n", at) + 1:
                self._read_line(data[at:end])
                at = end
            else:
                self._line = data[at:]
                self._check_length(self._line)
                break
        self.has_surplus = self.complete and at < length
        return b"".join(pieces)

    def _read_line(self, line: bytes) -> None:
        self._check_length(line)
        is_blank = line in (b"\r\n", b"\n")
        if self._trailer_bytes is not None:
            self._trailer_bytes += len(line)
            self.complete = is_blank
        elif self._after_data:
            if not is_blank:
                raise DownloadFailedError("The reply's body is malformed: a chunk is longer than it says")
            self._after_data = False
        elif size := _SIZE_LINE.fullmatch(line):
            self._data_left, self._after_data = int(size[1], 16), True
            self._excess = max(self._excess + len(line) - _PLAIN_LINE_BYTES - self._data_left, 0)
            if self._excess > self._max_extra_bytes:
                raise DownloadFailedError(
                    f"The reply's chunk extensions exceed the limit of {self._max_extra_bytes} bytes"
                )
            if not self._data_left:
                self._trailer_bytes = 0
        else:
            raise DownloadFailedError(f"The reply's body is malformed: {line[:20]!r} is not the size of a chunk")

    def _check_length(self, line: bytes) -> None:
        if self._trailer_bytes is None:
            if len(line) > MAX_CHUNK_LINE_BYTES:
                raise DownloadFailedError(f"A chunk's size line exceeds the limit of {MAX_CHUNK_LINE_BYTES} bytes")
        elif self._trailer_bytes + len(line) > self._max_extra_bytes:
            raise DownloadFailedError(f"The reply's trailers exceed the limit of {self._max_extra_bytes} bytes")
