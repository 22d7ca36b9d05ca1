"""Items that declare their fields as they are set."""

from io import BytesIO

from crawlframe import Item
from crawlframe.exporters import JsonLinesItemExporter


def test_a_field_that_only_another_process_has_declared_is_exported():
    class Open(Item):
        def __setitem__(self, key, value):
            self._values[key] = value

    JsonLinesItemExporter(file := BytesIO()).export_item(Open(name="assam"))
    assert file.getvalue() == b'{"name": "assam"}\n'
