"""Saves the body of a successful response in the file that `meta["download_to"]` names."""

from __future__ import annotations

import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.exceptions import DownloadCancelledError, NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.spool import DOWNLOAD_TO, target_path

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

# RFC 9110 15.3. The body of a 202 is a note on work in progress, and that of a 206 only a part.
WHOLE_FILE_STATUSES = (200, 201, 203)
# In meta: the file that was saved, and the URL that it came from.
_SAVED = "_download_saved"


class DownloadToMiddleware:
    """Saves a response's body in a file.

    It sees a response last, so no redirect, failed attempt or blocked page ever takes the file's place.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> DownloadToMiddleware:
        if not crawler.settings.getbool("DOWNLOAD_TO_ENABLED"):
            raise NotConfigured
        return cls()

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response | Awaitable[Response]:
        if DOWNLOAD_TO not in request.meta:
            return response
        is_asked_part = response.status == 206 and b"Range" in request.headers
        is_wanted = (response.status in WHOLE_FILE_STATUSES or is_asked_part) and request.method != "HEAD"
        return self._save(request, response) if is_wanted and request.meta[DOWNLOAD_TO] else response

    @taskless
    async def _save(self, request: Request, response: Response) -> Response:
        from twisted.internet.threads import deferToThread

        target = target_path(request.meta[DOWNLOAD_TO])
        earlier_target, earlier_url = request.meta.get(_SAVED, (None, None))
        if earlier_target == target and earlier_url != request.url:
            message = "%s is not saved over %s: its meta is a copy of that of %s. Give it a meta of its own"
            logger.warning(message, response, target, earlier_url)
            return response
        try:
            await wait_for(deferToThread(_copy, response.open_body(), target))
        except OSError as error:
            raise DownloadCancelledError(f"Cannot save {response} as {target} (download_to): {error}") from None
        request.meta[_SAVED] = target, request.url
        response.flags.append("saved")
        return response


def _copy(body: IO[bytes], target: str) -> None:
    from shutil import copyfileobj

    from crawlframe._internal.files import replacing

    with replacing(Path(target).resolve(), is_shared=True) as file:
        copyfileobj(body, file)
