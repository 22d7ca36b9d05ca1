"""Destinations that get a feed in one upload, when it is complete: FTP, S3 and Google Cloud Storage."""

from __future__ import annotations

import ftplib
import os
import shutil
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from functools import cached_property
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.extras import require
from crawlframe._internal.tracebacks import describe
from crawlframe.feeds.clients import GCS_CHUNK_BYTES, FtpAccount, gcs_library, s3_client, s3_options, split_uri
from crawlframe.feeds.storages import temporary_folder
from crawlframe.feeds.uris import shown

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# The formats whose items can follow those in a file without a look at it.
_ROW_FORMATS = ("jl", "jsonl", "jsonlines", "marshal", "pickle")


@predictable("open")
class BlockingFeedStorage(ABC):
    """Collects the feed in a temporary file, which a subclass delivers in `_store_in_thread`.

    If that raises, the file is kept, and `kept_at` is its path.
    """

    kept_at: str | None = None
    stores_any_file = True  # `store` takes a file that did not come from `open`

    def open(self, spider: Spider) -> IO[bytes]:
        return NamedTemporaryFile(prefix="feed-", dir=temporary_folder(spider.crawler.settings))

    def store(self, file: IO[bytes]) -> Deferred[None]:
        return deferToThread(self._deliver, file)

    def _deliver(self, file: IO[bytes]) -> None:
        with closing(file):
            file.seek(0)
            self.kept_at = _second_name(file)
            self._send(file)
        if self.kept_at is not None:
            with suppress(OSError):  # the feed is delivered all the same
                os.remove(self.kept_at)
            self.kept_at = None

    def _send(self, file: IO[bytes]) -> None:
        self._store_in_thread(file)

    @abstractmethod
    def _store_in_thread(self, file: IO[bytes]) -> None:
        """Deliver the file, or raise."""


def _second_name(file: IO[bytes]) -> str | None:
    """Link to a temporary file, so that it outlives its closing."""
    try:
        path = f"{file.name}.undelivered"
        os.link(file.name, path)
    except (AttributeError, OSError, TypeError):  # a subclass's own kind of file, or a file system without links
        return None
    return path


class ServerFeedStorage(BlockingFeedStorage):
    """A file that can be read back. With `overwrite` off it is fetched as the crawl starts, and uploaded with more."""

    overwrite = True
    can_be_fetched = True  # it has `earlier_version` and `fetch`
    _is_whole = False
    _version: Any = None  # of the file that was fetched

    @abstractmethod
    def earlier_version(self) -> Any:
        """Return a value that changes with the server's file, or None if there is none. Raise if it does not tell."""

    @abstractmethod
    def _download(self, file: IO[bytes]) -> None:
        """Write the server's file to a local one."""

    def fetch(self) -> IO[bytes] | None:
        """Return a copy of the server's file, if it has one."""
        self._version = self.earlier_version()
        if self._version is None:
            return None
        file = TemporaryFile()  # noqa: SIM115
        self._download(file)
        file.seek(0)
        return file

    @cached_property
    def _fetched(self) -> IO[bytes] | None:
        try:
            return self.fetch()
        except Exception as error:  # each library has its own
            raise OSError(f"cannot add to it, since the server does not let it be read ({describe(error)})") from None

    @property
    def _is_continued(self) -> bool:
        return not self.overwrite

    def check(self) -> None:
        if existing := self.existing():
            existing.close()

    def existing(self) -> IO[bytes] | None:
        if not self._is_continued or self._fetched is None or not os.fstat(self._fetched.fileno()).st_size:
            return None
        reader = open(self._fetched.fileno(), "rb", closefd=False)  # noqa: SIM115
        reader.seek(0)
        return reader

    def supersede(self) -> None:
        self._is_whole = True

    def _send(self, file: IO[bytes]) -> None:
        if self.overwrite:
            self._store_in_thread(file)
            return
        earlier = self._fetched
        if self.earlier_version() != self._version:
            raise OSError("the file on the server was changed during the crawl")
        if earlier is not None and not self._is_whole:
            earlier.seek(0, os.SEEK_END)
            shutil.copyfileobj(file, earlier)
            earlier.seek(0)
            file = earlier
        with earlier or file:
            self._store_in_thread(file)


