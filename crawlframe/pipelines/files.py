"""Downloads the files that an item names, and notes in the item where they are."""

from __future__ import annotations

import hashlib
import logging
import mimetypes
import os
import posixpath
import time
from functools import partial
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar
from urllib.parse import urlparse
from weakref import WeakKeyDictionary

from itemadapter import ItemAdapter
from twisted.internet.threads import deferToThread
from twisted.python.failure import Failure

from crawlframe._internal.components import bind_hook, check_contract
from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.tracebacks import describe, user_exc_info
from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.downloadermiddlewares.downloadto import WHOLE_FILE_STATUSES
from crawlframe.exceptions import DownloadCancelledError, DownloadError, IgnoreRequest, NotConfigured, NotSupported
from crawlframe.http import Request, Response
from crawlframe.http.request import NO_CALLBACK
from crawlframe.interfaces import IFilesStore
from crawlframe.jobs.base import Postponed
from crawlframe.pipelines.media import FileException, FileInfo, FileInfoOrError, MediaPipeline, takes
from crawlframe.pipelines.stores import FSFilesStore, FTPFilesStore, GCSFilesStore, S3FilesStore, checksum_of, inside
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

__all__ = ["FSFilesStore", "FTPFilesStore", "FileException", "FilesPipeline", "GCSFilesStore", "S3FilesStore"]

logger = logging.getLogger(__name__)

_P = TypeVar("_P", bound="FilesPipeline")
SpiderInfo = MediaPipeline.SpiderInfo

_SECONDS_A_DAY = 24 * 60 * 60


class _Holder(NamedTuple):
    """The file that has a path in this crawl."""

    fingerprint: bytes
    checksum: str | None


