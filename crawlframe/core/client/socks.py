"""The client's side of SOCKS5 (RFC 1928), with a user and password (RFC 1929). No I/O happens here."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Generator
from ipaddress import ip_address

from crawlframe.exceptions import TunnelError

_NO_LOGIN, _PASSWORD = 0, 2
_IPV4, _NAME, _IPV6 = 1, 3, 4
_REFUSALS = {
    1: "it failed",
    2: "its rules forbid that",
    3: "the network is unreachable",
    4: "the host is unreachable",
    5: "the host refused the connection",
    6: "the connection timed out",
    7: "it opens no connections",
    8: "it does not take this kind of address",
}


class Handshake:
    """The client's side of a SOCKS5 handshake.

    `credentials` is a Basic Proxy-Authorization value. A host name is left for the proxy to look up.
    """

    def __init__(self, host: str, port: int, credentials: bytes | None) -> None:
        self.is_done = False
        self._steps = _dialogue(host, port, credentials)
        self._buffer = b""
        self._needed = 0

    def begin(self) -> bytes:
        """Return the first bytes to send."""
        message, self._needed = next(self._steps)
        return message

    def feed(self, data: bytes) -> bytes:
        """Take what the proxy sent, and return what to send next. Raise TunnelError if it refuses."""
        self._buffer += data
        answer = b""
        while not self.is_done and len(self._buffer) >= self._needed:
            piece, self._buffer = self._buffer[: self._needed], self._buffer[self._needed :]
            try:
                message, self._needed = self._steps.send(piece)
                answer += message
            except StopIteration:
                self.is_done = True
        return answer


def _dialogue(host: str, port: int, credentials: bytes | None) -> Generator[tuple[bytes, int], bytes, None]:
    """Yields what to send and how many bytes to read, and is sent those bytes."""
    methods = bytes([_NO_LOGIN, _PASSWORD] if credentials else [_NO_LOGIN])
    version, method = yield b"\5" + _counted(methods, "list of methods"), 2
    if version != 5:
        raise TunnelError("it does not speak SOCKS5")
    if method == _PASSWORD and credentials:
        user, _, password = b64decode(credentials.partition(b" ")[2]).partition(b":")
        _, status = yield b"\1" + _counted(user, "user") + _counted(password, "password"), 2
        if status:
            raise _login_failure("it turned down the user and password")
    elif method != _NO_LOGIN:
        raise _login_failure("it takes no password" if credentials else "it wants a user and password")
    _, status = yield b"\5\1\0" + _address(host) + port.to_bytes(2, "big"), 2
    if status:
        raise TunnelError(_REFUSALS.get(status, f"it answered with the code {status}"))
    _, kind, first = yield b"", 3
    if kind not in (_IPV4, _NAME, _IPV6):
        raise TunnelError("its reply is malformed")
    yield b"", {_IPV4: 3, _NAME: first, _IPV6: 15}[kind] + 2  # the rest of its own address, and its port


def _address(host: str) -> bytes:
    try:
        address = ip_address(host)
    except ValueError:
        return bytes([_NAME]) + _counted(host.encode("idna"), "host name")
    return bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed


def _counted(value: bytes, name: str) -> bytes:
    if len(value) > 255:
        raise TunnelError(f"SOCKS5 takes no {name} above 255 bytes")
    return bytes([len(value)]) + value


def _login_failure(cause: str) -> TunnelError:
    error = TunnelError(cause)
    error.login_failed = True
    return error