class FTPFeedStorage(ServerFeedStorage):
    """`ftp://` and `ftps://`. A file that is there is replaced by renaming, where the login may rename."""

    _has_rows = False

    def __init__(self, uri: str, use_active_mode: bool = False, *, feed_options: dict[str, Any] | None = None) -> None:
        self.host, username, password, path = split_uri(uri)
        self.port = urlsplit(uri).port or 21
        self.username, self.password, self.path = username or "", password or "", unquote(path)
        self.use_active_mode = use_active_mode
        self.use_tls = urlsplit(uri).scheme == "ftps"
        self.overwrite = (feed_options or {}).get("overwrite", True)
        self._has_rows = (feed_options or {}).get("format") in _ROW_FORMATS
        _require_name(uri, path)

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> FTPFeedStorage:
        return cls(uri, crawler.settings.getbool("FEED_STORAGE_FTP_ACTIVE"), feed_options=feed_options)

    @property
    def _account(self) -> FtpAccount:
        return FtpAccount(self.host, self.port, self.username, self.password, self.use_active_mode, self.use_tls)

    def earlier_version(self) -> int | None:
        return self._account.size(self.path)

    def _download(self, file: IO[bytes]) -> None:
        self._account.download(self.path, file)

    @property
    def _is_continued(self) -> bool:
        return not self.overwrite and not self._has_rows

    def _send(self, file: IO[bytes]) -> None:
        if self.overwrite or not self._has_rows:
            super()._send(file)
        elif not self._add_by_renaming(file):
            file.seek(0)
            self._account.upload(self.path, file, append=True)

    def _add_by_renaming(self, file: IO[bytes]) -> bool:
        """Add rows without APPE, which cannot be taken back when it fails. Return False if the login may not."""
        try:
            earlier = self.fetch()
        except ftplib.error_perm:
            return False
        with earlier or TemporaryFile() as whole:
            whole.seek(0, os.SEEK_END)
            shutil.copyfileobj(file, whole)
            whole.seek(0)
            if earlier is None:
                self._account.upload(self.path, whole)
            return earlier is None or self._replace(whole)

    def _replace(self, file: IO[bytes], *, needs_name: bool = False) -> bool:
        name = f"{os.path.basename(self.path)}.part"
        return self._account.upload_and_rename(self.path, file, name, needs_name=needs_name)

    def _store_in_thread(self, file: IO[bytes]) -> None:
        exists: bool | None = None
        with suppress(ftplib.error_perm):
            exists = self.earlier_version() is not None
        if exists is False or not self._replace(file, needs_name=bool(exists)):
            file.seek(0)
            self._account.upload(self.path, file)


class S3FeedStorage(ServerFeedStorage):
    """`s3://bucket/key`. Keys in the URI go before those of the settings."""

    def __init__(
        self,
        uri: str,
        access_key: str | None = None,
        secret_key: str | None = None,
        acl: str | None = None,
        endpoint_url: str | None = None,
        *,
        feed_options: dict[str, Any] | None = None,
        session_token: str | None = None,
        region_name: str | None = None,
        max_pool_connections: int | None = None,
        **client_options: Any,
    ) -> None:
        self.bucketname, user, password, path = split_uri(uri)
        self.keyname = path[1:]
        self.access_key, self.secret_key, self.session_token = user or access_key, password or secret_key, session_token
        self.acl = acl
        self.endpoint_url = endpoint_url
        self.region_name = region_name
        self.max_pool_connections = max_pool_connections
        _require_name(uri, path)
        self.overwrite = (feed_options or {}).get("overwrite", True)
        self.s3_client = s3_client(
            self.access_key,
            self.secret_key,
            session_token,
            max_pool_connections,
            endpoint_url=endpoint_url,
            region_name=region_name,
            **client_options,
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> S3FeedStorage:
        acl = crawler.settings["FEED_STORAGE_S3_ACL"] or None
        return cls(uri, acl=acl, feed_options=feed_options, **s3_options(crawler.settings))

    def earlier_version(self) -> str | None:
        """S3 says 404 only to a user who may list the bucket, and 403 to others."""
        try:
            return str(self.s3_client.head_object(Bucket=self.bucketname, Key=self.keyname)["ETag"])
        except self.s3_client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                raise
        return None

    def _download(self, file: IO[bytes]) -> None:
        self.s3_client.download_fileobj(self.bucketname, self.keyname, file)

    def _store_in_thread(self, file: IO[bytes]) -> None:
        extra = {"ExtraArgs": {"ACL": self.acl}} if self.acl else {}
        self.s3_client.upload_fileobj(Bucket=self.bucketname, Key=self.keyname, Fileobj=file, **extra)


class GCSFeedStorage(ServerFeedStorage):
    """`gs://bucket/name`. The library finds the credentials."""

    def __init__(
        self, uri: str, project_id: str | None, acl: str | None, *, feed_options: dict[str, Any] | None = None
    ) -> None:
        self.bucket_name, _, _, path = split_uri(uri)
        self.blob_name = path[1:]
        self.project_id = project_id
        self.acl = acl
        _require_name(uri, path)
        self.overwrite = (feed_options or {}).get("overwrite", True)
        self._library = gcs_library()

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> GCSFeedStorage:
        settings = crawler.settings
        return cls(uri, settings["GCS_PROJECT_ID"], settings["FEED_STORAGE_GCS_ACL"] or None, feed_options=feed_options)

    @cached_property
    def _bucket(self) -> Any:
        return self._library.Client(project=self.project_id).bucket(self.bucket_name)

    def earlier_version(self) -> int | None:
        blob = self._bucket.get_blob(self.blob_name)
        return None if blob is None else int(blob.generation)

    def _download(self, file: IO[bytes]) -> None:
        self._bucket.blob(self.blob_name).download_to_file(file)

    def _store_in_thread(self, file: IO[bytes]) -> None:
        # Before version 3, the library retries only when it is told to.
        options = {"retry": require("google.cloud.storage.retry", "gcs").DEFAULT_RETRY}
        if not self.overwrite:
            options["if_generation_match"] = self._version or 0
        blob = self._bucket.blob(self.blob_name, chunk_size=GCS_CHUNK_BYTES)
        blob.upload_from_file(file, predefined_acl=self.acl, **options)


def _require_name(uri: str, path: str) -> None:
    if not path.rpartition("/")[2]:
        raise ValueError(f"{shown(uri)} does not end with the name of a file")
