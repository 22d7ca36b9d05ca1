"""An item's way under `--workers`: through the leading pipelines in a worker, and through the rest in the parent."""

from __future__ import annotations

from collections.abc import Awaitable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

from twisted.python.failure import Failure

from crawlframe._internal.tracebacks import describe
from crawlframe.core.scraper import MIN_RESPONSE_SIZE, ItemFlow, Scraper
from crawlframe.exceptions import DownloadFailedError
from crawlframe.frontier.codec import Codec
from crawlframe.http import Request, Response
from crawlframe.jobs.outputs import item_key
from crawlframe.pipelines import ItemPipelineManager
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import global_object_name

if TYPE_CHECKING:
    from crawlframe.workers.local.child import PipeCoordinator

# A response's URL, status and size, and where a receiver wants them, its class, headers, body and encoding.
# For a failure, its text.
Source = tuple[Any, ...] | str | None
# The item's bytes, its key from before the pipelines, its source, and whether it has pipelines left to pass.
SentItem = tuple[bytes, bytes | None, Source, bool]

_key: ContextVar[bytes | None] = ContextVar("key of the item", default=None)


class WorkerScraper(Scraper):
    """Adds the items that pass its pipelines to their unit's outcome, and leaves it to the parent to announce them."""

    _last: tuple[Any, Source] = (None, None)  # the items of one page share their source, which is then sent once

    @property
    def _job(self) -> PipeCoordinator:
        return cast("PipeCoordinator", self.crawler.job)

    async def process_item(self, item: Any, source: Response | Failure | None, pipelines: Any = None) -> bool:
        _key.set(item_key(item) if self._job.config.job_directory is not None else None)
        return await super().process_item(item, source, pipelines)

    async def keep_item(self, item: Any, source: Response | Failure | None) -> None:
        if source is not self._last[0]:
            self._last = source, self._flatten(source)
        self._job.add_item(item, _key.get(), self._last[1])
        self.crawler.stats.inc_value("item_scraped_count")

    def _flatten(self, source: Response | Failure | None) -> Source:
        if not isinstance(source, Response):
            return None if source is None or source.value is None else describe(source.value)
        outline = source.url, source.status, source.body_size
        if not self._job.config.sends_responses:
            return outline
        encoding = getattr(source, "encoding", None)
        return *outline, global_object_name(type(source)), list(source.headers.items()), source.body, encoding


class ReceivedItems(ItemFlow):
    """The items of a worker's outcome, on their way through the parent's pipelines."""

    __slots__ = ("_codec", "_last", "_pipelines", "_request")

    def __init__(self, scraper: Scraper, codec: Codec, pipelines: Any, request: Request | None) -> None:
        super().__init__(scraper, None)
        self._codec, self._pipelines, self._request = codec, pipelines, request
        self._last: tuple[Source, Any] = (None, None)

    async def process(self, items: list[SentItem]) -> None:
        """Return when they have left the pipelines. Until then their page counts as held, as in one process."""
        source = items[0][2]
        size = max(source[2] if isinstance(source, tuple) else 0, MIN_RESPONSE_SIZE)
        self._scraper.active_size += size
        try:
            for data, key, source, is_unfinished in items:
                await self.add((self._codec.loads(data), key, self._rebuilt(source), is_unfinished))
            await self.fall_below(1)
        finally:
            self._scraper.active_size -= size

    def _work_on(self, entry: Any) -> Awaitable[Any]:
        item, key, source, is_unfinished = entry
        work = self._scraper.process_item(item, source, self._pipelines if is_unfinished else ItemPipelineManager())
        return self._scraper.recorder.work_on_item(item, work, key)

    def _rebuilt(self, source: Source) -> Any:
        if source is not self._last[0]:
            self._last = source, _rebuild(source, self._request)
        return self._last[1]


def _rebuild(source: Source, request: Request | None) -> Response | Failure | None:
    if not isinstance(source, tuple):
        failure = None if source is None else Failure(DownloadFailedError(source))  # type: ignore[no-untyped-call]
        if failure is not None:
            failure.request = request  # type: ignore[attr-defined]
        return failure
    url, status, _, *content = source
    if not content:
        return Response(url, status, request=request)
    cls, headers, body, encoding = content
    options = {"encoding": encoding} if encoding else {}
    return cast(Response, load_object(cls)(url, status, headers, body, request=request, **options))
