"""Compression for feeds. A plugin's options are those of its library, behind a prefix: `gzip_compresslevel`."""

from __future__ import annotations

from typing import IO, Any

from crawlframe._internal.capabilities import self_contained
from crawlframe.feeds.postprocessing import PostProcessingManager

__all__ = ["Bz2Plugin", "GzipPlugin", "LZMAPlugin", "PostProcessingManager"]


class _Compressor:
    """The base of the plugins. Each library is imported when used: Python can be built without bz2 or lzma."""

    def __init__(self, file: IO[bytes], feed_options: dict[str, Any]) -> None:
        self.file = file
        self.feed_options = feed_options
        self._stream = self._open(file, "wb", feed_options)

    @classmethod
    def read_back(cls, file: IO[bytes], feed_options: dict[str, Any]) -> Any:
        return cls._open(file, "rb", feed_options)

    @staticmethod
    def _open(file: IO[bytes], mode: Any, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def write(self, data: bytes) -> int:
        written: int = self._stream.write(data)
        return written

    def close(self) -> None:
        self._stream.close()


@self_contained()
class GzipPlugin(_Compressor):
    """Takes `gzip_compresslevel`, `gzip_mtime` and `gzip_filename`."""

    @staticmethod
    def _open(file: IO[bytes], mode: Any, options: dict[str, Any]) -> Any:
        from gzip import GzipFile

        return GzipFile(fileobj=file, mode=mode, **_chosen(options, "gzip", "compresslevel", "mtime", "filename"))


@self_contained()
class Bz2Plugin(_Compressor):
    """Takes `bz2_compresslevel`."""

    @staticmethod
    def _open(file: IO[bytes], mode: Any, options: dict[str, Any]) -> Any:
        from bz2 import BZ2File

        return BZ2File(file, mode, **_chosen(options, "bz2", "compresslevel"))


@self_contained()
class LZMAPlugin(_Compressor):
    """Takes `lzma_format`, `lzma_check`, `lzma_preset` and `lzma_filters`."""

    @staticmethod
    def _open(file: IO[bytes], mode: Any, options: dict[str, Any]) -> Any:
        from lzma import FORMAT_RAW, LZMAFile

        if mode == "wb":
            return LZMAFile(file, mode, **_chosen(options, "lzma", "format", "check", "preset", "filters"))
        has_header = options.get("lzma_format") != FORMAT_RAW
        return LZMAFile(file, mode, **({} if has_header else _chosen(options, "lzma", "format", "filters")))


def _chosen(options: dict[str, Any], prefix: str, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := options.get(f"{prefix}_{name}")) is not None}
