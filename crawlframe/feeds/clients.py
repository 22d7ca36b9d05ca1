"""Reaching FTP servers, S3 and Google Cloud Storage, for feeds and for the media pipelines. Every call blocks."""

from __future__ import annotations

import ftplib
import posixpath
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from crawlframe.extras import require
from crawlframe.feeds.uris import shown

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings

# How long an FTP server may stay silent.
FTP_TIMEOUT_SECONDS = 180


def split_uri(uri: str) -> tuple[str, str | None, str | None, str]:
    """Give the host or bucket, the user, the password and the path. Only the two credentials are unquoted."""
    parts = urlsplit(uri)
    if not parts.hostname:
        raise ValueError(f"{shown(uri)} names no host or bucket")
    user, password = (each and unquote(each) for each in (parts.username, parts.password))
    return parts.hostname, user, password, parts.path


@dataclass
class FtpAccount:
    host: str
    port: int
    username: str
    password: str = field(repr=False)
    active: bool = False
    tls: bool = False

    @contextmanager
    def session(self) -> Iterator[ftplib.FTP]:
        with closing(_FtpOverTls(context=ssl.create_default_context()) if self.tls else ftplib.FTP()) as ftp:
            ftp.connect(self.host, self.port, FTP_TIMEOUT_SECONDS)
            ftp.login(self.username, self.password)
            if isinstance(ftp, ftplib.FTP_TLS):
                ftp.prot_p()
            ftp.set_pasv(not self.active)
            yield ftp
            with suppress(*ftplib.all_errors):
                ftp.quit()

    def upload(self, path: str, file: IO[bytes], *, append: bool = False) -> None:
        folder, name = posixpath.split(path)
        with self.session() as ftp:
            _enter(ftp, folder)
            ftp.storbinary(f"{'APPE' if append else 'STOR'} {name}", file)

    def download(self, path: str, file: IO[bytes]) -> bool:
        """False: the server has no such file, or does not give it."""
        with self.session() as ftp:
            try:
                ftp.retrbinary(f"RETR {path}", file.write)
            except ftplib.error_perm:
                return False
        return True

    def size(self, path: str) -> int | None:
        with self.session() as ftp, suppress(ftplib.error_perm):
            ftp.voidcmd("TYPE I")
            return ftp.size(path)
        return None

    def upload_and_rename(self, path: str, file: IO[bytes], temporary_name: str) -> bool:
        """Upload under another name first. False: the server refuses that name or the renaming."""
        folder, name = posixpath.split(path)
        with self.session() as ftp:
            _enter(ftp, folder)
            try:
                ftp.storbinary(f"STOR {temporary_name}", file)
                ftp.rename(temporary_name, name)
            except (ftplib.error_perm, ValueError):
                with suppress(ftplib.error_perm):
                    ftp.delete(temporary_name)
                return False
        return True


class _FtpOverTls(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[Any, int | None]:
        """Resume the control connection's TLS session for data, as vsftpd and FileZilla demand."""
        connection, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        session = getattr(self.sock, "session", None)
        return self.context.wrap_socket(connection, server_hostname=self.host, session=session), size


def _enter(ftp: ftplib.FTP, folder: str) -> None:
    """Change to a folder, making what is missing of it."""
    try:
        ftp.cwd(folder)
    except ftplib.error_perm:
        parent, name = posixpath.split(folder)
        if not name:
            raise
        _enter(ftp, parent)
        try:
            ftp.mkd(name)
        except ftplib.error_perm as refusal:
            try:
                ftp.cwd(name)  # another upload may just have made it
            except ftplib.error_perm:
                raise refusal from None
        else:
            ftp.cwd(name)


def s3_options(settings: BaseSettings) -> dict[str, Any]:
    """Give the arguments of `s3_client` from those of the AWS_* settings that are set."""
    options = {
        "access_key": settings["AWS_ACCESS_KEY_ID"],
        "secret_key": settings["AWS_SECRET_ACCESS_KEY"],
        "session_token": settings["AWS_SESSION_TOKEN"],
        "endpoint_url": settings["AWS_ENDPOINT_URL"] or None,
        "region_name": settings["AWS_REGION_NAME"] or None,
        "max_pool_connections": (
            settings.getint("AWS_MAX_POOL_CONNECTIONS") or settings.getint("REACTOR_THREADPOOL_MAXSIZE")
        ),
        "use_ssl": None if settings["AWS_USE_SSL"] is None else settings.getbool("AWS_USE_SSL"),
        "verify": _verification(settings),
    }
    return {argument: value for argument, value in options.items() if value is not None}


def _verification(settings: BaseSettings) -> bool | str | None:
    """AWS_VERIFY is a switch, or the path of a certificate bundle."""
    if settings["AWS_VERIFY"] is None:
        return None
    try:
        return settings.getbool("AWS_VERIFY")
    except ValueError:
        return str(settings["AWS_VERIFY"])


def s3_client(
    access_key: str | None = None,
    secret_key: str | None = None,
    session_token: str | None = None,
    max_pool_connections: int | None = None,
    **options: Any,
) -> Any:
    """Give boto3's client. With no keys, it finds credentials in its own ways."""
    boto3, config = require("boto3", "s3"), require("botocore.config", "s3")
    return boto3.client(
        "s3",
        aws_access_key_id=access_key,
        aws_secret_access_key=secret_key,
        aws_session_token=session_token,
        config=config.Config(max_pool_connections=max_pool_connections) if max_pool_connections else None,
        **options,
    )


def gcs_library() -> Any:
    return require("google.cloud.storage", "gcs")
