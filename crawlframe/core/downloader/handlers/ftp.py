"""The handler for `ftp:` URLs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes, urlsplit

from crawlframe._internal.files import replacing
from crawlframe._internal.waiting import get_reactor, spawn, taskless
from crawlframe.core.client.ftp.dialogue import command
from crawlframe.core.client.ftp.retrieval import Order, Refused, Retrieval
from crawlframe.core.client.route import Route, bind_address_of
from crawlframe.core.client.tls import TlsPolicy
from crawlframe.core.client.transfer import Transfer, TransferRules
from crawlframe.core.downloader.handlers.base import BaseDownloadHandler
from crawlframe.exceptions import (
    DownloadCancelledError,
    DownloadTimeoutError,
    ResponseDataLossError,
    UnsupportedURLSchemeError,
)
from crawlframe.http import Headers, Request, Response
from crawlframe.http.urls import origin_of
from crawlframe.settings import default_settings
from crawlframe.utils.python import to_bytes

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_ANONYMOUS = default_settings.FTP_USER, default_settings.FTP_PASSWORD
_TYPE_CODE = re.compile(r";type=[aid]$")  # RFC 1738 3.2.2. Every file is fetched as it is


class FTPDownloadHandler(BaseDownloadHandler):
    """A file gives the status 200. A refusal gives the status that `CODE_MAPPING` has for its code."""

    CODE_MAPPING = {"550": 404, "default": 503}

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._settings = crawler.settings
        self._reactor = get_reactor()
        self._rules = TransferRules(crawler)
        self._tls = TlsPolicy(crawler.settings)
        self._transfers: set[Transfer] = set()

    @taskless
    async def download_request(self, request: Request, spider: Spider | None = None) -> Response:
        origin = origin_of(request.url)
        if not origin.host:
            raise UnsupportedURLSchemeError("The URL names no host")
        route = Route(origin, bind_address_of(request, self._settings["DOWNLOAD_BIND_ADDRESS"]))
        retrieval = Retrieval(self._reactor, route, self._tls, self._order(request))
        transfer = Transfer(request, self._rules)
        transfer.abort = retrieval.close
        self._transfers.add(transfer)
        try:
            with self._watchdog(transfer) as note_progress:
                spawn(self._retrieve(retrieval, transfer, note_progress))
                response: Response = await transfer.outcome
        finally:
            self._transfers.discard(transfer)
        if local_name := response.headers.get(b"Local Filename"):
            return response.replace(body=local_name)
        return response

    def _order(self, request: Request) -> Order:
        """The request's `meta` counts first, then what its URL says, then the settings."""
        url, meta, settings = urlsplit(request.url), request.meta, self._settings
        user, password = self._crawls_login(request, is_needed=url.password is None and "ftp_password" not in meta)
        user = unquote_to_bytes(url.username) if url.username else user
        password = password if url.password is None else unquote_to_bytes(url.password)
        return Order(
            command("USER", to_bytes(meta.get("ftp_user", user)), "user"),
            command("PASS", to_bytes(meta.get("ftp_password", password)), "password"),
            command("RETR", unquote_to_bytes(_TYPE_CODE.sub("", url.path) or "/"), "path"),
            passive=bool(meta.get("ftp_passive", settings.getbool("FTP_PASSIVE_MODE"))),
        )

    def _crawls_login(self, request: Request, *, is_needed: bool) -> tuple[Any, Any]:
        """Return the login in the settings for a host of the spider's own, and the anonymous one for any other."""
        given = self._settings["FTP_USER"], self._settings["FTP_PASSWORD"]
        if given == _ANONYMOUS or (sites := self.crawler.provenance.sites).has_host(request.url):
            return given
        if is_needed:
            sites.note_withheld(request, "The login in FTP_USER and FTP_PASSWORD")
        return _ANONYMOUS

    @contextmanager
    def _watchdog(self, transfer: Transfer) -> Iterator[Callable[[], Any]]:
        """Files are often huge, so the timeout is for a stall and not for the whole. Gives what puts it off."""
        request = transfer.request
        seconds = float(request.meta.get("download_timeout") or self._settings.getfloat("DOWNLOAD_TIMEOUT"))
        error = DownloadTimeoutError(f"No data came from the FTP server for {seconds:g} s (DOWNLOAD_TIMEOUT)")
        timer = self._reactor.callLater(seconds, transfer.fail, error)
        if not seconds:
            timer.cancel()
        try:
            yield lambda: timer.active() and timer.reset(seconds)
        finally:
            if timer.active():
                timer.cancel()

    async def _retrieve(self, retrieval: Retrieval, transfer: Transfer, note_progress: Callable[[], Any]) -> None:
        try:
            await retrieval.begin()
            await _receive(retrieval, transfer, note_progress)
        except Refused as refused:
            status = self.CODE_MAPPING.get(str(refused.reply.code), self.CODE_MAPPING["default"])
            transfer.got_head(status, Headers(), "", retrieval.peer)
            transfer.got_body(repr(refused.reply.lines).encode())
            transfer.finish()
        except Exception as error:
            transfer.fail(error)
        finally:
            retrieval.close()

    @taskless
    async def close(self) -> None:
        for transfer in list(self._transfers):
            transfer.fail(DownloadCancelledError("The download handler was closed"))


async def _receive(retrieval: Retrieval, transfer: Transfer, note_progress: Callable[[], Any]) -> None:
    local_name = os.fsencode(transfer.request.meta.get("ftp_local_filename") or b"")
    headers = Headers({b"Local Filename": b"", b"Size": 0})
    size = 0

    def take(write: Callable[[bytes], Any], chunk: bytes) -> None:
        nonlocal size
        size += len(chunk)
        headers[b"Size"] = size
        note_progress()
        try:
            write(chunk)
        except OSError as error:
            transfer.fail(error)

    transfer.got_head(200, headers, "", retrieval.peer)
    if local_name:
        with _replacing(Path(os.fsdecode(local_name))) as write:
            if not await retrieval.receive(partial(take, write)) or transfer.outcome.done:
                raise ResponseDataLossError(f"The FTP transfer broke off after {size} bytes")
        headers[b"Local Filename"] = local_name
        transfer.finish()
    elif await retrieval.receive(partial(take, transfer.got_body)):
        transfer.finish()
    else:
        transfer.connection_closed(truncated=True)


@contextmanager
def _replacing(path: Path) -> Iterator[Callable[[bytes], Any]]:
    """Return the `write` of a file that takes the place of `path` only once it is whole."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        with path.open("wb") as file:
            yield file.write
        return
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path} (ftp_local_filename): its folder does not exist")
    with replacing(path, is_shared=True, durably=False) as file:
        yield file.write
