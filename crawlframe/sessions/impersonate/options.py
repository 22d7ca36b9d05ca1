"""A request as the options of a curl handle. curl only carries it: redirects, cookies and codings are ours."""

from __future__ import annotations

import os
from base64 import b64decode
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any, get_args

from curl_cffi import CurlHttpVersion, CurlOpt
from curl_cffi.requests.impersonate import REAL_TARGET_MAP, BrowserTypeLiteral

from crawlframe.core.client.route import SOCKS_SCHEMES, Route, address_of
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.trust import Verification
from crawlframe.core.client.wire import (
    METHODS_WITH_BODY,
    clean_field,
    request_target,
    respelt,
    sent_headers,
)
from crawlframe.http import Request
from crawlframe.http.urls import Origin, origin_of
from crawlframe.sessions.base import PROFILE_HEADERS
from crawlframe.settings.spelling import did_you_mean

Options = dict[CurlOpt, Any]

_PROXY_PASSWORD = b"Proxy-Authorization"
_USUAL_OPTIONS: Options = {
    CurlOpt.HTTP_CONTENT_DECODING: 0,  # the compression middleware unpacks, within the size limit
    CurlOpt.PATH_AS_IS: 1,
    CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
    CurlOpt.NOPROXY: "",  # HttpProxyMiddleware has read the environment already
    CurlOpt.PROXY: "",
}


def target_named(name: object) -> str:
    """Return the exact version that a target stands for."""
    known = get_args(BrowserTypeLiteral)
    if name not in known:
        raise ValueError(
            f"Cannot impersonate {name!r}. Choose chrome, firefox, safari, edge, or a version that curl_cffi lists."
            + did_you_mean(str(name), known)
        )
    return REAL_TARGET_MAP.get(str(name), str(name))


def certificate_options(server: Origin, route: Route, verification: Verification, roots: Callable[[], str]) -> Options:
    """Return curl's options for verifying certificates. `roots` returns the path of a PEM file with the trusted CAs."""
    of_server, of_proxy = (
        hop.scheme == "https" and verification.applies_to(hop.host) for hop in (server, route.first_hop)
    )
    options: Options = {
        CurlOpt.SSL_VERIFYPEER: of_server,
        CurlOpt.SSL_VERIFYHOST: 2 * of_server,
        CurlOpt.PROXY_SSL_VERIFYPEER: of_proxy,
        CurlOpt.PROXY_SSL_VERIFYHOST: 2 * of_proxy,
    }
    if of_server or of_proxy:
        options[CurlOpt.CAINFO] = options[CurlOpt.PROXY_CAINFO] = os.fsencode(roots())
    return options


def request_options(transfer: Transfer, route: Route, *, unpacks: bool, keeps_case: bool) -> Options:
    """Return curl's options for one request.

    Unless the crawl `unpacks` bodies, the profile's Accept-Encoding is withheld.
    """
    request = transfer.request
    origin = origin_of(request.url)
    options: Options = _USUAL_OPTIONS | {
        CurlOpt.URL: f"{origin.scheme}://{address_of(origin)}{request_target(request.url)}",
        CurlOpt.HTTPHEADER: list(_header_lines(request, route, unpacks, keeps_case)),
    }
    if origin.scheme == "http":  # the profile would ask for an upgrade to HTTP/2, which no browser does
        options[CurlOpt.HTTP_VERSION] = CurlHttpVersion.V1_1
    if route.bind_address is not None:
        host, port = route.bind_address
        options |= {CurlOpt.INTERFACE: f"host!{host}", CurlOpt.LOCALPORT: port}
    return options | _method_options(request, transfer.can_be_sent_again()) | _proxy_options(request, route)


def address_options(origin: Origin, addresses: list[str]) -> Options:
    listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
    return {CurlOpt.RESOLVE: [f"{origin.host}:{origin.port}:{listed}"]}


def _header_lines(request: Request, route: Route, unpacks: bool, keeps_case: bool) -> Iterator[bytes]:
    """To curl, "Name:" withholds a header that it would add, and "Name;" sends an empty one."""
    headers = request.headers
    sent = [(name, values) for name, values in sent_headers(request, route) if name != _PROXY_PASSWORD]
    fields = [clean_field(name, value) for name, values in sent for value in values]
    for name, value in respelt(fields, headers) if keeps_case else fields:
        yield name + b": " + value if value.strip() else name + b";"
    withheld = {name for name, values in headers.items() if not values}.difference(PROFILE_HEADERS)
    withheld.update([b"Content-Type", b"Expect"], [] if unpacks else [b"Accept-Encoding"])
    for name in sorted(withheld):
        if not headers.getlist(name):
            yield clean_field(name, b"")[0] + b":"


def _method_options(request: Request, may_repeat: bool) -> Options:
    method, body = request.method, request.body
    if method == "HEAD":
        return {CurlOpt.NOBODY: 1}
    options: Options = {} if method == "GET" and not body else {CurlOpt.CUSTOMREQUEST: method}
    if body or method in METHODS_WITH_BODY:
        options |= {CurlOpt.POST: 1, CurlOpt.POSTFIELDSIZE_LARGE: len(body)}
    # curl sends a request again when a kept connection dies. It cannot if the body is a stream, or the connection new.
    if may_repeat:
        return options | ({CurlOpt.POSTFIELDS: body} if CurlOpt.POST in options else {})
    return options | {CurlOpt.READFUNCTION: BytesIO(body).read, CurlOpt.FRESH_CONNECT: not body}


def _proxy_options(request: Request, route: Route) -> Options:
    if not request.meta.get("proxy"):
        return {}
    proxy = route.first_hop
    # As with the plain client, a SOCKS proxy looks up the site's name itself.
    options: Options = {
        CurlOpt.PROXY: f"{'socks5h' if proxy.scheme in SOCKS_SCHEMES else proxy.scheme}://{address_of(proxy)}"
    }
    credentials = request.headers.get(_PROXY_PASSWORD) or b""
    scheme, _, token = credentials.partition(b" ")
    if scheme.lower() == b"basic":
        # Told the user, curl keeps one user's tunnel from another. SOCKS has no headers, either.
        user, _, password = b64decode(token).partition(b":")
        options |= {CurlOpt.PROXYUSERNAME: user, CurlOpt.PROXYPASSWORD: password}
    elif credentials:
        options[CurlOpt.PROXYHEADER] = [b": ".join(clean_field(_PROXY_PASSWORD, credentials))]
    return options
