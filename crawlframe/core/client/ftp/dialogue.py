"""FTP's commands and replies as bytes. Whatever a value holds, it stays within one command. No I/O happens here."""

from __future__ import annotations

import re
from typing import NamedTuple

from crawlframe.exceptions import DownloadFailedError

# Some servers read the rest of a longer line as the next command.
MAX_ARGUMENT_BYTES = 1000
MAX_REPLY_BYTES = 512 * 1024

_ENDS_COMMAND = re.compile(rb"[\r\n\0]")
_FIRST_LINE = re.compile(r"([1-5]\d\d)(?:[ -]|$)", re.ASCII)
_PASSIVE = re.compile(r"(?:\d+, *){4}(\d{1,3}), *(\d{1,3})", re.ASCII)
_EXTENDED_PASSIVE = re.compile(r"\((.)\1\1(\d{1,5})\1\)", re.ASCII)


class Reply(NamedTuple):
    code: int
    lines: list[str]

    def __str__(self) -> str:
        return " ".join(self.lines)[:500]


def command(verb: str, argument: bytes, role: str) -> bytes:
    """Return one command. `role` names the argument in an error, which never shows it: it may be a password."""
    if _ENDS_COMMAND.search(argument):
        raise ValueError(f"The FTP {role} holds a line break or a null byte, which would end its command")
    if len(argument) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"The FTP {role} is longer than {MAX_ARGUMENT_BYTES} bytes")
    return b"%s %s" % (verb.encode(), argument.replace(b"\xff", b"\xff\xff"))  # Telnet's escape byte: RFC 2640 3.1


def port_command(host: str, port: int) -> bytes:
    """Return the command that has the server connect to this address."""
    if ":" in host:
        return f"EPRT |2|{host}|{port}|".encode()
    return f"PORT {host.replace('.', ',')},{port // 256},{port % 256}".encode()


def passive_port(reply: Reply) -> int:
    """Return the port in a reply to PASV or EPSV. The address beside it is not to be trusted, and often private."""
    port = 0
    if found := _EXTENDED_PASSIVE.search(str(reply)):
        port = int(found[2])
    elif found := _PASSIVE.search(str(reply)):
        port = int(found[1]) * 256 + int(found[2])
    if not 0 < port < 65536:
        raise DownloadFailedError(f"The FTP server named no port for the data: {reply}")
    return port


class ReplyReader:
    """Feed it bytes, and it gives the replies that are whole."""

    def __init__(self) -> None:
        self._buffer = b""
        self._lines: list[str] = []
        self._size = 0

    def feed(self, data: bytes) -> list[Reply]:
        replies = []
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for raw in lines:
            line = raw.rstrip(b"\r").decode(errors="replace")
            if not self._lines and not line:
                continue
            self._lines.append(line)
            self._size += len(raw) + 1
            first = _FIRST_LINE.match(self._lines[0])
            if first is None:
                raise DownloadFailedError(f"The reply is not FTP: it starts with {line[:40]!r}")
            if line[:4].rstrip() == first[1]:
                replies.append(Reply(int(first[1]), self._lines))
                self._lines, self._size = [], 0
        if self._size + len(self._buffer) > MAX_REPLY_BYTES:
            raise DownloadFailedError(f"The FTP server's reply exceeds the limit of {MAX_REPLY_BYTES} bytes")
        return replies
