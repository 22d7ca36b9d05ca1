"""What all exporters share: their options, and the choice and serialization of fields."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.tracebacks import blame
from crawlframe.settings import default_settings

if TYPE_CHECKING:
    from crawlframe.settings import BaseSettings

# A file that is continued is parsed in full up to this size. Of a larger one, only the two ends are checked.
MAX_CHECKED_BYTES = 32 * 1024 * 1024

_NO_METADATA: Mapping[str, Any] = {}
_EDGE_BYTES = 65536


@predictable("finish_exporting", "closing_bytes")
class BaseItemExporter(ABC):
    """Subclasses implement `export_item`. With `dont_fail`, unknown options are left in `_kwargs` for them."""

    fields_to_export: Any
    rewrites_file = False  # true: to add to a file, it writes the old content again. It then has `has_rows(file)`

    def __init__(self, *, dont_fail: bool = False, **kwargs: Any) -> None:
        self._kwargs = kwargs
        self._configure(kwargs, dont_fail)

    def _configure(self, options: dict[str, Any], dont_fail: bool = False) -> None:
        self.fields_to_export = options.pop("fields_to_export", None)
        self.export_empty_fields: bool = options.pop("export_empty_fields", False)
        self.encoding: str | None = options.pop("encoding", None)
        self.indent: int | None = options.pop("indent", None)
        if options and not dont_fail:
            raise TypeError(f"{type(self).__name__} does not have the options {', '.join(options)}")

    def adopt_settings(self, settings: BaseSettings) -> None:
        self.strict_values = settings.getbool("FEED_EXPORT_STRICT_VALUES")

    @cached_property
    def strict_values(self) -> bool:
        return default_settings.FEED_EXPORT_STRICT_VALUES

    def start_exporting(self) -> None:
        return None

    @abstractmethod
    def export_item(self, item: Any) -> None:
        """Write one item, or raise having written nothing of it."""
        raise NotImplementedError

    def finish_exporting(self) -> None:
        return None

    def closing_bytes(self) -> bytes:
        """Return what `finish_exporting` writes. A torn file is given them if the class declares both `predictable`."""
        return b""

    def serialize_field(self, field: Mapping[str, Any], name: str, value: Any) -> Any:
        """Apply the `serializer` of the field's metadata, if it has one."""
        serializer = field.get("serializer")
        return value if serializer is None else serializer(value)

    def get_serialized_fields(
        self, item: Any, default_value: Any = None, include_empty: bool | None = None
    ) -> Iterable[tuple[str, Any]]:
        """Yield the output name and the value of each field to export, in the order of declaration."""
        values, metadata = _open_item(item)
        with_empty = self.export_empty_fields if include_empty is None else include_empty
        for name, output_name in self._columns(values):
            if name in values:
                try:
                    value = self.serialize_field(metadata(name), name, values[name])
                except Exception:
                    with blame(f"the serializer of {name} failed"):
                        raise
                yield output_name, value
            elif with_empty:
                yield output_name, default_value

    _own_serialize_field, _own_get_serialized_fields = serialize_field, get_serialized_fields

    @cached_property
    def _has_no_hooks(self) -> bool:
        """Return whether a dict can skip these two methods, since nobody has replaced them."""
        return self.serialize_field == self._own_serialize_field and (
            self.get_serialized_fields == self._own_get_serialized_fields
        )

    def _columns(self, values: Any) -> Iterable[tuple[str, str]]:
        chosen = self.fields_to_export
        if isinstance(chosen, Mapping):
            return chosen.items()
        names = field_names(values) if chosen is None else chosen
        return zip(names, names, strict=True)


def _open_item(item: Any) -> tuple[Any, Any]:
    """Return an item as a mapping, and the function that gives a field's metadata. A dict needs no itemadapter."""
    if type(item) is dict:
        return item, lambda name: _NO_METADATA
    from itemadapter import ItemAdapter

    if not ItemAdapter.is_item(item):
        raise TypeError(
            f"An item must be a dict, an Item, or a dataclass, attrs or pydantic object: {type(item).__name__}"
        )
    adapter = ItemAdapter(item)
    return adapter, partial(_metadata_of, adapter)


def _metadata_of(adapter: Any, name: str) -> Any:
    """Return a field's metadata. An Item that declares fields as they are set may come from another process."""
    try:
        return adapter.get_field_meta(name)
    except KeyError:
        return _NO_METADATA


def field_names(item: Any) -> list[str]:
    values = item if hasattr(item, "field_names") or type(item) is dict else _open_item(item)[0]
    if type(values) is dict:
        return list(values)
    return list(dict.fromkeys([*values.field_names(), *values]))


class TextWriter:
    """Encodes text into a binary file. A byte order mark is written once, and never in the middle of a file."""

    def __init__(self, file: IO[bytes], encoding: str, errors: str = "strict") -> None:
        self._file = file
        self._encoding = encoding
        self._errors = errors
        self._mark = "".encode(encoding)
        self._pending_mark = self._mark
        self.lead = ""  # goes before the next text

    def encode(self, text: str) -> bytes:
        return text.encode(self._encoding, self._errors)[len(self._mark) :]

    def write(self, text: str) -> None:
        if self._mark or self.lead:
            self._file.write(self._pending_mark + self.encode(self.lead + text))
            self._pending_mark, self.lead = b"", ""
        else:
            self._file.write(text.encode(self._encoding, self._errors))

    def round_trip(self, text: str) -> str:
        return text.encode(self._encoding, self._errors).decode(self._encoding, "replace")

    def wrong_encoding(self) -> ValueError:
        return ValueError(f"it is not in the encoding {self._encoding} (see FEED_EXPORT_ENCODING)")

    def take_up(self, existing: IO[bytes]) -> tuple[str, str, int]:
        """Prepare to write after existing content. Return its first and its last text, and its size."""
        self._pending_mark = b""
        start = existing.read(_EDGE_BYTES)
        try:
            head = codecs.getincrementaldecoder(self._encoding)().decode(start)
        except UnicodeError:
            head = None
        has_other_byte_order = bool(self._mark) and start.startswith(self._mark[::-1])
        if head is None or "\0" in head[:4] or has_other_byte_order:
            raise self.wrong_encoding()
        size = existing.seek(0, 2)
        existing.seek(max(size - _EDGE_BYTES, 0))
        tail = existing.read().removeprefix(codecs.BOM_UTF8).removeprefix(self._mark)
        return head.lstrip("\ufeff"), tail.decode(self._encoding, "replace"), size


def is_listlike(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes)


def as_text(value: Any, encoding: str) -> str:
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def nested_fields(value: Any) -> Iterator[tuple[Any, Any]] | None:
    """Return the fields of a mapping or an item inside an item, or None for any other value."""
    if isinstance(value, Mapping):
        return iter(value.items())
    if value is None or isinstance(value, str | bytes | int | float | list | tuple):
        return None
    from itemadapter import ItemAdapter

    return iter(ItemAdapter(value).items()) if ItemAdapter.is_item(value) else None
