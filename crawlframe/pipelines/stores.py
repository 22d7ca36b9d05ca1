"""Where the files and images pipelines keep what they download. The contract is `interfaces.IFilesStore`."""

from __future__ import annotations

import base64
import errno
import ftplib
import hashlib
import os
import posixpath
import shutil
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from crawlframe._internal.files import partial_name, replacing
from crawlframe.feeds.clients import GCS_CHUNK_BYTES, FtpAccount, gcs_library, s3_client, s3_options, split_uri
from crawlframe.pipelines.media import FileException
from crawlframe.redaction import redact

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

_S = TypeVar("_S", bound="_RemoteStore")
_CHUNK_BYTES = 1024 * 1024
_CACHE_CONTROL = "max-age=172800"
_GCS_CHECK_SECONDS = 10
# These concern one path, and other files can still be written.
BAD_PATH = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EILSEQ)


def inside(path: str | PurePath) -> str:
    """Return a file's path relative to the store, or raise if it leads anywhere else. A leading slash is the store."""
    text = os.fspath(path).replace(os.sep, "/")
    relative = posixpath.normpath(text.lstrip("/"))
    if relative.partition("/")[0] == ".." or PurePath(relative).drive:
        raise FileException(f"the path {text!r} leads out of the store")
    if relative == "." or text.endswith("/") or "\0" in text:
        raise FileException(f"the path {text!r} is not the name of a file")
    return relative


def checksum_of(file: IO[bytes]) -> str:
    """Return the MD5 of a whole file, and leave it rewound."""
    digest = hashlib.md5(usedforsecurity=False)
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


class FSFilesStore:
    """A local folder. A file gets its name only when it is complete."""

    def __init__(self, basedir: str | os.PathLike[str]) -> None:
        self.basedir = os.fspath(basedir).split("://", 1)[-1]
        os.makedirs(self.basedir, exist_ok=True)

    def _get_filesystem_path(self, path: str | PurePath) -> Path:
        return Path(self.basedir, inside(path))

    def persist_file(self, path: str, buf: IO[bytes], info: Any, meta: Any = None, headers: Any = None) -> None:
        buf.seek(0)
        durably = getattr(info, "is_resumable", False)
        try:
            with replacing(self._get_filesystem_path(path), is_shared=True, durably=durably) as file:
                shutil.copyfileobj(buf, file)
        except OSError as error:
            if error.errno in BAD_PATH:
                raise FileException(f"the path {path!r} cannot be used: {error.strerror}") from None
            raise

    def stat_file(self, path: str, info: Any) -> dict[str, Any]:
        try:
            with self._get_filesystem_path(path).open("rb") as file:
                return {"last_modified": os.fstat(file.fileno()).st_mtime, "checksum": checksum_of(file)}
        except OSError:
            return {}


class _RemoteStore:
    """Works in the reactor's threads. Its upper-case attributes are its configuration."""

    @classmethod
    def configured(cls: type[_S], uri: str, settings: BaseSettings, setting: str) -> _S:
        """Build the store that `setting` names. The class stays as it is, so crawls and pipelines share nothing."""
        store = cls.__new__(cls)
        vars(store).update({name: value for name, value in cls._read(settings, setting).items() if value is not None})
        cls.__init__(store, uri)  # type: ignore[call-arg]
        return store

    @staticmethod
    def _read(settings: BaseSettings, setting: str) -> dict[str, Any]:
        raise NotImplementedError

    def open_store(self, crawler: Crawler) -> Deferred[None]:
        return deferToThread(self._check)

    def _check(self) -> None:
        """Raise if the server says that the store cannot work. If it is away, a crawl with no files loses nothing."""
        fault = None
        with suppress(Exception):
            fault = self._fault()
        if fault:
            raise ValueError(fault)

    def _fault(self) -> str | None:
        """Ask the server, and return why no file can be stored. The right to write may be the only one given."""
        raise NotImplementedError

    def persist_file(
        self, path: str, buf: IO[bytes], info: Any, meta: Any = None, headers: Any = None
    ) -> Deferred[None]:
        inside(path)
        buf.seek(0)
        texts = {name: str(value) for name, value in (meta or {}).items()}
        return deferToThread(self._upload, os.fspath(path), buf, texts, headers or {})

    def stat_file(self, path: str, info: Any) -> Deferred[dict[str, Any]]:
        inside(path)
        return deferToThread(self._stat, os.fspath(path))

    def _upload(self, path: str, buf: IO[bytes], meta: dict[str, str], headers: dict[str, str]) -> None:
        raise NotImplementedError

    def _stat(self, path: str) -> dict[str, Any]:
        raise NotImplementedError


