"""Stands between a tab and the network. It lets requests pass, changes or blocks them, and notes what comes back."""

from __future__ import annotations

import asyncio
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from crawlframe.core.client.trust import Verification
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError, NotSupported, ResponseDataLossError
from crawlframe.http import Headers, Request
from crawlframe.http.sizes import WAY_OUT
from crawlframe.http.urls import origin_of
from crawlframe.sessions.browser.capture import Capture
from crawlframe.sessions.browser.driver import Message, Tab
from crawlframe.sessions.browser.errors import ABORTED, BrowserCrashError, DevToolsError, network_error
from crawlframe.sessions.browser.options import PageOptions

_REDIRECTS = (301, 302, 303, 307, 308)
_NO_CONTENT = (204, 205, 304)
_PAGE_TYPES = (b"text/html", b"application/xhtml+xml")
# With these, Chromium shows its own error page in place of an answer that the server did give.
_STATUS_ERRORS = ("net::ERR_HTTP_RESPONSE_CODE_FAILURE", "net::ERR_INVALID_AUTH_CREDENTIALS")
# The browser writes these itself. Cookies come from its store, and the proxy's password when the proxy asks.
_BROWSERS_OWN = {"accept-encoding", "connection", "content-length", "cookie", "host", "proxy-authorization", "te"}
# These are told to the browser, which sends them to whom it sees fit.
_SETTINGS = {"accept-language", "referer", "user-agent"}
# These describe the one request, not the scripts and images of its page.
_FIRST_ONLY = re.compile(r"accept|content-.*|if-.*|origin|range|sec-fetch-.*|upgrade-insecure-requests")


@dataclass
class Document:
    """The answer to a navigation of the main frame. It has a `body` here only if it is not shown as a page."""

    url: str
    status: int
    headers: Headers
    network_id: str
    body: bytes | None = None
    size: int = 0


