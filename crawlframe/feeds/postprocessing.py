"""The chain of a feed's `postprocessing` plugins. Their contract is `interfaces.IPostProcessor`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from io import IOBase
from typing import IO, Any

from crawlframe.utils.misc import load_object


class PostProcessingManager(IOBase):
    """A file whose data goes through each plugin in turn. Closing it ends the plugins, and leaves `file` open."""

    _chain: Iterable[Any] = ()

    def __init__(self, plugins: Iterable[Any], file: IO[bytes], feed_options: dict[str, Any]) -> None:
        self.plugins = [load_object(plugin) for plugin in plugins]
        self.file = file
        self.feed_options = feed_options
        self.length = 0  # of the data that it was given
        self._head: Any = file
        chain: list[Any] = []
        for plugin in reversed(self.plugins):
            self._head = plugin(_Borrowed(self._head, file), feed_options)
            chain.insert(0, self._head)
        self._chain = chain

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:
        written: int = self._head.write(data)
        self.length += len(data)
        return written

    def tell(self) -> int:
        return self.file.tell()

    def close(self) -> None:
        chain, self._chain = self._chain, ()
        for plugin in chain:
            plugin.close()
        super().close()


class _Borrowed:
    """What a plugin writes to. Only the chain closes it, so that each plugin ends once and in order."""

    def __init__(self, target: Any, file: IO[bytes]) -> None:
        self._target = target
        self.write = target.write
        self.tell = getattr(target, "tell", file.tell)
        self.flush = getattr(target, "flush", file.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def close(self) -> None:
        return None


def can_read_back(plugins: list[Any]) -> bool:
    return all(hasattr(plugin, "read_back") for plugin in plugins)


def read_back(plugins: list[Any], file: IO[bytes], feed_options: dict[str, Any]) -> IO[bytes]:
    """Return the data that the plugins turned into `file`."""
    for plugin in reversed(plugins):
        file = plugin.read_back(file, feed_options)
    return file


def convert_processed(
    plugins: list[Any],
    feed_options: dict[str, Any],
    convert: Callable[[IO[bytes], Any], None],
    source: IO[bytes],
    target: IO[bytes],
) -> None:
    """Apply `convert(source, target)` to the data behind the plugins."""
    with PostProcessingManager(plugins, target, feed_options) as output:
        convert(read_back(plugins, source, feed_options), output)
