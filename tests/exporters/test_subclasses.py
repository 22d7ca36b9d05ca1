"""The ways in which projects build on the exporters."""

import gzip
import json

from crawlframe.exporters import CsvItemExporter, JsonItemExporter, JsonLinesItemExporter, XmlItemExporter
from crawlframe.settings import default_settings
from tests.extensions.test_feeds import export, exported


def test_a_csv_subclass_writes_rows_of_its_own_and_can_drop_the_header():
    class Totals(CsvItemExporter):
        def start_exporting(self):
            self.include_headers_line = False

        def finish_exporting(self):
            self.csv_writer.writerow(["total", 3])

    assert exported(Totals, [{"a": "tea", "b": 3}], delimiter=";") == b"tea;3\r\ntotal;3\r\n"


def test_a_csv_exporter_made_without_a_crawler_follows_the_default_for_formulas(monkeypatch):
    monkeypatch.setattr(default_settings, "FEED_EXPORT_ESCAPE_FORMULAS", False)
    assert exported(CsvItemExporter, [{"a": "=1"}]) == b"a\r\n=1\r\n"


def test_an_xml_subclass_mixes_its_own_elements_with_fields():
    class Rss(XmlItemExporter):
        def export_item(self, item):
            self._beautify_indent(1)
            self.xg.startElement("entry", {"id": item["id"]})
            self._export_xml_field("title", item["title"], 0)
            self.xg.endElement("entry")
            self._beautify_newline()

    document = exported(Rss, [{"id": "<\v", "title": "a&b"}], indent=1).decode()
    assert document.endswith('<items>\n <entry id="&lt;\ufffd"><title>a&amp;b</title>\n</entry>\n</items>')


def test_a_json_subclass_can_replace_the_constructor_and_the_brackets():
    class Wrapped(JsonItemExporter):
        def __init__(self, file, **options):
            self._configure(options, dont_fail=True)
            self.file, self.encoder = file, json.JSONEncoder()

        def start_exporting(self):
            self.file.write(b'{"teas": [')
            self._beautify_newline()

        def finish_exporting(self):
            self.file.write(b"]}")

    assert exported(Wrapped, [{"a": 1}, {"a": 2}], indent=0) == b'{"teas": [\n{"a": 1},\n{"a": 2}]}'


async def test_a_subclass_that_compresses_by_itself_appends(tmp_path):
    class Zipped(JsonLinesItemExporter):
        def __init__(self, file, **options):
            super().__init__(gzip.GzipFile(fileobj=file, mode="wb"), **options)

        def finish_exporting(self):
            self.file.close()

    for number in (1, 2):
        await export(tmp_path / "items.gz", [{"n": number}], {"FEED_EXPORTERS": {"gz": Zipped}})
    assert gzip.decompress((tmp_path / "items.gz").read_bytes()) == b'{"n": 1}\n{"n": 2}\n'