class FilesPipeline(MediaPipeline):
    """A setting goes before the class attribute of the same meaning. A file that fails is logged and left out."""

    MEDIA_NAME = "file"
    EXPIRES = 90
    DEFAULT_FILES_URLS_FIELD = "file_urls"
    DEFAULT_FILES_RESULT_FIELD = "files"
    STORE_SCHEMES: dict[str, Any] = {
        "": FSFilesStore,
        "file": FSFilesStore,
        "ftp": FTPFilesStore,
        "ftps": FTPFilesStore,
        "gs": GCSFilesStore,
        "mongodb": "crawlframe.pipelines.gridfs.GridFSFilesStore",
        "mongodb+srv": "crawlframe.pipelines.gridfs.GridFSFilesStore",
        "s3": S3FilesStore,
    }
    _PREFIX = "FILES"  # of the settings
    _streams_bodies = True

    def __init__(
        self,
        store_uri: str | os.PathLike[str] | None,
        download_func: None = None,
        settings: Any = None,
        *,
        crawler: Crawler | None = None,
    ) -> None:
        if not store_uri:
            raise NotConfigured(f"{self._PREFIX}_STORE is not set. It names the folder or bucket for the files")
        super().__init__(settings=settings, crawler=crawler)
        self.expires = self._settings.getfloat(self._setting_name(f"{self._PREFIX}_EXPIRES"), self.EXPIRES)
        self.files_urls_field = self._field_name("FILES_URLS_FIELD")
        self.files_result_field = self._field_name("FILES_RESULT_FIELD")
        self._stored_as: WeakKeyDictionary[Request, str] = WeakKeyDictionary()
        self._lacking_the_field: set[type] = set()
        self._unstored: dict[bytes, str] = {}  # the cause, by fingerprint
        self._holders: dict[str, _Holder] = {}
        self.store = self._get_store(os.fspath(store_uri))
        check_contract(self.store, IFilesStore)
        if hasattr(self.store, "open_store"):  # not from our `open_spider`, which a subclass's need not call
            self.open_spider = self._open_with_store  # type: ignore[assignment,method-assign]

    @classmethod
    def from_crawler(cls: type[_P], crawler: Crawler) -> _P:
        builds_itself = any("from_settings" in vars(base) for base in cls.__mro__ if base is not FilesPipeline)
        if builds_itself or not takes(cls, "crawler"):
            pipeline = cls.from_settings(crawler.settings)
        else:
            pipeline = cls(crawler.settings[f"{cls._PREFIX}_STORE"], crawler=crawler)
        pipeline.crawler = crawler
        return pipeline

    @classmethod
    def from_settings(cls: type[_P], settings: BaseSettings) -> _P:
        """The way in for a subclass that overrides this, or whose `__init__` takes `settings` and no `crawler`."""
        return cls(settings[f"{cls._PREFIX}_STORE"], settings=settings)

    def _field_name(self, setting: str) -> str:
        if not hasattr(self, setting):
            setattr(self, setting, getattr(self, f"DEFAULT_{setting}"))
        return str(self._settings.get(self._setting_name(setting), getattr(self, setting)))

    def _get_store(self, uri: str) -> Any:
        scheme = uri.partition("://")[0].lower() if "://" in uri else ""
        setting = f"{self._PREFIX}_STORE"
        if scheme not in self.STORE_SCHEMES:
            known = ", ".join(filter(None, self.STORE_SCHEMES))
            raise ValueError(f"{setting} has the unknown scheme {scheme!r}. Give a folder, or use one of {known}")
        cls = load_object(self.STORE_SCHEMES[scheme])
        return cls.configured(uri, self._settings, setting) if hasattr(cls, "configured") else cls(uri)

    @taskless
    async def _open_with_store(self) -> None:
        del self.open_spider
        await wait_for(self.store.open_store(self.crawler))
        open_hook = bind_hook(self.crawler, self, "open_spider", 0)
        await wait_for(open_hook and open_hook())

    def get_media_requests(self, item: Any, info: SpiderInfo) -> Any:
        return self._requests_in(item, self.files_urls_field)

    def _requests_in(self, item: Any, field: str) -> list[Request]:
        urls = ItemAdapter(item).get(field, [])
        if not isinstance(urls, list):
            raise TypeError(f"The item's field {field} must be a list of URLs, not {urls!r}")
        requests = []
        for url in urls:
            try:
                requests.append(Request(url, NO_CALLBACK))
            except (TypeError, ValueError) as error:
                self._report(logging.WARNING, repr(url), str(error))
        return requests

    def file_path(
        self, request: Request, response: Response | None = None, info: SpiderInfo | None = None, *, item: Any = None
    ) -> str:
        return f"full/{name_for(request)}{_extension(request.url)}"

    @taskless
    async def media_to_download(self, request: Request, info: SpiderInfo, *, item: Any = None) -> FileInfo | None:
        if self.expires <= 0:
            return None
        path = self.file_path(request, info=info, item=item)
        if not _may_be_shared(request, path):
            return await self._if_up_to_date(request, path, info)
        return await self._if_up_to_date(request, self._second_path(request, path), info) or (
            await self._if_up_to_date(request, path, info)
        )

    @taskless
    async def _if_up_to_date(self, request: Request, path: str, info: SpiderInfo) -> FileInfo | None:
        try:
            inside(path)
            stat = await wait_for(self.store.stat_file(path, info)) or {}
        except Exception as error:  # if the store is at fault, storing will say so
            logger.debug("Cannot tell whether %r is stored: %s", path, describe(error), extra={"spider": info.spider})
            return None
        if time.time() - (stat.get("last_modified") or -float("inf")) > self.expires * _SECONDS_A_DAY:
            return None
        if self._other_holder(request, path, stat.get("checksum")):
            return None
        return self._succeeded(request, path, stat.get("checksum"), "uptodate")

    def _other_holder(self, request: Request, path: str, checksum: str | None) -> _Holder | None:
        """Return the other request's file that has the path in this crawl. If there is none, take the path."""
        if not _may_be_shared(request, path):
            return None
        own = _Holder(self.crawler.request_fingerprinter.fingerprint(request), checksum)
        holder = self._holders.setdefault(inside(path), own)
        return None if holder.fingerprint == own.fingerprint else holder

    def _second_path(self, request: Request, path: str) -> str:
        """Return where a file goes whose path another one has. It is the same in every crawl."""
        stem, extension = posixpath.splitext(path)
        return f"{stem}-{self.crawler.request_fingerprinter.fingerprint(request).hex()[:12]}{extension}"

    @taskless
    async def media_downloaded(
        self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None
    ) -> FileInfo:
        if response.status not in WHOLE_FILE_STATUSES:
            is_redirect = b"Location" in response.headers and response.status // 100 == 3 and not self.allow_redirects
            hint = ". To follow redirects, set MEDIA_ALLOW_REDIRECTS = True" if is_redirect else ""
            raise FileException(f"the status is {response.status}{hint}")
        if not response.body_size:
            raise FileException("the response is empty")
        checksum = await wait_for(self.file_downloaded(response, request, info, item=item))
        # A second call of `file_path` could give another name, a random one for instance.
        path = self._stored_as.pop(request, None) or self.file_path(request, response=response, info=info, item=item)
        return self._succeeded(request, path, checksum, "cached" if "cached" in response.flags else "downloaded")

    @taskless
    async def file_downloaded(self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None) -> str:
        """Store the file, and return its checksum."""
        path = self.file_path(request, response=response, info=info, item=item)
        return await self._persist(request, path, response.open_body(), info)

    @taskless
    async def _persist(
        self, request: Request, path: str, buf: IO[bytes], info: SpiderInfo, *, at_once: bool = False, **options: Any
    ) -> str:
        """Store a file, and return its checksum. In a job a local one waits for the disk: in a thread, or `at_once`."""
        inside(path)
        checksum = checksum_of(buf)
        if (holder := self._other_holder(request, path, checksum)) and holder.checksum != checksum:
            path = self._second_path(request, path)
        persist = self.store.persist_file
        is_local = getattr(persist, "__func__", None) is FSFilesStore.persist_file
        if is_local and getattr(info, "is_resumable", False) and not at_once:
            persist = partial(deferToThread, persist)
        try:
            await wait_for(persist(path, buf, info, **options))
        except Exception as error:
            if not isinstance(error, FileException):  # the store has lost what the site gave
                self._note_unstored(request, error)
            raise
        self._stored_as[request] = path
        return checksum

    def _note_unstored(self, request: Request, error: BaseException) -> None:
        self.crawler.verdict.fail()
        self._unstored[self.crawler.request_fingerprinter.fingerprint(request)] = describe(error)

    def _cause_of_loss(self, request: Request) -> str | None:
        return self._unstored.get(self.crawler.request_fingerprinter.fingerprint(request)) if self._unstored else None

    def _can_postpone(self) -> bool:
        return self.crawler.job is not None and self.crawler.job.can_postpone

    @taskless
    async def _result_of(self, request: Request, info: SpiderInfo, item: Any) -> FileInfoOrError:
        """Return a file's result. In a job, an item whose file we lost goes no further, and is scraped again."""
        result = await super()._result_of(request, info, item)
        if (cause := self._cause_of_loss(request)) and getattr(info, "is_resumable", False) and self.crawler.job:
            raise Postponed if self._can_postpone() else FileException(f"{request.url} could not be stored: {cause}")
        return result

    def _succeeded(self, request: Request, path: str, checksum: str | None, status: str) -> FileInfo:
        logger.debug("File (%s): %s is in %s", status, request, path, extra={"spider": self.crawler.spider})
        self.inc_stats(status)
        return {"url": request.url, "path": os.fspath(path), "checksum": checksum, "status": status}

    def inc_stats(self, status: str) -> None:
        self.crawler.stats.inc_value("file_count")
        self.crawler.stats.inc_value(f"file_status_count/{status}")

    def media_failed(self, failure: Failure, request: Request, info: SpiderInfo) -> NoReturn:
        error = failure.value
        assert error is not None
        level = logging.ERROR if self.LOG_FAILED_RESULTS else logging.WARNING
        if isinstance(error, FileException):
            self._report(level, request, str(error))
            raise error
        if isinstance(error, DownloadCancelledError) and isinstance(error.__context__, OSError):  # see `Spool`
            self._note_unstored(request, error)
        if self._cause_of_loss(request) and self._can_postpone():  # not counted, since the job has not failed at it
            message = "The %s %s is not stored: %s. Its item comes again in the job's next run"
            logger.error(message, self.MEDIA_NAME, request, describe(error), extra={"spider": self.crawler.spider})
        elif isinstance(error, IgnoreRequest):
            self._report(logging.WARNING, request, str(error) or "a middleware has ignored the request")
        elif isinstance(error, DownloadError | NotSupported):
            self._report(level, request, describe(error))
        else:  # the store, or the user's code
            self._report(logging.ERROR, request, describe(error), user_exc_info(error))
        raise FileException(describe(error)) from error

    def _report(self, level: int, source: object, cause: str, exc_info: Any = None) -> None:
        self.crawler.stats.inc_value("file_error_count")
        keep_example(self.crawler.stats, "file_error_count", f"{getattr(source, 'url', source)}: {cause}")
        extra = {"spider": self.crawler.spider}
        logger.log(level, "The %s %s is not stored: %s", self.MEDIA_NAME, source, cause, exc_info=exc_info, extra=extra)

    def item_completed(self, results: list[FileInfoOrError], item: Any, info: SpiderInfo) -> Any:
        return self._noted_in(item, self.files_result_field, results)

    def _noted_in(self, item: Any, field: str, results: list[FileInfoOrError]) -> Any:
        try:
            ItemAdapter(item)[field] = [result for succeeded, result in results if succeeded]
        except KeyError:
            if results and type(item) not in self._lacking_the_field:
                self._lacking_the_field.add(type(item))
                logger.warning("%s has no field %r to say where its files are stored", type(item).__name__, field)
        return item


def name_for(request: Request) -> str:
    return hashlib.sha1(request.url.encode(), usedforsecurity=False).hexdigest()


def _may_be_shared(request: Request, path: str) -> bool:
    return bool(request.body) or name_for(request) not in str(path)


def _extension(url: str) -> str:
    """Return the known extension that ends the URL's path or else its query, or that its type goes by."""
    kind, _ = mimetypes.guess_type(url)  # also loads the system's table
    for part in (urlparse(url).path, url):
        if (suffix := PurePosixPath(part).suffix) in mimetypes.types_map:
            return suffix
    return (kind and mimetypes.guess_extension(kind)) or ""