def _split(uri: str, *schemes: str) -> tuple[str, str | None, str | None, str]:
    if urlsplit(uri).scheme not in schemes:
        raise ValueError(f"{redact(uri)} does not start with {schemes[0]}://")
    return split_uri(uri)


class FTPFilesStore(_RemoteStore):
    """The store for `ftp://` and `ftps://`. Where it may rename, a file gets its name only when it is complete."""

    FTP_USERNAME: str | None = None
    FTP_PASSWORD: str | None = None
    USE_ACTIVE_MODE = False

    def __init__(self, uri: str) -> None:
        self.host, username, password, path = _split(uri, "ftp", "ftps")
        self.port = urlsplit(uri).port or 21
        self.username = username or self.FTP_USERNAME or ""
        self.password = password or self.FTP_PASSWORD or ""
        self.basedir = unquote(path).rstrip("/")
        tls = urlsplit(uri).scheme == "ftps"
        self._account = FtpAccount(self.host, self.port, self.username, self.password, self.USE_ACTIVE_MODE, tls)
        self._can_rename = True

    @staticmethod
    def _read(settings: BaseSettings, setting: str) -> dict[str, Any]:
        return {
            "FTP_USERNAME": settings["FTP_USER"],
            "FTP_PASSWORD": settings["FTP_PASSWORD"],
            "USE_ACTIVE_MODE": settings.getbool("FEED_STORAGE_FTP_ACTIVE"),
        }

    def _fault(self) -> str | None:
        try:
            with self._account.session():
                return None
        except ftplib.error_perm as refusal:
            return f"the FTP server {self.host} refuses the login of {self.username!r}: {refusal}"

    def _upload(self, path: str, buf: IO[bytes], meta: dict[str, str], headers: dict[str, str]) -> None:
        if "\r" in path or "\n" in path:
            raise FileException(f"the path {path!r} has a line break, which FTP does not allow")
        target = f"{self.basedir}/{inside(path)}"
        if self._can_rename and self._account.upload_and_rename(target, buf, partial_name()):
            return
        buf.seek(0)
        self._account.upload(target, buf)
        self._can_rename = False  # only now is it clear that the name was not at fault

    def _stat(self, path: str) -> dict[str, Any]:
        target, digest = f"{self.basedir}/{inside(path)}", hashlib.md5(usedforsecurity=False)
        with self._account.session() as ftp:
            try:
                stamp = ftp.voidcmd(f"MDTM {target}").split()[1]
                ftp.retrbinary(f"RETR {target}", digest.update)
            except ftplib.error_perm:
                return {}
        modified = datetime.strptime(stamp[:14], "%Y%m%d%H%M%S").replace(tzinfo=timezone.utc)  # RFC 3659 2.3
        return {"last_modified": modified.timestamp(), "checksum": digest.hexdigest()}


