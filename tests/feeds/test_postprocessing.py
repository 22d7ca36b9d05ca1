import bz2
import gzip
import json
import lzma

import pytest

from crawlframe.exceptions import ContractError
from crawlframe.extensions.postprocessing import Bz2Plugin, GzipPlugin, LZMAPlugin
from tests.extensions.test_feeds import export
from tests.support.feeds import filled

RAW = {"format": lzma.FORMAT_RAW, "filters": [{"id": lzma.FILTER_LZMA2}]}


@pytest.mark.parametrize(
    ("plugins", "options", "decompress"),
    [
        ("crawlframe.extensions.postprocessing.GzipPlugin", {}, gzip.decompress),
        ([Bz2Plugin], {}, bz2.decompress),
        ([LZMAPlugin], {"lzma_preset": 1}, lzma.decompress),
        ([LZMAPlugin], {f"lzma_{name}": RAW[name] for name in RAW}, lambda data: lzma.decompress(data, **RAW)),
        ([GzipPlugin, Bz2Plugin], {}, lambda data: gzip.decompress(bz2.decompress(data))),
    ],
)
async def test_a_compressed_csv_is_continued_under_its_own_header(tmp_path, plugins, options, decompress):
    path = tmp_path / "teas"
    for items in ([], [{"a": 1, "b": 2}], [], [{"b": 4, "a": 3}]):
        await export(path, items, format="csv", postprocessing=plugins, **options)
    assert decompress(path.read_bytes()) == b"a,b\r\n1,2\r\n3,4\r\n"


@pytest.mark.parametrize("form", ["json", "xml", "csv", "xlsx"])
@pytest.mark.parametrize(("plugin", "decompress"), [(GzipPlugin, gzip.decompress), (LZMAPlugin, lzma.decompress)])
async def test_a_compressed_document_is_continued(tmp_path, form, plugin, decompress):
    for items in ([], [{"a": "1"}], [], [{"a": "2", "b": "3"}]):
        await export(tmp_path / "teas", items, format=form, postprocessing=[plugin])
    assert [path.name for path in tmp_path.iterdir()] == ["teas"]
    assert filled(form, decompress((tmp_path / "teas").read_bytes())) == [{"a": "1"}, {"a": "2", "b": "3"}]


@pytest.mark.parametrize(
    ("form", "old", "cause"),
    [
        ("json", gzip.compress(b'[{"a": 1}', mtime=0), "not a complete JSON array"),
        ("jsonl", gzip.compress(b'{"a": 1}\n', mtime=0)[:-6], "cannot be decompressed"),
        ("jsonl", b'{"a": 1}\n', "cannot be decompressed"),
    ],
)
async def test_a_compressed_file_that_would_be_spoilt_stops_the_start(tmp_path, form, old, cause):
    path = tmp_path / "teas.gz"
    path.write_bytes(old)
    with pytest.raises(ValueError, match=cause):
        await export(path, [{"a": 2}], format=form, postprocessing=[GzipPlugin])
    assert path.read_bytes() == old


async def test_each_plugin_ends_once_and_in_order_though_one_closes_its_file(tmp_path):
    class Shout:
        def __init__(self, file, feed_options):
            self.file, self.end = file, feed_options["ending"]

        def write(self, data):
            return self.file.write(data.upper())

        def close(self):
            self.file.write(self.end)
            self.file.close()

    options = {"postprocessing": [Shout, Shout, GzipPlugin], "ending": b"end", "gzip_mtime": 7, "gzip_filename": "x"}
    await export(tmp_path / "teas.jsonl", [{"a": "b"}], **options)
    data = (tmp_path / "teas.jsonl").read_bytes()
    assert (gzip.decompress(data), data[4], data[10:12]) == (b'{"A": "B"}\nENDend', 7, b"x\0")


async def test_a_bad_plugin_or_option_stops_the_start(tmp_path):
    with pytest.raises(ContractError, match="write"):
        await export(tmp_path / "teas.json", [], postprocessing=[json.JSONEncoder])
    with pytest.raises(ValueError, match="compresslevel"):
        await export(tmp_path / "teas.json", [], postprocessing=[Bz2Plugin], bz2_compresslevel=12)
    assert list(tmp_path.iterdir()) == []
