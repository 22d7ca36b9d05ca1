"""The base of pipelines that download something for each item: a request is sent once, however many items need it."""

from __future__ import annotations

import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from twisted.python.failure import Failure

from crawlframe._internal.components import name_of
from crawlframe._internal.waiting import Latch, begin, taskless, wait_for
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.http.request import NO_CALLBACK
from crawlframe.http.sizes import STORED
from crawlframe.settings import Settings
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_P = TypeVar("_P", bound="MediaPipeline")

# The keyword argument that an override may leave out, for each hook.
_OPTIONAL_ARGUMENTS = {
    "convert_image": "response_body",
    "file_downloaded": "item",
    "file_path": "item",
    "get_images": "item",
    "image_downloaded": "item",
    "media_downloaded": "item",
    "media_to_download": "item",
    "thumb_path": "item",
}


class FileInfo(TypedDict):
    url: str
    path: str
    checksum: str | None
    status: str


FileInfoOrError = tuple[bool, Any]


class FileException(Exception):
    """A file was not stored."""


class MediaPipeline(ABC):
    """Holds an item back until its requests have ended. Every hook but `file_path` may return something to await."""

    _streams_bodies = False  # true if a body is never read into memory, so that it may be larger
    LOG_FAILED_RESULTS = True

    class SpiderInfo:
        """What a pipeline has fetched and is fetching, by request fingerprint."""

        def __init__(self, spider: Spider | None) -> None:
            self.spider = spider
            self.is_resumable = False  # an item that is saved as done must find its files after a power cut
            self.downloading: dict[bytes, Latch] = {}
            self.downloaded: dict[bytes, Any] = {}

    crawler: Crawler
    spiderinfo: SpiderInfo

    def __init__(self, download_func: None = None, settings: Any = None, *, crawler: Crawler | None = None) -> None:
        """`settings` serves subclasses that are given no crawler; `from_crawler` then sets it afterwards."""
        if crawler is not None:
            self.crawler, settings = crawler, crawler.settings
        self._settings = settings if isinstance(settings, Settings) else Settings(settings)
        self.allow_redirects = self._settings.getbool(self._setting_name("MEDIA_ALLOW_REDIRECTS"))
        for name, argument in _OPTIONAL_ARGUMENTS.items():
            if hasattr(self, name) and not takes(hook := getattr(self, name), argument):
                setattr(self, name, _without(argument, hook))

    @classmethod
    def from_crawler(cls: type[_P], crawler: Crawler) -> _P:
        pipeline = cls(crawler=crawler) if takes(cls, "crawler") else cls()
        pipeline.crawler = crawler
        return pipeline

    def _setting_name(self, name: str) -> str:
        return self._key_for_pipe(name, "", self._settings)

    def _key_for_pipe(self, key: str, base_class_name: str | None = None, settings: Any = None) -> str:
        """Return the name of a setting. One that starts with the name of the subclass goes before the general one."""
        own = f"{type(self).__name__.upper()}_{key}"
        is_subclass = base_class_name not in (None, type(self).__name__)
        return own if is_subclass and not (settings is not None and settings.get(own) is None) else key

    def open_spider(self, spider: Spider | None = None) -> None:
        self.spiderinfo = self.SpiderInfo(self.crawler.spider)
        self.spiderinfo.is_resumable = any(map(self.crawler.settings.get, ("JOBDIR", "FRONTIER_URL")))

    @taskless
    async def process_item(self, item: Any, spider: Spider | None = None) -> Any:
        if not hasattr(self, "spiderinfo"):  # a subclass's `open_spider` did not call ours
            MediaPipeline.open_spider(self)
        info = self.spiderinfo
        requests = list(arg_to_iter(await wait_for(self.get_media_requests(item, info))))
        for request in requests:
            if not isinstance(request, Request):
                raise TypeError(f"{name_of(self)}.get_media_requests must give Requests, not {request!r}")
        under_way = [begin(self._result_of(request, info, item)) for request in requests]
        return await wait_for(self.item_completed([await each for each in under_way], item, info))

    @taskless
    async def _result_of(self, request: Request, info: SpiderInfo, item: Any) -> FileInfoOrError:
        try:  # before all else, since another page may have had the right to the same file
            self.crawler.provenance.admit(request)
        except IgnoreRequest as refusal:
            outcome = await _outcome(self.media_failed, Failure(refusal), request, info)  # type: ignore[no-untyped-call]
        else:
            outcome = await self._shared_outcome(request, info, item)
        if isinstance(outcome, Failure) and request.errback is not None:
            outcome = await _outcome(request.errback, outcome)
        return not isinstance(outcome, Failure), outcome.copy() if type(outcome) is dict else outcome

    @taskless
    async def _shared_outcome(self, request: Request, info: SpiderInfo, item: Any) -> Any:
        key = self.crawler.request_fingerprinter.fingerprint(request)
        if key in info.downloading:
            await info.downloading[key].wait()
        elif key not in info.downloaded:
            info.downloading[key] = Latch()
            outcome = await _outcome(self._fetch, request, info, item)
            if isinstance(outcome, Failure):
                outcome = await _outcome(self.media_failed, outcome, request, info)
            info.downloaded[key] = _without_frames(outcome) if isinstance(outcome, Failure) else outcome
            info.downloading.pop(key).set()
        return info.downloaded[key]

    @taskless
    async def _fetch(self, request: Request, info: SpiderInfo, item: Any) -> Any:
        if (known := await wait_for(self.media_to_download(request, info, item=item))) is not None:
            return known
        request.callback = NO_CALLBACK
        if self._streams_bodies:
            request.meta[STORED] = True
        if not self.allow_redirects:
            request.meta["handle_httpstatus_all"] = True
        response = await wait_for(self.crawler.engine.download_async(request))
        return await wait_for(self.media_downloaded(response, request, info, item=item))

    @abstractmethod
    def get_media_requests(self, item: Any, info: SpiderInfo) -> Any:
        """Return the requests for an item."""

    @abstractmethod
    def media_to_download(self, request: Request, info: SpiderInfo, *, item: Any = None) -> Any:
        """Return the request's result if it is known without a download, or else None."""

    @abstractmethod
    def media_downloaded(self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None) -> Any:
        """Return the request's result, or raise."""

    @abstractmethod
    def media_failed(self, failure: Failure, request: Request, info: SpiderInfo) -> Any:
        """Hear that the download or one of the two hooks around it has failed. Raise, or give a result after all."""

    @abstractmethod
    def file_path(
        self, request: Request, response: Response | None = None, info: SpiderInfo | None = None, *, item: Any = None
    ) -> str:
        """Return the place of a file in the store."""

    def item_completed(self, results: list[FileInfoOrError], item: Any, info: SpiderInfo) -> Any:
        """Return the item to pass on. `results` has `(True, result)` or `(False, Failure)` for each request."""
        for succeeded, failure in results:
            if self.LOG_FAILED_RESULTS and not succeeded and not failure.check(IgnoreRequest):
                extra = {"spider": info.spider, "item": item}
                logger.error("%s did not get a file:\n%s", name_of(self), failure.getTraceback().rstrip(), extra=extra)
        return item


def takes(function: Callable[..., Any], argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _without(argument: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(hook)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop(argument, None)
        return hook(*args, **kwargs)

    return call


async def _outcome(hook: Callable[..., Any], *args: Any) -> Any:
    try:
        return await wait_for(hook(*args))
    except Exception as error:
        return Failure(error)  # type: ignore[no-untyped-call]


def _without_frames(failure: Failure) -> Failure:
    """Return a failure without its tracebacks, which would keep the response in memory until the crawl ends."""
    failure.cleanFailure()  # type: ignore[no-untyped-call]
    chain: list[Any] = [failure.value]
    for error in chain:
        error.__traceback__ = None
        chain += [each for each in (error.__cause__, error.__context__) if each is not None and each not in chain]
    return failure
