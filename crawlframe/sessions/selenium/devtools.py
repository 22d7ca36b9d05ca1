"""A DevTools connection to the browser beside chromedriver's. WebDriver shows no status, headers or requests."""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from crawlframe._internal.extras import require
from crawlframe.sessions.browser.driver import Message
from crawlframe.sessions.browser.errors import DevToolsError
from crawlframe.sessions.browser.threads import begin_in_thread, in_thread

Listeners = dict[str, list[Callable[[Message], None]]]


class DevTools:
    """A DevTools connection to the browser. `listeners` has those of each attached tab, by its session id."""

    def __init__(self, connection: Any) -> None:
        self.listeners: dict[str, Listeners] = {}
        self._connection = connection
        self._ids = count(1)
        self._replies: dict[int, asyncio.Future[Message]] = {}
        self._is_lost = False
        begin_in_thread(self._receive, asyncio.get_running_loop())

    @classmethod
    async def connect(cls, address: str) -> DevTools:
        return cls(await in_thread(_open_websocket, address))

    async def send(self, method: str, parameters: Message | None = None, session: str | None = None) -> Message:
        if self._is_lost:
            raise DevToolsError("The connection to the browser is closed")
        number = next(self._ids)
        message = {"id": number, "method": method, "params": parameters or {}}
        reply: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._replies[number] = reply
        try:
            try:
                self._connection.send(json.dumps(message | {"sessionId": session} if session else message))
            except Exception:
                self._lost()
            return await reply
        finally:
            del self._replies[number]

    def _receive(self, loop: asyncio.AbstractEventLoop) -> None:
        """Runs in a thread, until the browser ends."""
        with suppress(Exception):
            while True:
                loop.call_soon_threadsafe(self._dispatch, json.loads(self._connection.recv()))
        self._connection.shutdown()
        loop.call_soon_threadsafe(self._lost)

    def _dispatch(self, message: Message) -> None:
        if "id" not in message:
            for listener in self.listeners.get(message.get("sessionId", ""), {}).get(message["method"], ()):
                listener(message.get("params", {}))
        elif (reply := self._replies.get(message["id"])) and not reply.done():
            if "error" in message:
                reply.set_exception(DevToolsError(message["error"]["message"]))
            else:
                reply.set_result(message["result"])

    def _lost(self) -> None:
        self._is_lost = True
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(DevToolsError("The connection to the browser is closed"))


def _open_websocket(address: str) -> Any:
    """Both steps go straight to the browser, past any proxy that the environment names."""
    with build_opener(ProxyHandler({})).open(f"http://{address}/json/version") as answer:
        url = json.load(answer)["webSocketDebuggerUrl"]
    parts = urlsplit(url)
    direct = socket.create_connection((parts.hostname, parts.port))
    direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    websocket = require("websocket", "selenium")  # it comes with Selenium
    return websocket.create_connection(url, socket=direct, suppress_origin=True, skip_utf8_validation=True)
