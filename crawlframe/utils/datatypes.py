"""Containers."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Container, Iterator, MutableMapping
from typing import Any


class CaseInsensitiveDict(MutableMapping[Any, Any]):
    """A mapping whose keys match in any case and keep the case that they were last given in."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._entries: dict[Any, tuple[Any, Any]] = {}
        self.update(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._entries[key.lower()][1]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key.lower()] = key, value

    def __delitem__(self, key: Any) -> None:
        del self._entries[key.lower()]

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __ior__(self, other: Any) -> CaseInsensitiveDict:
        self.update(other)
        return self

    def copy(self) -> CaseInsensitiveDict:
        return type(self)(self)

    __copy__ = copy

    def __repr__(self) -> str:
        return f"{type(self).__name__}({dict(self)!r})"


class LocalCache(OrderedDict[Any, Any]):
    """A dict that forgets its oldest keys beyond a limit."""

    def __init__(self, limit: int | None = None) -> None:
        super().__init__()
        self.limit = limit

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self.limit and len(self) > self.limit:
            self.popitem(last=False)


class SequenceExclude:
    """Contains everything that is not in `seq`."""

    def __init__(self, seq: Container[Any]) -> None:
        self.seq = seq

    def __contains__(self, item: object) -> bool:
        return item not in self.seq
