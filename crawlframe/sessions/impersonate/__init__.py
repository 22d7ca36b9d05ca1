"""`ImpersonateSession`: HTTP that looks like a browser's on the wire."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from crawlframe._internal.extras import require
from crawlframe._internal.waiting import reactor_loop, taskless
from crawlframe.http import Request, Response
from crawlframe.sessions.base import Session

if TYPE_CHECKING:
    from crawlframe.sessions.impersonate.handler import CurlHandler


class ImpersonateSession(Session):
    """Sends the TLS ClientHello, HTTP/2 settings and headers of a browser, through curl_cffi. It runs no JavaScript.

    `impersonate` is one of curl_cffi's targets: a browser such as "firefox", or one version such as "chrome131".
    """

    has_own_profile = True

    _handler: CurlHandler | None = None

    def __init__(
        self,
        impersonate: str = "chrome",
        *,
        headers: Any = None,
        cookies: Iterable[Mapping[str, Any]] | None = None,
        proxy: str | None = None,
    ) -> None:
        super().__init__(headers=headers, cookies=cookies, proxy=proxy)
        require("curl_cffi", "impersonate")
        from crawlframe.sessions.impersonate.options import target_named

        self.impersonate = target_named(impersonate)

    @taskless
    async def open(self) -> None:
        from crawlframe.sessions.impersonate.handler import CurlHandler

        if (loop := reactor_loop()) is None:
            raise RuntimeError("curl_cffi needs the asyncio reactor. Leave TWISTED_REACTOR at its default")
        self._handler = CurlHandler(self.crawler, self.impersonate, loop)

    @taskless
    async def fetch(self, request: Request) -> Response:
        assert self._handler is not None
        return await self._handler.download_request(request)

    @taskless
    async def close(self) -> None:
        if self._handler is not None:
            await self._handler.close()
