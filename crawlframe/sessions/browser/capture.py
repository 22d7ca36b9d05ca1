"""The option `capture`: keeps the responses that a page gets from URLs of given patterns."""

from __future__ import annotations

import asyncio
import re
from base64 import b64decode
from collections.abc import Sequence
from fnmatch import fnmatchcase

from crawlframe.http import Headers
from crawlframe.http.response.captured import CapturedResponse
from crawlframe.sessions.browser.driver import Message, Tab

# The browser has unpacked the body, and may have rendered it.
OF_THE_BYTES_SENT = (b"Content-Encoding", b"Content-Length", b"Transfer-Encoding")


class Capture:
    """The captured responses of one visit. Each is read while it is paused, so it outlasts the page that asked."""

    def __init__(self, tab: Tab, patterns: Sequence[str]) -> None:
        self._tab = tab
        self._patterns = patterns
        self._main_frame = ""
        self._globs = [re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns]
        # By the id of the request, in the order in which the page made them.
        self._responses: dict[str, CapturedResponse | None] = {}
        self._awaited: set[str] = set()
        self._over: set[str] = set()
        self._changed = asyncio.Event()

    def start(self, main_frame: str) -> list[Message]:
        """Begin to listen, and return the patterns for `Fetch.enable`."""
        self._main_frame = main_frame
        if self._patterns:
            self._tab.on("Network.requestWillBeSent", self._requested)
            self._tab.on("Network.loadingFinished", self._ended)
            self._tab.on("Network.loadingFailed", self._ended)
            self._tab.on("Page.frameNavigated", self._navigated)
        escaped = (re.sub(r"[\\?]", r"\\\g<0>", pattern) for pattern in self._patterns)
        return [{"urlPattern": f"{pattern}*", "requestStage": "Response"} for pattern in escaped]

    @property
    def responses(self) -> list[CapturedResponse]:
        return [response for response in self._responses.values() if response is not None]

    async def finished(self) -> None:
        """Wait until no matching request is under way."""
        while self._awaited:
            self._changed.clear()
            await self._changed.wait()

    def wants(self, event: Message, headers: Headers) -> bool:
        """Return whether a paused response is one to keep. A stream of events has no end to wait for."""
        is_stream = (headers.get(b"Content-Type") or b"").lower().startswith(b"text/event-stream")
        if is_stream:
            self._ended({"requestId": _id_of(event)})
        return not is_stream and self._matches(event["request"])

    async def take(self, event: Message, headers: Headers) -> CapturedResponse:
        """Read and keep a paused response."""
        asked = event["request"]
        reply = await self._tab.send("Fetch.getResponseBody", requestId=event["requestId"])
        body = b64decode(reply["body"]) if reply["base64Encoded"] else reply["body"].encode()
        sent = b"".join(b64decode(entry.get("bytes", "")) for entry in asked.get("postDataEntries", ()))
        for name in OF_THE_BYTES_SENT:
            headers.pop(name, None)
        status = event["responseStatusCode"]
        response = CapturedResponse.from_parts(asked["url"], asked["method"], sent, status, headers, body)
        self._responses[_id_of(event)] = response
        self._ended({"requestId": _id_of(event)})
        return response

    def _matches(self, asked: Message) -> bool:
        url = asked["url"]
        if asked["method"] == "OPTIONS" or not url.startswith(("http://", "https://")):
            return False
        return any(fnmatchcase(each, glob) for glob in self._globs for each in (url, url.partition("?")[0]))

    def _requested(self, event: Message) -> None:
        """Give a request its place. A page reports it when its script ends, which may be after the answer."""
        request_id = event["requestId"]
        if "redirectResponse" not in event:
            self._responses[request_id] = self._responses.pop(request_id, None)
        # A frame's or a worker's own request may end in another process, unseen.
        is_followed = event.get("loaderId") and event.get("type") != "Document"
        if is_followed and self._matches(event["request"]) and request_id not in self._over:
            self._awaited.add(request_id)

    def _ended(self, event: Message) -> None:
        self._over.add(event["requestId"])
        self._awaited.discard(event["requestId"])
        self._changed.set()

    def _navigated(self, event: Message) -> None:
        if event["frame"]["id"] == self._main_frame:
            self._awaited.clear()
            self._changed.set()


def _id_of(paused: Message) -> str:
    return str(paused.get("networkId") or paused["requestId"])
