"""From what a visit found to the response that the crawl sees."""

from __future__ import annotations

from crawlframe.core.client.dial import Peer
from crawlframe.core.client.transfer import Transfer
from crawlframe.http import Headers, Request, Response
from crawlframe.http.cookies import CookieJar
from crawlframe.http.cookies.store import parse_set_cookie
from crawlframe.http.mediatype import link_encoding_parameter
from crawlframe.http.urls import canonical_url, hash_route
from crawlframe.sessions.browser.visit import Findings

# The browser has unpacked the body, and may have rendered it.
_OF_THE_BYTES_SENT = (b"Content-Encoding", b"Content-Length", b"Transfer-Encoding")


async def respond(transfer: Transfer, findings: Findings, jar: CookieJar) -> Response:
    """Pass the findings through the transfer, for the size limits and signals that every download has."""
    request, document = transfer.request, findings.document
    headers = Headers(document.headers)
    if request.method != "HEAD":
        for name in _OF_THE_BYTES_SENT:
            headers.pop(name, None)
    body = document.body or b""
    if findings.html is not None:
        body = findings.html.encode(errors="replace")
        kind = (headers.get(b"Content-Type") or b"").partition(b";")[0]
        headers[b"Content-Type"] = kind + b"; charset=utf-8" + link_encoding_parameter(findings.encoding)
    if cookies := _still_true(findings, request, jar):
        headers.setlist(b"Set-Cookie", cookies)
    if findings.screenshot is not None:
        request.meta["screenshot"] = findings.screenshot
    if findings.action_results:
        request.meta["action_results"] = findings.action_results
    transfer.got_head(document.status, headers, "", Peer(None, None))
    transfer.got_body(body)
    transfer.finish("browser")
    response: Response = await transfer.outcome
    url = findings.url.partition("#")[0] + hash_route(findings.url)
    return response if url == response.url else response.replace(url=url)


def _still_true(findings: Findings, request: Request, jar: CookieJar) -> list[bytes]:
    """The cookies middleware files each Set-Cookie under the request's URL. It must not undo what the page did."""
    url = findings.document.url
    if canonical_url(url) != canonical_url(request.url):
        return []
    held = {(cookie.name, cookie.value) for cookie in jar.stored()}
    parsed = ((line, parse_set_cookie(line, 0)) for line in findings.set_cookies)
    return [line for line, cookie in parsed if cookie and (cookie.name, cookie.value) in held]
