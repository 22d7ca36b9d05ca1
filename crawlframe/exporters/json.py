"""JSON and JSON Lines. Options that the exporter does not know go to `json.JSONEncoder`."""

from __future__ import annotations

import codecs
import json
from functools import cached_property
from typing import IO, Any

from crawlframe.exporters.base import BaseItemExporter, TextWriter
from crawlframe.utils.serialize import ScrapyJSONEncoder

# A file that is continued is parsed in full up to this size. Of a larger one, only the two ends are checked.
MAX_PARSED_BYTES = 32 * 1024 * 1024


class _JsonExporter(BaseItemExporter):
    def __init__(self, file: IO[bytes], **kwargs: Any) -> None:
        super().__init__(dont_fail=True, **kwargs)
        self.file = file
        codecs.lookup(self.encoding or "utf-8")
        self.encoder = ScrapyJSONEncoder(
            **{"ensure_ascii": not self.encoding, **self._encoder_options(), **self._kwargs}
        )

    @cached_property  # not in `__init__`, which a subclass may replace with its own call of `_configure`
    def _text(self) -> TextWriter:
        # What the encoding cannot hold, a lone surrogate for one, is written as JSON's own \uXXXX.
        return TextWriter(self.file, self.encoding or "utf-8", _JSON_ESCAPE)

    def _encoder_options(self) -> dict[str, Any]:
        return {}

    def _encode(self, item: Any) -> str:
        return self.encoder.encode(dict(self.get_serialized_fields(item)))


class JsonLinesItemExporter(_JsonExporter):
    def export_item(self, item: Any) -> None:
        self._text.write(self._encode(item) + "\n")

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self._text.take_up(existing)
        if head.lstrip()[:1] not in ("", "{"):
            raise ValueError("it is not JSON Lines")
        self._text.lead = "" if tail.endswith("\n") else "\n"
        return size


class JsonItemExporter(_JsonExporter):
    """One array of all items."""

    first_item = True

    def _encoder_options(self) -> dict[str, Any]:
        return {"indent": self.indent if self.indent and self.indent > 0 else None}

    @property
    def _newline(self) -> str:
        return "" if self.indent is None else "\n"

    def start_exporting(self) -> None:
        self._text.write("[" + self._newline)

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self._text.take_up(existing)
        if not head.strip():
            self._text.lead = "[" + self._newline
            return size
        content = tail.rstrip().removesuffix("]").rstrip()
        if not (
            head.lstrip().startswith("[") and tail.rstrip().endswith("]") and self._parses(existing, size, content)
        ):
            raise ValueError("it is not a complete JSON array")
        self.first_item = content.lstrip() == "["
        self._text.lead = self._newline if self.first_item else ""
        return size - len(self._text.encode(tail[len(content) :]))

    def _parses(self, existing: IO[bytes], size: int, content: str) -> bool:
        if size > MAX_PARSED_BYTES:
            return content.endswith("}")
        existing.seek(0)
        try:
            json.loads(existing.read().decode(self.encoding or "utf-8").lstrip("\ufeff"), object_hook=lambda _: None)
        except ValueError:
            return False
        return True

    def export_item(self, item: Any) -> None:
        separator = "" if self.first_item else "," + self._newline
        self._text.write(separator + self._encode(item))
        self.first_item = False

    def finish_exporting(self) -> None:
        self._text.write(self._newline + "]")

    def _beautify_newline(self) -> None:
        """For subclasses that write their own brackets."""
        self._text.write(self._newline)


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


_JSON_ESCAPE = "crawlframe-json-escape"
codecs.register_error(_JSON_ESCAPE, _escape)
