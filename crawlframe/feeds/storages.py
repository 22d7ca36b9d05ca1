"""The destinations of feeds. Their contract is `interfaces.IFeedStorage`."""

from __future__ import annotations

import errno
import os
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from w3lib.url import file_uri_to_path

from crawlframe._internal.capabilities import predictable

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings
    from crawlframe.spiders import Spider


def temporary_folder(settings: BaseSettings) -> str | None:
    """Return FEED_TEMPDIR, if it is set."""
    folder = settings["FEED_TEMPDIR"] and os.fspath(settings["FEED_TEMPDIR"])
    if folder and not os.path.isdir(folder):
        raise NotADirectoryError(errno.ENOTDIR, "FEED_TEMPDIR is not a folder", folder)
    return folder or None


def check_folder(folder: Path) -> None:
    """Raise unless a file can be made in the folder."""
    from tempfile import TemporaryFile

    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno or errno.EACCES, error.strerror, str(folder)) from None


@predictable("open", "store")
class FileFeedStorage:
    """A local file, which is appended to unless the feed has the option `overwrite`."""

    is_local_file = True  # it writes to `path`

    def __init__(self, uri: str, *, feed_options: dict[str, Any] | None = None) -> None:
        self.path = file_uri_to_path(uri) if uri.startswith("file:") else uri
        self.write_mode = "wb" if (feed_options or {}).get("overwrite") else "ab"

    def check(self) -> None:
        path = Path(self.path).absolute()
        if path.is_file() or path.is_dir():
            path.open("ab").close()
        elif not path.exists():
            check_folder(next(parent for parent in path.parents if parent.exists()))

    def existing(self) -> IO[bytes] | None:
        has_content = self.write_mode == "ab" and os.path.isfile(self.path) and os.path.getsize(self.path)
        return Path(self.path).open("rb") if has_content else None

    def open(self, spider: Spider) -> IO[bytes]:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open(self.write_mode)

    def store(self, file: IO[bytes]) -> None:
        file.close()


class StdoutFeedStorage:
    """Standard output."""

    is_stream = True  # what is written can be neither read back nor replaced

    def __init__(
        self, uri: str, _stdout: IO[bytes] | None = None, *, feed_options: dict[str, Any] | None = None
    ) -> None:
        # With LOG_STDOUT, `sys.stdout` is the log.
        stream: Any = sys.stdout if hasattr(sys.stdout, "buffer") else sys.__stdout__
        self._stdout = _stdout or stream.buffer

    def open(self, spider: Spider) -> IO[bytes]:
        return self._stdout

    def store(self, file: IO[bytes]) -> None:
        file.flush()
