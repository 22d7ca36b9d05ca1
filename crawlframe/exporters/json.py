"""JSON and JSON Lines. Options that the exporter does not know go to `json.JSONEncoder`."""

from __future__ import annotations

import codecs
import copy
import json
import logging
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any

from crawlframe._internal.capabilities import predictable, self_contained
from crawlframe.exporters.base import MAX_CHECKED_BYTES, BaseItemExporter, TextWriter
from crawlframe.exporters.values import name_the_field
from crawlframe.utils.serialize import ScrapyJSONEncoder

logger = logging.getLogger(__name__)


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
        is_plain = type(item) is dict and self.fields_to_export is None and self._has_no_hooks
        fields = item if is_plain else dict(self.get_serialized_fields(item))
        try:
            return "".join(self._quick_encoder(fields, 0))
        except Exception:
            vars(self).pop("_quick_encoder", None)  # it still holds the containers that it was inside
            return self._encode_with_care(fields)

    @cached_property
    def _nulls_for_nan(self) -> bool:
        return self.strict_values and "allow_nan" not in getattr(self, "_kwargs", ())

    @cached_property
    def _quick_encoder(self) -> Callable[[Any, int], Any]:
        """A C encoder that is kept, and refuses NaN. `JSONEncoder.encode` builds one anew for each value."""
        encoder = copy.copy(self.encoder)
        encoder.allow_nan = encoder.allow_nan and not self._nulls_for_nan
        make = getattr(json.encoder, "c_make_encoder", None)
        if make is None or type(encoder) is not ScrapyJSONEncoder or encoder.indent is not None:
            return lambda fields, _: (encoder.encode(fields),)
        quote = json.encoder.encode_basestring_ascii if encoder.ensure_ascii else json.encoder.encode_basestring
        options = (encoder.key_separator, encoder.item_separator, encoder.sort_keys, encoder.skipkeys)
        quick: Callable[[Any, int], Any] = make({}, encoder.default, quote, None, *options, encoder.allow_nan)
        return quick

    def _encode_with_care(self, fields: dict[Any, Any]) -> str:
        try:
            text = with_nulls(self.encoder, fields) if self._nulls_for_nan else self.encoder.encode(fields)
        except Exception as error:
            raise name_the_field(error, fields.items(), self.encoder.encode) from None
        for name, value in fields.items():
            if name not in self._had_nan and with_nulls(self.encoder, value) != self.encoder.encode(value):
                self._had_nan.add(name)
                logger.warning("%s has NaN or an infinity, which JSON lacks. Each is written as null", name)
        return text

    @cached_property
    def _had_nan(self) -> set[Any]:
        return set()


@self_contained()
@predictable("finish_exporting", "closing_bytes")
class JsonLinesItemExporter(_JsonExporter):
    _follows_torn_line = False

    def export_item(self, item: Any) -> None:
        self._text.write(self._encode(item) + "\n")

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self._text.take_up(existing)
        if head.lstrip()[:1] not in ("", "{"):
            raise ValueError("it is not JSON Lines")
        self._text.lead = "" if tail[-1:] in ("", "\n") else "\n"
        self._follows_torn_line = tail.rpartition("\n")[2].strip()[-1:] not in ("", "}")
        return size

    def finish_exporting(self) -> None:
        super().finish_exporting()
        if self._follows_torn_line:
            logger.warning("The JSON Lines file that was added to ended in a line that is cut short. It is still there")


@self_contained()
@predictable("finish_exporting", "closing_bytes")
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
        if size > MAX_CHECKED_BYTES:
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

    def closing_bytes(self) -> bytes:
        return self._text.encode(self._newline + "]")

    def _add_comma_after_first(self) -> None:
        """Write the separator of items, for subclasses that write their own items."""
        if not self.first_item:
            self._text.write("," + self._newline)
        self.first_item = False

    def _beautify_newline(self) -> None:
        """Write the line break that the indent asks for, for subclasses that write their own brackets."""
        self._text.write(self._newline)


def with_nulls(encoder: json.JSONEncoder, value: Any) -> str:
    """Encode a value, with null in the place of NaN and the infinities."""
    text = encoder.encode(value)
    if "NaN" in text or "Infinity" in text:
        return encoder.encode(json.loads(text, parse_constant=lambda _: None))
    return text


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


_JSON_ESCAPE = "crawlframe-json-escape"
codecs.register_error(_JSON_ESCAPE, _escape)
