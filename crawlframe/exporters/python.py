"""Python's own formats: pickle, marshal, pretty-printed text, and plain objects."""

from __future__ import annotations

import marshal
from pprint import pformat
from typing import IO, Any

from crawlframe._internal.capabilities import self_contained
from crawlframe.exporters.base import BaseItemExporter, is_listlike, nested_fields
from crawlframe.exporters.values import pack_item


class _RecordExporter(BaseItemExporter):
    """Writes each item as one dict, with nothing around or between them."""

    def __init__(self, file: IO[bytes], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.file = file

    def export_item(self, item: Any) -> None:
        self.file.write(pack_item(dict(self.get_serialized_fields(item)), self._encode))

    def _encode(self, fields: dict[str, Any]) -> bytes:
        raise NotImplementedError


@self_contained()
class PickleItemExporter(_RecordExporter):
    def __init__(self, file: IO[bytes], protocol: int = 4, **kwargs: Any) -> None:
        super().__init__(file, **kwargs)
        self.protocol = protocol

    def _encode(self, fields: dict[str, Any]) -> bytes:
        import pickle

        return pickle.dumps(fields, self.protocol)


@self_contained()
class MarshalItemExporter(_RecordExporter):
    def _encode(self, fields: dict[str, Any]) -> bytes:
        return marshal.dumps(fields)


@self_contained()
class PprintItemExporter(_RecordExporter):
    def _encode(self, fields: dict[str, Any]) -> bytes:
        return f"{pformat(fields)}\n".encode(self.encoding or "utf-8", "backslashreplace")


class PythonItemExporter(BaseItemExporter):
    """Writes nothing: `export_item` returns the item as dicts, lists and text, for a library such as msgpack."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoding: str = self.encoding or "utf-8"

    def export_item(self, item: Any) -> dict[str, Any]:  # type: ignore[override]
        return dict(self.get_serialized_fields(item))

    def serialize_field(self, field: Any, name: str, value: Any) -> Any:
        return field.get("serializer", self._plain)(value)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(self.encoding)
        if (fields := nested_fields(value)) is not None:
            return {name: self._plain(each) for name, each in fields}
        return [self._plain(each) for each in value] if is_listlike(value) else value
