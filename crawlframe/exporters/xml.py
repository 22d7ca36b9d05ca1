"""XML. Whatever the items hold, the document is well-formed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from io import TextIOBase
from typing import IO, Any

from crawlframe._internal.capabilities import predictable, self_contained
from crawlframe.exporters.base import BaseItemExporter, TextWriter, as_text, is_listlike, nested_fields
from crawlframe.exporters.values import name_the_field, require_data, slip_behind

# XML 1.0 2.2 and 2.3. Names keep to the letters that every edition allows.
_NOT_A_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_IN_A_NAME = re.compile(
    "[^A-Za-z0-9_.\\-\xc0-\xd6\xd8-\xf6\xf8-\u0131\u0134-\u013e\u0141-\u0148\u014a-\u017e\u0391-\u03a1\u03a3-\u03ce"
    "\u0410-\u044f\u0401\u0451\u05d0-\u05ea\u0621-\u063a\u0641-\u064a\u3041-\u3094\u30a1-\u30fa\u4e00-\u9fa5\uac00-\ud7a3]"
)
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_ATTRIBUTE_ESCAPES = _ESCAPES | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


@self_contained()
@predictable("finish_exporting", "closing_bytes")
class XmlItemExporter(BaseItemExporter):
    """A list becomes `<value>` elements. Characters that XML forbids become U+FFFD in text, and `_` in names.

    An element whose name had to be changed has the field's own in the attribute `name`.
    """

    def __init__(
        self, file: IO[bytes], *, item_element: str = "item", root_element: str = "items", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.item_element = item_element
        self.root_element = root_element
        self.encoding: str = self.encoding or "utf-8"
        self.file = file
        self._text = TextWriter(file, self.encoding, "xmlcharrefreplace")
        self._write: Callable[[str], object] = self._text.write

    @cached_property
    def xg(self) -> Any:
        """An `XMLGenerator` on the same output, for subclasses that write elements of their own."""
        from xml.sax.saxutils import XMLGenerator

        return XMLGenerator(_Output(self), self.encoding)

    def start_exporting(self) -> None:
        self._write(self._opening())
        self._beautify_newline(new_item=True)

    def _opening(self) -> str:
        declared = self.encoding.removesuffix("-sig")  # Python's name for UTF-8 with a byte order mark
        return f'<?xml version="1.0" encoding="{declared}"?>\n<{self.root_element}>'

    def continue_exporting(self, existing: IO[bytes]) -> int:
        head, tail, size = self._text.take_up(existing)
        if not head.strip():
            self._text.lead = self._opening()
            return size - len(self._text.encode(tail))
        declared = re.match(r"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""", head)
        if _family(declared[1] if declared else "utf-8") != _family(self.encoding):
            raise self._text.wrong_encoding()
        root = re.escape(self.root_element)
        end = re.search(rf"(?:</{root}\s*>|(?P<empty><{root}\s*/>))\s*\Z", tail)
        if end is None:
            raise ValueError(f"it does not end with </{self.root_element}>")
        self._text.lead = f"<{self.root_element}>" if end["empty"] else ""
        return size - len(self._text.encode(end[0]))

    def export_item(self, item: Any) -> None:
        parts: list[str] = []
        self._write = parts.append
        try:
            self._export_element(item)
        finally:
            self._write = self._text.write
        self._write("".join(parts))

    def _export_element(self, item: Any) -> None:
        self._beautify_indent(1)
        self._write(f"<{self.item_element}>")
        self._beautify_newline()
        for name, value in self.get_serialized_fields(item, default_value=""):
            try:
                self._export_xml_field(name, value, 2)
            except (TypeError, ValueError, RecursionError) as error:
                raise name_the_field(error, [(name, value)], lambda part: self._export_xml_field("", part, 0)) from None
        self._beautify_indent(1)
        self._write(f"</{self.item_element}>")
        self._beautify_newline(new_item=True)

    def finish_exporting(self) -> None:
        self._write(f"</{self.root_element}>")

    def closing_bytes(self) -> bytes:
        return self._text.encode(f"</{self.root_element}>")

    def _export_xml_field(self, name: str, serialized_value: Any, depth: int) -> None:
        start_tag, end_tag = _tags(str(name), self.encoding)
        children = None if type(serialized_value) is str else self._children(serialized_value)
        self._beautify_indent(depth)
        self._write(start_tag)
        if children is None:
            text = as_text(serialized_value, self.encoding)
            self._write(_NOT_A_CHARACTER.sub("\ufffd", text).translate(_ESCAPES))
        else:
            self._beautify_newline()
            for child_name, child in children:
                self._export_xml_field(child_name, child, depth + 1)
            self._beautify_indent(depth)
        self._write(end_tag)
        self._beautify_newline()

    def _children(self, value: Any) -> Iterator[tuple[Any, Any]] | None:
        if (fields := nested_fields(value)) is not None:
            return fields
        is_list = is_listlike(value)
        is_slip = slip_behind(type(value)) and not isinstance(value, Iterator)  # type: ignore[arg-type]
        if self.strict_values and (is_slip or not is_list):
            require_data(value)
        return (("value", each) for each in value) if is_list else None

    def _beautify_indent(self, depth: int = 1) -> None:
        self._write(" " * (self.indent or 0) * depth)

    def _beautify_newline(self, new_item: bool = False) -> None:
        if self.indent is not None and (new_item or self.indent > 0):
            self._write("\n")


class _Output(TextIOBase):
    def __init__(self, exporter: XmlItemExporter) -> None:
        self._exporter = exporter

    def write(self, text: str) -> int:
        self._exporter._write(_NOT_A_CHARACTER.sub("\ufffd", text))
        return len(text)


@lru_cache(maxsize=1024)
def _tags(name: str, encoding: str) -> tuple[str, str]:
    # A name cannot hold a character reference, so it also loses what the encoding lacks.
    tag = _NOT_IN_A_NAME.sub("_", name.encode(encoding, "replace").decode(encoding))
    tag = tag if tag[:1].isalpha() or tag[:1] == "_" else "_" + tag
    own_name = _NOT_A_CHARACTER.sub("\ufffd", name).translate(_ATTRIBUTE_ESCAPES)
    return f"<{tag}>" if tag == name else f'<{tag} name="{own_name}">', f"</{tag}>"


def _family(encoding: str) -> str:
    """Return one name for all that can follow each other in a file. `take_up` has seen to the byte order."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        return encoding
    return "utf" if name.startswith("utf") else name
