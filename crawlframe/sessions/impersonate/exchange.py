"""One request on a curl handle: it feeds what arrives to the transfer, and words curl's errors as ours."""

from __future__ import annotations

import re
from ipaddress import ip_address
from typing import Any

from curl_cffi import Curl, CurlECode, CurlInfo, CurlOpt
from curl_cffi.curl import CURL_WRITEFUNC_ERROR

from crawlframe.core.client.dial import Peer
from crawlframe.core.client.route import Route
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.trust import X509_PROBLEMS, Problem, certificate_error
from crawlframe.exceptions import (
    CannotResolveHostError,
    CertificateError,
    DownloadConnectionRefusedError,
    DownloadError,
    DownloadFailedError,
    DownloadTimeoutError,
    TunnelError,
)
from crawlframe.http import Headers
from crawlframe.http.urls import origin_of
from crawlframe.utils.response import response_status_message

_ERRORS: dict[int, type[DownloadError]] = {
    CurlECode.COULDNT_CONNECT: DownloadConnectionRefusedError,
    CurlECode.COULDNT_RESOLVE_HOST: CannotResolveHostError,
    CurlECode.COULDNT_RESOLVE_PROXY: CannotResolveHostError,
    CurlECode.OPERATION_TIMEDOUT: DownloadTimeoutError,
}
_SOCKS_LOGIN_ERRORS = (12, 33)  # CURLPX_NO_AUTH and CURLPX_USER_REJECTED
_CUT_SHORT = (CurlECode.PARTIAL_FILE, CurlECode.RECV_ERROR, CurlECode.HTTP2_STREAM)
# The socket was closed in order, with no TLS alert before. Browsers accept that, as the other clients do.
_NO_TLS_ALERT = "Connection closed abruptly"
_PAST_A_LIMIT = re.compile("Too large response headers|hex-length longer than")
_CURL_CFFI_WORDING = re.compile(r"^Failed to \w+, |\. See https://curl\.se/.*")


class Exchange:
    def __init__(self, curl: Curl, route: Route, transfer: Transfer) -> None:
        self._curl = curl
        self._route = route
        self._transfer = transfer
        self._lines: list[bytes] = []
        self._headers: Headers | None = None
        self._version = ""
        curl.setopt(CurlOpt.HEADERFUNCTION, self._got_line)
        curl.setopt(CurlOpt.WRITEFUNCTION, self._got_body)

    def _got_line(self, line: bytes) -> int:
        self._transfer.got_framing(len(line))
        if self._headers is not None:  # a trailer
            pass
        elif not line.strip():
            self._end_head()
        elif line[:1] in b" \t" and self._lines:  # RFC 9112 5.2
            self._lines[-1] += b" " + line.strip()
        else:
            self._lines.append(line.strip())
        return self._taken(line)

    def _end_head(self) -> None:
        (first, *fields), self._lines = self._lines, []
        protocol, status = first.split()[:2]
        if int(status) < 200 and int(status) != 101:
            return
        pairs = (field.partition(b":") for field in fields)
        self._headers = Headers([(name.strip(), value.strip()) for name, colon, value in pairs if colon])
        self._version = protocol.decode().partition("/")[2]
        address = self._curl.getinfo(CurlInfo.PRIMARY_IP)
        peer = Peer(ip_address(address.decode()) if address and isinstance(address, bytes) else None, None)
        self._transfer.got_head(int(status), self._headers, self._version, peer)

    def _got_body(self, chunk: bytes) -> int:
        self._transfer.got_body(chunk)
        return self._taken(chunk)

    def _taken(self, data: bytes) -> int:
        return CURL_WRITEFUNC_ERROR if self._transfer.outcome.done else len(data)

    def end(self, error: BaseException | None) -> None:
        """End the exchange, once curl is done with the request."""
        transfer, code = self._transfer, getattr(error, "code", None)
        if error is None and self._headers is None:
            transfer.fail(DownloadFailedError("The server closed the connection before the end of the headers"))
        elif error is not None and (code == CurlECode.TOO_LARGE or _PAST_A_LIMIT.search(str(error))):
            transfer.fail(DownloadFailedError(f"The reply exceeds a limit of {_CURL_CFFI_WORDING.sub('', str(error))}"))
        elif self._headers is not None and (error is None or code in _CUT_SHORT):
            if self._lasts_until_closed(self._headers):
                transfer.connection_closed(truncated=error is not None and _NO_TLS_ALERT not in str(error))
            elif error is not None:
                transfer.connection_closed(truncated=True)
            else:
                transfer.finish()
        else:
            transfer.fail(self._as_download_error(error))

    def _lasts_until_closed(self, headers: Headers) -> bool:
        """RFC 9112 6.3: such a body cannot be told from one that was cut."""
        status = self._curl.getinfo(CurlInfo.RESPONSE_CODE)
        has_body = self._transfer.request.method != "HEAD" and status not in (101, 204, 304)
        is_framed = b"Content-Length" in headers or b"Transfer-Encoding" in headers
        return has_body and not is_framed and self._version.startswith("1")

    def _as_download_error(self, error: BaseException | None) -> DownloadError:
        code, message = getattr(error, "code", 0), _CURL_CFFI_WORDING.sub("", str(error))
        status = self._curl.getinfo(CurlInfo.HTTP_CONNECTCODE)
        if isinstance(status, int) and status >= 300:
            return self._no_tunnel(response_status_message(status), login_failed=status in (401, 407))
        if code == CurlECode.PROXY:
            return self._no_tunnel(
                message, login_failed=self._curl.getinfo(CurlInfo.PROXY_ERROR) in _SOCKS_LOGIN_ERRORS
            )
        if code == CurlECode.PEER_FAILED_VERIFICATION:
            return self._certificate_error(has_tunnel=bool(status))
        return _ERRORS.get(code, DownloadFailedError)(message)

    def _certificate_error(self, *, has_tunnel: bool) -> CertificateError:
        proxy = self._route.first_hop
        of_proxy = self._route.has_proxy and proxy.scheme == "https" and not has_tunnel
        host = proxy.host if of_proxy else origin_of(self._transfer.request.url).host
        code: Any = self._curl.getinfo(CurlInfo.PROXY_SSL_VERIFYRESULT if of_proxy else CurlInfo.SSL_VERIFYRESULT)
        # curl looks at the names itself, and then has no result from the library.
        problem = Problem.OTHER_HOST if code in (0, 1) else X509_PROBLEMS.get(code, Problem.INVALID)
        return certificate_error(host, problem, of_proxy=of_proxy)

    def _no_tunnel(self, reason: str, *, login_failed: bool) -> TunnelError:
        refusal = TunnelError(f"The proxy {self._route.first_hop.authority} gave no tunnel: {reason}")
        refusal.login_failed = login_failed
        return refusal