class Traffic:
    """The requests that one visit's page makes.

    `ended` is set when there is nothing to render: with a redirect, a file or a failure.
    """

    def __init__(
        self, tab: Tab, outgoing: Outgoing, options: PageOptions, maxsize: int, verification: Verification
    ) -> None:
        self._tab, self._outgoing, self._maxsize, self._verification = tab, outgoing, maxsize, verification
        self.capture, blocked = Capture(tab, options.capture), options.block_resources
        # Chromium reports a fetch() as either.
        self._blocked = blocked | {"fetch", "xhr"} if blocked & {"fetch", "xhr"} else blocked
        self.document: Document | None = None
        self.ended: asyncio.Future[Document] = asyncio.get_running_loop().create_future()
        self.user_agent: str | None = None  # that of the first request
        self.crash: BrowserCrashError | None = None
        self._main_frame = ""
        self._navigation: tuple[str, str] | None = None  # the id and the URL of the main frame's last request
        self._set_cookies: dict[str, list[bytes]] = {}
        self._logins_tried: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, main_frame: str) -> None:
        self._main_frame = main_frame
        tab = self._tab
        tab.on("Fetch.requestPaused", self._in_task(self._paused))
        tab.on("Fetch.authRequired", self._in_task(self._asked_to_log_in))
        tab.on("Network.dataReceived", self._got_data)
        tab.on("Network.responseReceivedExtraInfo", self._got_raw_headers)
        tab.on("Network.loadingFailed", self._failed)
        tab.on("Inspector.targetCrashed", self._crashed)
        # A paused request costs a round trip, so the page's own are paused only if there is something to decide.
        decides_on_all = self._blocked or self._outgoing.later or self._outgoing.proxy_login
        requests = {"urlPattern": "*"} if decides_on_all else {"resourceType": "Document"}
        patterns = [requests, {"resourceType": "Document", "requestStage": "Response"}, *self.capture.start(main_frame)]
        await asyncio.gather(
            tab.send("Inspector.enable"),
            tab.send("Network.enable", maxTotalBufferSize=0, maxResourceBufferSize=0),
            tab.send("Network.setBypassServiceWorker", bypass=True),
            tab.send("Fetch.enable", patterns=patterns, handleAuthRequests=True),
        )
        if self._verification.is_on and self._verification.exempt_hosts:
            tab.on("Security.certificateError", self._in_task(self._judge_certificate))
            await tab.send("Security.enable")
            await tab.send("Security.setOverrideCertificateErrors", override=True)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        if not self.ended.cancel():
            self.ended.exception()  # or asyncio would log one that came too late to matter

    def set_cookie_headers(self, document: Document) -> list[bytes]:
        return self._set_cookies.get(document.network_id, [])

    def _end(self, outcome: Document | Exception) -> None:
        if self.ended.done():
            return
        if isinstance(outcome, Exception):
            self.ended.set_exception(outcome)
        else:
            self.ended.set_result(outcome)

    def _in_task(self, handler: Callable[[Message], Coroutine[Any, Any, None]]) -> Callable[[Message], None]:
        async def handle(event: Message) -> None:
            try:
                await handler(event)
            except DevToolsError:
                pass  # the page has given up that request meanwhile
            except Exception as error:
                self._end(error)

        def listener(event: Message) -> None:
            if not self.ended.done():
                task = asyncio.create_task(handle(event))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

        return listener

    async def _paused(self, event: Message) -> None:
        is_document = event["resourceType"] == "Document"
        is_main = is_document and event["frameId"] == self._main_frame
        kind = "iframe" if is_document and not is_main else event["resourceType"].lower()
        asked, request_id = event["request"], event["requestId"]
        changes: Message = {}
        if "responseStatusCode" in event or "responseErrorReason" in event:
            if is_main and "responseStatusCode" in event and await self._takes_answer(event):
                return
            if not is_main and "responseStatusCode" in event:
                await self._capture(event)
        elif kind in self._blocked:
            await self._tab.send("Fetch.failRequest", requestId=request_id, errorReason="BlockedByClient")
            return
        elif is_main and self._navigation is None:
            self._navigation = event["networkId"], asked["url"]
            self.user_agent = asked["headers"].get("User-Agent")
            await self._send_first(request_id, asked)
            return
        else:
            changes = self._outgoing.changes_to_later(asked)
            if is_main:
                self._navigation = event["networkId"], asked["url"]
        await self._tab.send("Fetch.continueRequest", requestId=request_id, **changes)

    async def _send_first(self, request_id: str, asked: Message) -> None:
        try:
            await self._tab.send(
                "Fetch.continueRequest", requestId=request_id, **self._outgoing.changes_to_first(asked)
            )
        except DevToolsError as error:
            raise DownloadFailedError(f"The browser would not send {self._outgoing.request}: {error}") from None

    async def _takes_answer(self, event: Message) -> bool:
        """Note the main frame's answer. Return whether it is kept from the browser, and so ends the visit."""
        status, is_first = event["responseStatusCode"], self.document is None
        headers = _headers_of(event)
        # The first answer's redirect is for the crawl to follow, through its offsite, robots.txt and dupe filters.
        is_empty = status in _NO_CONTENT or (status in _REDIRECTS and b"Location" in headers)
        if is_empty and not is_first:
            return False
        document = self.document = Document(event["request"]["url"], status, headers, event["networkId"])
        if is_empty or event["request"]["method"] == "HEAD" or (is_first and self._outgoing.request.method == "HEAD"):
            document.body = b""
        else:
            declared = headers.get(b"Content-Length") or b""
            self._check_size(int(declared) if declared.isdigit() else 0, document.url)
            if _is_page(headers):
                return False
            document.body = await self._read_body(event["requestId"], document)
        self._end(document)
        return True

    async def _capture(self, event: Message) -> None:
        url, headers = event["request"]["url"], _headers_of(event)
        is_redirect = event["responseStatusCode"] in _REDIRECTS and b"Location" in headers
        if is_redirect or not self.capture.wants(event, headers):
            return
        declared = headers.get(b"Content-Length") or b""
        self._check_size(int(declared) if declared.isdigit() else 0, url)
        with suppress(DevToolsError):  # its body broke off, which the page has yet to hear
            self._check_size((await self.capture.take(event, headers)).body_size, url)

    async def _read_body(self, request_id: str, document: Document) -> bytes:
        body = bytearray()
        try:
            stream = (await self._tab.send("Fetch.takeResponseBodyAsStream", requestId=request_id))["stream"]
            while True:
                piece = await self._tab.send("IO.read", handle=stream, size=1 << 20)
                body += b64decode(piece["data"]) if piece.get("base64Encoded") else piece["data"].encode()
                self._check_size(len(body), document.url)
                if piece["eof"]:
                    break
        except DevToolsError as error:
            raise DownloadFailedError(f"The browser could not read {document.url}: {error}") from None
        declared = document.headers.get(b"Content-Length") or b""
        if declared.isdigit() and len(body) < int(declared) and b"Content-Encoding" not in document.headers:
            raise ResponseDataLossError(f"The connection closed after {len(body)} bytes, before the body's end")
        return bytes(body)

    def _check_size(self, size: int, url: str) -> None:
        if self._maxsize and size > self._maxsize:
            raise DownloadCancelledError(
                f"{url} has {size} bytes or more, which is larger than download max size ({self._maxsize}). {WAY_OUT}"
            )

    async def _judge_certificate(self, event: Message) -> None:
        url = event["requestURL"].partition("#")[0]
        action = "cancel" if self._verification.applies_to(origin_of(url).host) else "continue"
        if action == "cancel" and self._navigation and url == self._navigation[1]:  # Chromium then gives no cause
            self._end(network_error(event["errorType"], url, self._outgoing.proxy))
        await self._tab.send("Security.handleCertificateError", eventId=event["eventId"], action=action)

    async def _asked_to_log_in(self, event: Message) -> None:
        """Only the proxy is answered. A site gets the request's Authorization header, if it is the request's site."""
        answer, login, request_id = {"response": "CancelAuth"}, self._outgoing.proxy_login, event["requestId"]
        if login and event["authChallenge"].get("source") == "Proxy" and request_id not in self._logins_tried:
            self._logins_tried.add(request_id)
            answer = {"response": "ProvideCredentials", "username": login[0], "password": login[1]}
        await self._tab.send("Fetch.continueWithAuth", requestId=request_id, authChallengeResponse=answer)

    def _got_data(self, event: Message) -> None:
        if self.document and event["requestId"] == self.document.network_id:
            self.document.size += event["dataLength"]
            try:
                self._check_size(self.document.size, self.document.url)
            except DownloadCancelledError as error:
                self._end(error)

    def _got_raw_headers(self, event: Message) -> None:
        """No other event shows Set-Cookie."""
        lines = [value for name, value in event["headers"].items() if name.lower() == "set-cookie"]
        self._set_cookies[event["requestId"]] = "\n".join(lines).encode(errors="replace").splitlines()

    def _crashed(self, event: Message) -> None:
        self.crash = BrowserCrashError("The page crashed")
        self._end(self.crash)

    def _failed(self, event: Message) -> None:
        if self._navigation is None or event["requestId"] != self._navigation[0]:
            return
        code, document = event["errorText"], self.document
        if document and document.network_id == event["requestId"] and code in _STATUS_ERRORS:
            document.body = b""
            self._end(document)
        elif code != ABORTED or document is None:  # a later navigation can be called off, and the page stays
            self._end(network_error(code, self._navigation[1], self._outgoing.proxy))


