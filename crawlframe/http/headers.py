"""HTTP headers: a dict whose names ignore case and whose values are lists of bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from crawlframe.http.urls import wire_encoding
from crawlframe.utils.datatypes import CaseInsensitiveDict

_H = TypeVar("_H", bound="Headers")

_MAX_REMEMBERED_NAMES = 2000


class _Names(dict[Any, bytes]):
    """Header names as they are stored, remembered so that the usual lookup runs no Python code."""

    def __missing__(self, name: str | bytes) -> bytes:
        stored = (name.encode() if isinstance(name, str) else name).title()
        if len(self) < _MAX_REMEMBERED_NAMES and len(name) < 100:
            self[name] = stored
        return stored


stored_names = _Names()


class Headers(dict[bytes, Any]):
    """Reading a name gives its last value, and `getlist` gives all. A name set to None is not sent.

    Names are stored in the form `Title-Case`. `spellings` has those that were given in another, for the wire.
    """

    __slots__ = ("encoding", "spellings")

    def __init__(self, seq: Any = None, encoding: str = "utf-8") -> None:
        self.encoding = encoding
        self.spellings: dict[bytes, bytes] | None = None
        if seq:
            self.update(seq)

    def normkey(self, key: str | bytes) -> bytes:
        return stored_names[key]

    def _note_spelling(self, key: str | bytes) -> bytes:
        """Return the name as it is stored."""
        name, given = stored_names[key], key.encode() if isinstance(key, str) else key
        if given != name:
            self.spellings = {**(self.spellings or {}), name: given}  # a new dict, since copies share theirs
        return name

    def as_given(self) -> dict[bytes, list[bytes]]:
        """Return a plain dict, with each name in the case that it was given in."""
        if self.spellings is None:
            return dict(self.items())
        return {self.spellings.get(name, name): values for name, values in self.items()}

    def normvalue(self, value: Any) -> list[bytes]:
        if type(value) is bytes:
            return [value]
        if type(value) is str and value.isascii():
            return [value.encode()]
        if value is None:
            return []
        if type(value) is not list and (isinstance(value, str | bytes) or not isinstance(value, Iterable)):
            return [self._encode(value)]
        return [self._encode(each) for each in value]

    def _encode(self, value: Any) -> bytes:
        if isinstance(value, bytes):
            return value
        if isinstance(value, str | int):
            return str(value).encode(wire_encoding(self.encoding))
        raise TypeError(f"A header value must be str, bytes or int, not {type(value).__name__}")

    def __getitem__(self, key: str | bytes) -> bytes | None:
        values = dict.__getitem__(self, stored_names[key])
        return values[-1] if values else None

    def __setitem__(self, key: str | bytes, value: Any) -> None:
        name = stored_names[key]
        dict.__setitem__(self, name if name == key else self._note_spelling(key), self.normvalue(value))

    def __delitem__(self, key: str | bytes) -> None:
        dict.__delitem__(self, stored_names[key])

    def __contains__(self, key: object) -> bool:
        return dict.__contains__(self, stored_names[key])

    has_key = __contains__

    def get(self, key: str | bytes, def_val: Any = None) -> bytes | None:
        values = dict.get(self, stored_names[key])
        if values is None and def_val is not None:
            values = self.normvalue(def_val)
        return values[-1] if values else None

    def getlist(self, key: str | bytes, def_val: Any = None) -> list[bytes]:
        values: list[bytes] | None = dict.get(self, stored_names[key])
        if values is not None:
            return values
        return [] if def_val is None else self.normvalue(def_val)

    def setdefault(self, key: str | bytes, def_val: Any = None) -> Any:
        name = stored_names[key]
        if name != key and name not in self:
            self._note_spelling(key)
        return dict.setdefault(self, name, self.normvalue(def_val))

    def setlist(self, key: str | bytes, list_: Iterable[Any]) -> None:
        self[key] = list_

    def setlistdefault(self, key: str | bytes, default_list: Iterable[Any] = ()) -> Any:
        return self.setdefault(key, default_list)

    def appendlist(self, key: str | bytes, value: Any) -> None:
        self.setdefault(key).extend(self.normvalue(value))

    def pop(self, key: str | bytes, *default: Any) -> Any:
        return dict.pop(self, stored_names[key], *default)

    def update(self, seq: Any) -> None:  # type: ignore[override]
        """Replace the headers that `seq` names. A name that it repeats gets each of the values."""
        given: dict[bytes, list[bytes]] = {}
        if type(seq) is type(self) is Headers:  # in stored form already
            given = {name: values.copy() for name, values in seq.items()}
        else:
            for key, value in seq.items() if isinstance(seq, (dict, Mapping)) else seq:
                name = stored_names[key]
                given.setdefault(name if name == key else self._note_spelling(key), []).extend(self.normvalue(value))
        dict.update(self, given)
        if isinstance(seq, Headers) and seq.spellings:
            self.spellings = self.spellings | seq.spellings if self.spellings else seq.spellings

    @classmethod
    def fromkeys(cls: type[_H], keys: Iterable[str | bytes], value: Any = None) -> _H:  # type: ignore[override]
        return cls((key, value) for key in keys)

    def values(self) -> list[bytes | None]:  # type: ignore[override]
        return [self[key] for key in self]

    def copy(self: _H) -> _H:
        return type(self)(self, self.encoding)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.as_given(), self.encoding)

    def to_string(self) -> bytes:
        """Return the header lines as they go on the wire, with no line break after the last."""
        return b"\r\n".join([name + b": " + value for name, values in self.items() for value in values])

    def to_unicode_dict(self) -> CaseInsensitiveDict:
        """Return text names and values, with repeated values joined by commas."""
        return CaseInsensitiveDict({self._text(name): self._text(b",".join(values)) for name, values in self.items()})

    def to_tuple_list(self) -> list[tuple[str, str]]:
        return [(self._text(name), self._text(value)) for name, values in self.items() for value in values]

    def _text(self, data: bytes) -> str:
        return data.decode(self.encoding, "replace")
