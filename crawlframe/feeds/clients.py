"""Reaching FTP servers, S3 and Google Cloud Storage, for feeds and for the media pipelines. Every call blocks."""

from __future__ import annotations

import ftplib
import posixpath
import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from crawlframe._internal.extras import require
from crawlframe.feeds.uris import shown

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings

# How long an FTP server may stay silent.
FTP_TIMEOUT_SECONDS = 180
# Google's library gives each chunk of an upload 60 seconds. Its own chunks have 100 MiB.
GCS_CHUNK_BYTES = 2 * 1024 * 1024
# RFC 959 4.2: the replies that refuse a command or a name. Any other, such as 552 for a full quota, is a failure.
_REFUSALS = ("500", "502", "550", "553")


def split_uri(uri: str) -> tuple[str, str | None, str | None, str]:
    """Return the host or bucket, the user, the password and the path. Only the two credentials are unquoted.

    None of these services has a query or a fragment, so `?` and `#` belong to the path.
    """
    parts = urlsplit(uri)
    if not parts.hostname:
        raise ValueError(f"{shown(uri)} names no host or bucket")
    user, password = (each and unquote(each) for each in (parts.username, parts.password))
    _, slash, path = uri.partition("://")[2].partition("/")
    return parts.hostname, user, password, slash + re.sub("[\t\r\n]", "", path)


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
        """Write under the file's own name. One that a failure cuts short is removed, unless it is added to."""
        folder, name = posixpath.split(path)
        with self.session() as ftp:
            _enter(ftp, folder)
            if append:
                ftp.storbinary(f"APPE {name}", file)
            elif refusal := self._store(ftp, path, file):
                raise refusal

    def _store(self, ftp: ftplib.FTP, path: str, file: IO[bytes]) -> ftplib.Error | None:
        """Upload into the current folder. Return the reply if the server refuses the name before it takes any data."""
        ftp.voidcmd("TYPE I")
        try:
            connection = ftp.transfercmd(f"STOR {posixpath.basename(path)}")
        except ftplib.error_perm as error:
            if not _is_refusal(error):
                raise
            return error
        try:
            with connection:
                while chunk := file.read(1 << 16):
                    connection.sendall(chunk)
                if isinstance(connection, ssl.SSLSocket):
                    connection.unwrap()
            ftp.voidresp()
        except ftplib.all_errors as error:
            with suppress(*ftplib.all_errors), self.session() as other:
                other.delete(path)
            if isinstance(error, ConnectionError):
                ftp.voidresp()  # the server may say why it has hung up
            raise
        return None

    def download(self, path: str, file: IO[bytes]) -> None:
        with self.session() as ftp:
            ftp.retrbinary(f"RETR {path}", file.write)

    def size(self, path: str) -> int | None:
        """Return a file's size, -1 if the server only lists it, or None if there is none. Raise if it does not tell.

        550 means both "no such file" and "not allowed", so only the folder's listing shows that a file is absent.
        """
        folder, name = posixpath.split(path)
        with self.session() as ftp:
            ftp.voidcmd("TYPE I")
            with suppress(ftplib.error_perm):
                return ftp.size(path)
            try:
                ftp.cwd(folder)
            except ftplib.error_perm:  # if it is there all the same, no upload gets into it either
                return None
            lines: list[str] = []
            ftp.retrlines("LIST", lines.append)
            return -1 if any(line.endswith(f" {name}") or f" {name} -> " in line for line in lines) else None

    def upload_and_rename(self, path: str, file: IO[bytes], temporary_name: str, *, needs_name: bool = False) -> bool:
        """Upload under another name first. Return False if the server does not rename, or refuses that name.

        With `needs_name` the latter raises, since it can also mean that the server has no room for another file.
        """
        folder, name = posixpath.split(path)
        with self.session() as ftp:
            _enter(ftp, folder)
            if refusal := self._store(ftp, posixpath.join(folder, temporary_name), file):
                if needs_name:
                    raise refusal
                return False
            is_renamed = False
            try:
                is_renamed = _rename(ftp, temporary_name, name) or _swap(ftp, temporary_name, name)
            finally:
                if not is_renamed:
                    with suppress(*ftplib.all_errors):
                        ftp.delete(temporary_name)
        return is_renamed


def _is_refusal(error: ftplib.error_perm) -> bool:
    return str(error).startswith(_REFUSALS)


def _rename(ftp: ftplib.FTP, old: str, new: str) -> bool:
    try:
        ftp.rename(old, new)
    except ftplib.error_perm as error:
        if not _is_refusal(error):
            raise
        return False
    return True


def _swap(ftp: ftplib.FTP, temporary_name: str, name: str) -> bool:
    """Replace a file on a server that does not rename onto an existing one, as those on Windows."""
    aside = f"{temporary_name}.old"
    if not _rename(ftp, name, aside):
        return False
    try:
        ftp.rename(temporary_name, name)
    except ftplib.Error:
        ftp.rename(aside, name)
        raise
    with suppress(ftplib.error_perm):
        ftp.delete(aside)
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
    """Return the arguments of `s3_client` from those of the AWS_* settings that are set."""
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
    """Return the value of AWS_VERIFY: a switch, or the path of a certificate bundle."""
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
    """Return boto3's client. With no keys, it finds credentials in its own ways."""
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
