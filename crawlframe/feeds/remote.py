"""Destinations that get a feed in one upload, when it is complete: FTP, S3 and Google Cloud Storage."""

from __future__ import annotations

import errno
import ftplib
import logging
import os
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from functools import cached_property
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from crawlframe.feeds.clients import FtpAccount, gcs_library, s3_client, s3_options, split_uri
from crawlframe.feeds.uris import shown

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

_LINE_FORMATS = ("jl", "jsonl", "jsonlines")


class BlockingFeedStorage(ABC):
    """Collects the feed in a temporary file, which a subclass delivers in `_store_in_thread`.

    If that raises, the file is kept, and `kept_at` is its path.
    """

    kept_at: str | None = None

    def open(self, spider: Spider) -> IO[bytes]:
        folder = spider.crawler.settings["FEED_TEMPDIR"] or None
        if folder and not os.path.isdir(folder):
            raise NotADirectoryError(errno.ENOTDIR, "FEED_TEMPDIR is not a folder", os.fspath(folder))
        return NamedTemporaryFile(prefix="feed-", dir=folder)

    def store(self, file: IO[bytes]) -> Deferred[None]:
        return deferToThread(self._deliver, file)

    def _deliver(self, file: IO[bytes]) -> None:
        with closing(file):
            file.seek(0)
            self.kept_at = _second_name(file)
            self._store_in_thread(file)
        if self.kept_at is not None:
            with suppress(OSError):  # the feed is delivered all the same
                os.remove(self.kept_at)
            self.kept_at = None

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


class FTPFeedStorage(BlockingFeedStorage):
    """`ftp://` and `ftps://`. With `overwrite` off, a file that has a header or an end is fetched and continued."""

    _is_whole = _is_fetched = False

    def __init__(self, uri: str, use_active_mode: bool = False, *, feed_options: dict[str, Any] | None = None) -> None:
        self.host, username, password, path = split_uri(uri)
        self.port = urlsplit(uri).port or 21
        self.username, self.password, self.path = username or "", password or "", unquote(path)
        self.use_active_mode = use_active_mode
        self.use_tls = urlsplit(uri).scheme == "ftps"
        self.overwrite = (feed_options or {}).get("overwrite", True)
        self._is_fetched = not self.overwrite and (feed_options or {}).get("format") not in _LINE_FORMATS
        _require_name(uri, path)

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> FTPFeedStorage:
        return cls(uri, crawler.settings.getbool("FEED_STORAGE_FTP_ACTIVE"), feed_options=feed_options)

    @property
    def _account(self) -> FtpAccount:
        return FtpAccount(self.host, self.port, self.username, self.password, self.use_active_mode, self.use_tls)

    @cached_property
    def _fetched(self) -> IO[bytes] | None:
        file = TemporaryFile()  # noqa: SIM115
        try:
            if self._account.download(self.path, file) and file.tell():
                file.flush()
                self._fetched_size = file.tell()
                return file
        except ftplib.all_errors as error:
            raise OSError(f"cannot fetch the file that is to be added to ({error})") from None
        file.close()
        return None

    def existing(self) -> IO[bytes] | None:
        if not self._is_fetched or self._fetched is None:
            return None
        reader = open(self._fetched.fileno(), "rb", closefd=False)  # noqa: SIM115
        reader.seek(0)
        return reader

    def supersede(self) -> None:
        self._is_whole = True

    def _store_in_thread(self, file: IO[bytes]) -> None:
        account = self._account
        if not self._is_whole:
            account.upload(self.path, file, append=not self.overwrite)
        elif account.size(self.path) not in (None, self._fetched_size):
            raise OSError("the file on the server was changed during the crawl")
        elif not account.upload_and_rename(self.path, file, f"{os.path.basename(self.path)}.part"):
            file.seek(0)
            account.upload(self.path, file)


class S3FeedStorage(BlockingFeedStorage):
    """`s3://bucket/key`. Keys in the URI go before those of the settings."""

    overwrite = True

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
        _warn_if_appending(uri, feed_options)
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

    def _store_in_thread(self, file: IO[bytes]) -> None:
        extra = {"ExtraArgs": {"ACL": self.acl}} if self.acl else {}
        self.s3_client.upload_fileobj(Bucket=self.bucketname, Key=self.keyname, Fileobj=file, **extra)


class GCSFeedStorage(BlockingFeedStorage):
    """`gs://bucket/name`. The library finds the credentials."""

    overwrite = True

    def __init__(
        self, uri: str, project_id: str | None, acl: str | None, *, feed_options: dict[str, Any] | None = None
    ) -> None:
        self.bucket_name, _, _, path = split_uri(uri)
        self.blob_name = path[1:]
        self.project_id = project_id
        self.acl = acl
        _require_name(uri, path)
        _warn_if_appending(uri, feed_options)
        self._library = gcs_library()

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> GCSFeedStorage:
        settings = crawler.settings
        return cls(uri, settings["GCS_PROJECT_ID"], settings["FEED_STORAGE_GCS_ACL"] or None, feed_options=feed_options)

    def _store_in_thread(self, file: IO[bytes]) -> None:
        bucket = self._library.Client(project=self.project_id).bucket(self.bucket_name)
        bucket.blob(self.blob_name).upload_from_file(file, predefined_acl=self.acl)


def _require_name(uri: str, path: str) -> None:
    if not path.rpartition("/")[2]:
        raise ValueError(f"{shown(uri)} does not end with the name of a file")


def _warn_if_appending(uri: str, feed_options: dict[str, Any] | None) -> None:
    if (feed_options or {}).get("overwrite") is False:
        logger.warning("%s cannot be added to, so it is replaced although `overwrite` is off", shown(uri))