class S3FilesStore(_RemoteStore):
    """The store for `s3://bucket/prefix`. A key is the prefix and the path with nothing between them."""

    AWS_ACCESS_KEY_ID: str | None = None
    AWS_SECRET_ACCESS_KEY: str | None = None
    AWS_SESSION_TOKEN: str | None = None
    AWS_ENDPOINT_URL: str | None = None
    AWS_REGION_NAME: str | None = None
    AWS_USE_SSL: bool | None = None
    AWS_VERIFY: bool | str | None = None
    AWS_MAX_POOL_CONNECTIONS: int | None = None
    POLICY: str | None = None
    HEADERS = {"Cache-Control": _CACHE_CONTROL}

    # The attribute for each argument of `s3_client`.
    _ATTRIBUTES = {
        "access_key": "AWS_ACCESS_KEY_ID",
        "secret_key": "AWS_SECRET_ACCESS_KEY",
        "session_token": "AWS_SESSION_TOKEN",
        "endpoint_url": "AWS_ENDPOINT_URL",
        "region_name": "AWS_REGION_NAME",
        "use_ssl": "AWS_USE_SSL",
        "verify": "AWS_VERIFY",
        "max_pool_connections": "AWS_MAX_POOL_CONNECTIONS",
    }

    def __init__(self, uri: str) -> None:
        self.bucket, user, password, path = _split(uri, "s3")
        self.prefix = path[1:]
        options = {argument: getattr(self, name) for argument, name in self._ATTRIBUTES.items()}
        options |= {"access_key": user, "secret_key": password} if user else {}
        self.s3_client = s3_client(**{argument: value for argument, value in options.items() if value is not None})

    @staticmethod
    def _read(settings: BaseSettings, setting: str) -> dict[str, Any]:
        values = {S3FilesStore._ATTRIBUTES[argument]: value for argument, value in s3_options(settings).items()}
        return values | {"POLICY": settings[f"{setting}_S3_ACL"] or None}

    def _fault(self) -> str | None:
        try:
            self.s3_client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)
        except self.s3_client.exceptions.ClientError as error:
            code = error.response["Error"]["Code"]
            if code in ("NoSuchBucket", "InvalidAccessKeyId", "SignatureDoesNotMatch"):
                return f"S3 answers {code} for the bucket {self.bucket}"
        return None

    def _upload(self, path: str, buf: IO[bytes], meta: dict[str, str], headers: dict[str, str]) -> None:
        arguments = ({"ACL": self.POLICY} if self.POLICY else {}) | self._as_arguments({**self.HEADERS, **headers})
        self.s3_client.put_object(Bucket=self.bucket, Key=self.prefix + path, Body=buf, Metadata=meta, **arguments)

    def _as_arguments(self, headers: dict[str, str]) -> dict[str, str]:
        members = self.s3_client.meta.service_model.operation_model("PutObject").input_shape.members
        names = {shape.serialization.get("name", "").lower(): name for name, shape in members.items()}
        if unknown := [header for header in headers if header.lower() not in names]:
            raise TypeError(f"S3 does not take the header {', '.join(unknown)}")
        return {names[header.lower()]: value for header, value in headers.items()}

    def _stat(self, path: str) -> dict[str, Any]:
        try:
            head = self.s3_client.head_object(Bucket=self.bucket, Key=self.prefix + path)
        except self.s3_client.exceptions.ClientError as error:
            # Without the right to list the bucket, a missing key is a 403.
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404):
                return {}
            raise
        return {"last_modified": head["LastModified"].timestamp(), "checksum": head["ETag"].strip('"')}


class GCSFilesStore(_RemoteStore):
    """The store for `gs://bucket/prefix`. A name is the prefix and the path with nothing between them."""

    GCS_PROJECT_ID: str | None = None
    CACHE_CONTROL = _CACHE_CONTROL
    POLICY: str | None = None

    def __init__(self, uri: str) -> None:
        bucket, _, _, path = _split(uri, "gs")
        self.prefix = path[1:]
        self.bucket = gcs_library().Client(project=self.GCS_PROJECT_ID).bucket(bucket)

    @staticmethod
    def _read(settings: BaseSettings, setting: str) -> dict[str, Any]:
        return {"GCS_PROJECT_ID": settings["GCS_PROJECT_ID"], "POLICY": settings[f"{setting}_GCS_ACL"] or None}

    def _fault(self) -> str | None:
        exists = self.bucket.exists(timeout=_GCS_CHECK_SECONDS, retry=None)
        return None if exists else f"Google Cloud Storage has no bucket {self.bucket.name}"

    def _upload(self, path: str, buf: IO[bytes], meta: dict[str, str], headers: dict[str, str]) -> None:
        blob = self.bucket.blob(self.prefix + path)
        blob.cache_control, blob.metadata = self.CACHE_CONTROL, meta
        content_type = headers.get("Content-Type", "application/octet-stream")
        if len(start := buf.read(GCS_CHUNK_BYTES)) < GCS_CHUNK_BYTES:
            blob.upload_from_string(data=start, content_type=content_type, predefined_acl=self.POLICY)
        else:
            buf.seek(0)
            blob.chunk_size = GCS_CHUNK_BYTES
            blob.upload_from_file(buf, content_type=content_type, predefined_acl=self.POLICY)

    def _stat(self, path: str) -> dict[str, Any]:
        blob = self.bucket.get_blob(self.prefix + path)
        if blob is None:
            return {}
        checksum = blob.md5_hash and base64.b64decode(blob.md5_hash).hex()  # a composite object has none
        return {"last_modified": blob.updated.timestamp(), "checksum": checksum}
