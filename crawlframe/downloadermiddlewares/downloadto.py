"""Saves the body of a successful response in the file that `meta["download_to"]` names."""

from __future__ import annotations

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe.exceptions import DownloadCancelledError
from crawlframe.http import Request, Response
from crawlframe.http.spool import DOWNLOAD_TO, target_in
from crawlframe.waiting import taskless, wait_for

if TYPE_CHECKING:
    from crawlframe.spiders import Spider

# RFC 9110 15.3. The body of a 202 is a note on work in progress, and that of a 206 only a part.
WHOLE_FILE_STATUSES = (200, 201, 203)


class DownloadToMiddleware:
    """It sees a response last, so no redirect, failed attempt or blocked page ever takes the file's place."""

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response | Awaitable[Response]:
        if DOWNLOAD_TO not in request.meta:
            return response
        is_asked_part = response.status == 206 and b"Range" in request.headers
        is_wanted = (response.status in WHOLE_FILE_STATUSES or is_asked_part) and request.method != "HEAD"
        return self._save(response, target_in(request.meta)) if is_wanted and request.meta[DOWNLOAD_TO] else response

    @taskless
    async def _save(self, response: Response, target: str) -> Response:
        from twisted.internet.threads import deferToThread

        from crawlframe.http.saving import save_whole

        try:
            await wait_for(deferToThread(save_whole, Path(target), response.open_body(), durably=True))
        except OSError as error:
            raise DownloadCancelledError(f"Cannot save {response} as {target} (download_to): {error}") from None
        kept = {name: getattr(response, name) for name in Response.attributes if name not in ("body", "flags")}
        return Response(flags=[*response.flags, "saved"], **kept)
