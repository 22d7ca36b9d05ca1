"""The items that wait for their request to be done."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from crawlframe.frontier.codec import Codec, Unserializable

SPILL_BYTES = 256 * 1024


class HeldItems:
    """Keeps copies, since a spider may go on to change an item that it has yielded. Many are kept on disk."""

    def __init__(self, codec: Codec, folder: Path | None) -> None:
        self._codec = codec
        self._folder = folder
        self._entries: list[bytes | int] = []  # an item's bytes, or its place among those that have none
        self._objects: list[Any] = []
        self._size = 0
        self._spill: IO[bytes] | None = None
        self._spills = 0
        self.count = 0

    def add(self, item: Any) -> None:
        self.count += 1
        try:
            data = self._codec.dumps(item)
        except Unserializable:
            self._entries.append(len(self._objects))
            self._objects.append(_copy_of(item))
            return
        self._entries.append(data)
        self._size += len(data)
        if self._size > SPILL_BYTES:
            self._spill = self._spill or TemporaryFile(dir=self._folder)  # noqa: SIM115
            pickle.dump(self._entries, self._spill)
            self._entries, self._size, self._spills = [], 0, self._spills + 1

    def release(self) -> Iterator[Any]:
        """Yield the items, once."""
        for entry in self._all_entries():
            yield self._objects[entry] if isinstance(entry, int) else self._codec.loads(entry)

    def release_packed(self, pack: Callable[[Any], bytes | None]) -> Iterator[bytes]:
        """Yield the items as bytes, once. `pack` is asked for those of an item that cannot be pickled as it is."""
        for entry in self._all_entries():
            if data := pack(self._objects[entry]) if isinstance(entry, int) else entry:
                yield data

    def packed(self) -> Iterator[bytes]:
        """Yield the items as `Codec.dumps_item` writes them, and keep them."""
        for entry in self._all_entries(keep=True):
            yield self._codec.dumps_item(self._objects[entry]) if isinstance(entry, int) else entry

    def _all_entries(self, *, keep: bool = False) -> Iterator[bytes | int]:
        if self._spill is not None:
            with nullcontext(self._spill) if keep else self._spill as file:
                file.seek(0)
                for _ in range(self._spills):
                    yield from pickle.load(file)
        yield from self._entries


def _copy_of(item: Any) -> Any:
    for make_copy in (copy.deepcopy, methodcaller("copy"), copy.copy):
        try:
            return make_copy(item)
        except Exception:
            continue
    return item