def _headers_of(paused: Message) -> Headers:
    headers = Headers()
    for header in paused.get("responseHeaders", ()):
        headers.appendlist(header["name"], header["value"])
    return headers


def _is_page(headers: Headers) -> bool:
    kind = (headers.get(b"Content-Type") or b"").partition(b";")[0].strip().lower()
    return kind in _PAGE_TYPES and not (headers.get(b"Content-Disposition") or b"").lower().startswith(b"attachment")


class Outgoing:
    def __init__(self, request: Request) -> None:
        self.request = request
        self._origin = origin_of(request.url).key
        given = {name.decode("latin-1"): b", ".join(values) for name, values in request.headers.items() if values}
        chosen = {name: value.decode(errors="replace") for name, value in given.items()}
        self.user_agent, self.referrer = chosen.get("User-Agent"), chosen.get("Referer")
        self.languages = re.sub(r";[^,]*|\s", "", chosen.get("Accept-Language", ""))
        self._first = {name: value for name, value in chosen.items() if name.lower() not in _BROWSERS_OWN | _SETTINGS}
        self.later = {name: value for name, value in self._first.items() if not _FIRST_ONLY.fullmatch(name.lower())}
        self.proxy, self.proxy_login = _proxy_of(request)

    def changes_to_first(self, asked: Message) -> Message:
        changes: Message = {"method": self.request.method, **_with_headers(asked, self._first)}
        if self.request.body:
            changes["postData"] = b64encode(self.request.body).decode()
        return changes

    def changes_to_later(self, asked: Message) -> Message:
        """Return the changes to a request that follows the navigation.

        A header that the page's own script has set stands.
        """
        if not self.later or origin_of(asked["url"]).key != self._origin:
            return {}
        own = {name.lower() for name in asked["headers"]}
        return _with_headers(asked, {name: value for name, value in self.later.items() if name.lower() not in own})


def _with_headers(asked: Message, added: Mapping[str, str]) -> Message:
    if not added:
        return {}
    replaced = {"cookie", *map(str.lower, added)}
    kept = {name: value for name, value in asked["headers"].items() if name.lower() not in replaced}
    return {"headers": [{"name": name, "value": value} for name, value in {**kept, **added}.items()]}


def _proxy_of(request: Request) -> tuple[str | None, tuple[str, str] | None]:
    """Return the proxy's URL and its login, which the proxy middleware has moved into a header."""
    given: Any = request.meta.get("proxy")
    if not given:
        return None, None
    scheme, _, rest = given.partition("://") if "://" in given else ("http", "", given)
    scheme = "socks5" if scheme == "socks5h" else scheme  # Chromium always lets the proxy look up the name
    if scheme not in ("http", "https", "socks5"):
        raise NotSupported(f"A browser can use an http, https or socks5 proxy, not {scheme!r}")
    url = f"{scheme}://{rest.rpartition('@')[2].partition('/')[0]}"
    kind, _, token = (request.headers.get(b"Proxy-Authorization") or b"").partition(b" ")
    if not token:
        return url, None
    if scheme == "socks5" or kind.lower() != b"basic":
        raise NotSupported(f"Chromium cannot log in to {url}. It can to an HTTP proxy, with a user and a password")
    user, _, password = b64decode(token).decode("latin-1").partition(":")
    return url, (user, password)
