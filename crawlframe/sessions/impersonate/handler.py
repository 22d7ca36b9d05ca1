"""The download handler behind `ImpersonateSession`. Limits, timeouts and signals are those of the other clients."""

from __future__ import annotations

import asyncio
import ssl
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING

from curl_cffi import AsyncCurl, Curl, CurlError, CurlMOpt

from crawlframe._internal.waiting import spawn, taskless, wait_for
from crawlframe.core.client.descriptors import descriptors
from crawlframe.core.client.dial import resolve
from crawlframe.core.client.route import Route
from crawlframe.core.client.tls import is_ip_address
from crawlframe.core.client.transfer import Transfer
from crawlframe.core.client.trust import trusted_roots
from crawlframe.core.client.wire import check_method
from crawlframe.core.downloader.handlers.base import BaseHttpDownloadHandler
from crawlframe.exceptions import CannotResolveHostError, DownloadCancelledError, DownloadFailedError
from crawlframe.http.urls import origin_of
from crawlframe.sessions.impersonate.exchange import Exchange
from crawlframe.sessions.impersonate.options import Options, address_options, certificate_options, request_options

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_CLOSE_CONNECTIONS = 1 << 1  # CURLMNWC_CLEAR_CONNS: idle ones at once, the others after their downloads


class CurlHandler(BaseHttpDownloadHandler):
    def __init__(self, crawler: Crawler, target: str, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(crawler)
        self._target = target
        self._unpacks = crawler.settings.getbool("COMPRESSION_ENABLED")
        self._multi = AsyncCurl(loop=loop)  # it holds the connections
        self._running: set[Transfer] = set()
        self._gathered_roots: IO[str] | None = None
        descriptors.add_holder(self)

    def give_way(self) -> None:
        """Close the idle connections."""
        self._multi.setopt(CurlMOpt.NETWORK_CHANGED, _CLOSE_CONNECTIONS)  # type: ignore[no-untyped-call]

    def _roots_file(self) -> str:
        """Return the path of one file with all trusted CAs. In any other form, curl reads them for each connection."""
        roots = trusted_roots()
        if roots.file is not None:
            return roots.file
        if self._gathered_roots is None:
            self._gathered_roots = NamedTemporaryFile("w", prefix="crawlframe-", suffix=".pem")  # noqa: SIM115
            self._gathered_roots.writelines(map(ssl.DER_cert_to_PEM_cert, roots.certificates))
            self._gathered_roots.flush()
        return self._gathered_roots.name

    def _send(self, route: Route, transfer: Transfer) -> None:
        check_method(transfer.request.method)
        spawn(self._exchange(route, transfer))

    async def _exchange(self, route: Route, transfer: Transfer) -> None:
        self._running.add(transfer)
        try:
            options = request_options(transfer, route, unpacks=self._unpacks, keeps_case=self._rules.keeps_header_case)
            server = origin_of(transfer.request.url)
            options |= certificate_options(server, route, self._tls.verification, self._roots_file)
            options |= await self._look_up(route)
            await descriptors.wait_for_room(self._reactor)
            if not transfer.outcome.done:
                await self._perform(options, route, transfer)
        except CurlError as error:  # its message quotes the option's value, which may be a cookie or a password
            transfer.fail(DownloadFailedError(f"curl refused the request, with its error code {int(error.code)}"))
        except Exception as error:
            transfer.fail(error)
        finally:
            self._running.discard(transfer)

    async def _look_up(self, route: Route) -> Options:
        """Ask the crawl's resolver in place of curl's own."""
        host = route.first_hop.host
        if is_ip_address(host):
            return {}
        addresses = await resolve(self._reactor, host)
        if not addresses:
            raise CannotResolveHostError(f"DNS has no address for {host}")
        return address_options(route.first_hop, addresses)

    async def _perform(self, options: Options, route: Route, transfer: Transfer) -> None:
        curl = Curl()
        try:
            if curl.impersonate(self._target):
                raise DownloadFailedError(f"This build of curl_cffi cannot impersonate {self._target}")
            for option, value in options.items():
                curl.setopt(option, value)
            exchange = Exchange(curl, route, transfer)
            done = self._multi.add_handle(curl)
            transfer.abort = done.cancel  # it may be called from inside curl, where the handle cannot be removed
            try:
                await wait_for(done)
            except CurlError as error:
                exchange.end(error)
            else:
                exchange.end(None)
            finally:
                self._multi.remove_handle(curl)
        finally:
            curl.close()

    @taskless
    async def close(self) -> None:
        descriptors.remove_holder(self)
        for transfer in list(self._running):
            transfer.fail(DownloadCancelledError("The session was closed"))
        await wait_for(self._multi.close())  # type: ignore[no-untyped-call]
        if self._gathered_roots is not None:
            self._gathered_roots.close()
