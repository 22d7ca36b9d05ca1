import csv
import dataclasses
import datetime
import io
import json
from decimal import Decimal
from xml.etree import ElementTree

import attrs
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from itemadapter import ItemAdapter

from crawlframe import Field, Item, Spider
from crawlframe.exporters import BaseItemExporter, CsvItemExporter, JsonItemExporter, XmlItemExporter
from tests.support.crawling import Yielder, crawl

FORMATS = ["json", "jsonl", "csv", "xml"]


def read(path, encoding="utf-8"):
    if path.suffix == ".xml":
        return [{field.tag: field.text or "" for field in item} for item in ElementTree.parse(path).getroot()]
    text = path.read_bytes().decode(encoding)
    if path.suffix == ".csv":
        return list(csv.DictReader(io.StringIO(text, newline="")))
    return json.loads(text) if path.suffix == ".json" else [json.loads(line) for line in text.splitlines()]


async def export(path, items, settings=None, **options):
    return await crawl(Yielder, {"FEEDS": {path: options}, **(settings or {})}, outputs=items)


class Product(Item):
    name = Field()
    price = Field(serializer="{} €".format)


@dataclasses.dataclass
class DataProduct:
    name: str
    price: str


@attrs.define
class AttrsProduct:
    name: str
    price: str


class ModelProduct(pydantic.BaseModel):
    name: str
    price: str


@pytest.mark.parametrize("suffix", FORMATS)
async def test_every_kind_of_item_returned_by_a_callback_is_written_in_every_format(tmp_path, suffix):
    values = {"price": "3 €", "name": 'thé, "<vert>" &\r\n'}
    items = [
        Product(price=3, name=values["name"]),
        values,
        *(cls(**values) for cls in (DataProduct, AttrsProduct, ModelProduct)),
    ]

    class Returner(Spider):
        def parse(self, response):
            return items[int(response.text)]

    path = tmp_path / "new" / f"items.{suffix}"
    result = await crawl(Returner, {"FEEDS": {path: {}}}, start_urls=[f"data:,{n}" for n in range(5)])
    assert read(path) == [values] * 5
    assert list(read(path)[0]) == ["name", "price"]
    assert (result.stats["feedexport/success_count/FileFeedStorage"], result.crawler.failed) == (1, False)


def test_an_item_takes_only_its_fields_and_works_with_itemadapter():
    class Offer(Product):
        shop = Field()

    offer = Offer(name="tea")
    ItemAdapter(offer)["shop"] = ["a"]
    assert (list(Offer.fields), ItemAdapter(offer.deepcopy()).asdict()) == (
        ["name", "price", "shop"],
        {"name": "tea", "shop": ["a"]},
    )
    with pytest.raises(KeyError, match="no field 'nam'"):
        offer["nam"] = 1
    with pytest.raises(AttributeError, match=r"item\['name'\]"):
        offer.name = "jam"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "options",
    [{}, {"indent": 2, "encoding": "utf-8"}, {"indent": None}, {"encoding": "utf-16"}, {"encoding": "utf-8-sig"}],
)
async def test_appending_keeps_the_file_valid(tmp_path, suffix, options):
    path = tmp_path / f"items.{suffix}"
    for run in ([], [{"a": "é", "b": "1"}], [], [{"b": "2", "a": "]"}, {"a": "x", "b": "3"}]):
        await export(path, run, **options)
    assert read(path, options.get("encoding", "utf-8")) == [
        {"a": "é", "b": "1"},
        {"a": "]", "b": "2"},
        {"a": "x", "b": "3"},
    ]
    await export(path, [{"a": "only"}], overwrite=True, **options)
    assert read(path, options.get("encoding", "utf-8")) == [{"a": "only"}]


@pytest.mark.parametrize(
    ("suffix", "old", "kept"),
    [
        ("json", b'\xef\xbb\xbf[ {"a": "1"} ]\r\n\r\n', 1),
        ("json", b"[]", 0),
        ("json", b"\n", 0),
        ("jsonl", b'{"a": "1"}', 1),
        ("csv", b"\xef\xbb\xbfa\n1", 1),
        ("csv", b"\r\n", 0),
        ("xml", b"<items/>\n", 0),
        ("xml", b"\n", 0),
        ("xml", b"<items><item><a>1</a></item></items >\r\n", 1),
    ],
)
async def test_a_file_that_another_program_saved_is_continued(tmp_path, suffix, old, kept):
    path = tmp_path / f"items.{suffix}"
    path.write_bytes(old)
    await export(path, [{"a": "2"}])
    assert read(path, "utf-8-sig") == [{"a": "1"}] * kept + [{"a": "2"}]


@pytest.mark.parametrize(
    ("suffix", "old", "cause"),
    [
        ("json", b'{"a": [1]}', "not a complete JSON array"),
        ("json", b'[\n{"a": 1},\n{"a"', "not a complete JSON array"),
        ("json", b'[\n{"a": 1},\n{"a": [1, 2]', "not a complete JSON array"),
        ("json", b'[{"a": 1}][{"a": 2}]', "not a complete JSON array"),
        ("json", '[{"a": 1}]'.encode("utf-16-le"), "not in the encoding utf-8"),
        ("jsonl", '{"a": 1}\n'.encode("utf-16"), "not in the encoding utf-8"),
        ("jsonl", b'[{"a": 1}]', "not JSON Lines"),
        ("xml", b"<items><item>", "does not end with </items>"),
        ("xml", b'<?xml version="1.0" encoding="latin-1"?><items></items>', "not in the encoding utf-8"),
        ("csv", b'a,b\r\n1,"cut o', "ends inside a quoted cell"),
        pytest.param("csv", b"a\r\n" + b"1\r\n" * 50_000 + b"\xe9\r\n", "not in the encoding utf-8", id="late-byte"),
        ("csv", "a,b\r\né,1\r\n".encode("cp1252"), "not in the encoding utf-8"),
    ],
)
async def test_a_file_that_cannot_be_continued_stops_the_start_and_is_left_alone(tmp_path, suffix, old, cause):
    path = tmp_path / f"items.{suffix}"
    path.write_bytes(old)
    with pytest.raises(ValueError, match=cause):
        await export(path, [{"a": "2"}])
    assert path.read_bytes() == old


async def test_json_holds_dates_decimals_sets_and_nested_items(tmp_path):
    item = {
        "at": datetime.date(2030, 1, 2),
        "sum": Decimal("1.10"),
        "tags": {"a"},
        "part": Product(name="é"),
        "odd": "\ud800",
    }
    await export(tmp_path / "items.json", [item], encoding="utf-8")
    assert read(tmp_path / "items.json") == [
        {"at": "2030-01-02", "sum": "1.10", "tags": ["a"], "part": {"name": "é"}, "odd": "\ud800"}
    ]


async def test_an_item_that_cannot_be_written_fails_the_crawl_but_not_the_file(tmp_path, caplog):
    result = await export(tmp_path / "items.json", [{"a": object()}, {"a": 1}, "text", {"a": 2}])
    assert (read(tmp_path / "items.json"), result.crawler.failed) == ([{"a": 1}, {"a": 2}], True)
    assert (result.stats["feedexport/item_error_count"], caplog.text.count("Cannot write an item")) == (2, 2)


async def test_fields_can_be_chosen_and_renamed_also_when_appending(tmp_path):
    for _ in range(2):
        await export(tmp_path / "items.csv", [{"a": ["x", "y"], "b": 1, "c": 2}], fields={"b": "B", "a": "A", "z": "Z"})
    assert (tmp_path / "items.csv").read_bytes() == b'B,A,Z\r\n1,"x,y",\r\n1,"x,y",\r\n'


async def test_scraped_text_cannot_become_a_formula(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "+cmd|x", "-2+3", "-3.5", "+12", "a=b", -4]
    await export(tmp_path / "items.csv", [{"t": text} for text in texts])
    assert [row["t"] for row in read(tmp_path / "items.csv")] == [
        *(f"'{text}" for text in texts[:4]),
        "-3.5",
        "+12",
        "a=b",
        "-4",
    ]
    await export(tmp_path / "raw.csv", [{"t": "=1"}], {"FEED_EXPORT_ESCAPE_FORMULAS": False})
    assert read(tmp_path / "raw.csv") == [{"t": "=1"}]


async def test_batches_parameters_and_filters(tmp_path):
    items = [*(Product(name=str(n)) for n in range(4)), {"name": "other"}]
    await export(
        str(tmp_path / "100%-%(name)s-%(batch_id)02d.jsonl"), items, batch_item_count=2, item_classes=[Product]
    )
    assert {path.name: [item["name"] for item in read(path)] for path in tmp_path.iterdir()} == {
        "100%-test-01.jsonl": ["0", "1"],
        "100%-test-02.jsonl": ["2", "3"],
    }


async def test_without_store_empty_no_item_means_no_file(tmp_path):
    result = await export(tmp_path / "items.json", [], overwrite=True, store_empty=False)
    assert (list(tmp_path.iterdir()), result.crawler.ending.exit_status) == ([], 0)


async def test_own_exporters_and_storages_plug_in():
    stored = []

    class Names(BaseItemExporter):
        def __init__(self, file, **options):
            super().__init__(**options)
            self.file = file

        def export_item(self, item):
            self.file.write(" ".join(name for name, _ in self.get_serialized_fields(item)).encode())

    class Memory:
        def __init__(self, uri, *, feed_options):
            self.uri = uri

        def open(self, spider):
            return io.BytesIO()

        async def store(self, file):
            stored.append((self.uri, file.getvalue()))

    await export(
        "memory://x.names",
        [{"a": 1, "b": 2}],
        {"FEED_EXPORTERS": {"names": Names}, "FEED_STORAGES": {"memory": Memory}},
    )
    assert stored == [("memory://x.names", b"a b")]


ITEMS = st.lists(
    st.dictionaries(st.text(max_size=5), st.text(st.characters(), max_size=10), min_size=1, max_size=3), max_size=3
)


def exported(cls, items, **options):
    file = io.BytesIO()
    exporter = cls(file, **options)
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return file.getvalue()


@given(ITEMS, st.sampled_from([None, "utf-8", "latin-1"]))
def test_any_text_gives_json_that_reads_back_and_xml_that_parses(items, encoding):
    assert json.loads(exported(JsonItemExporter, items, encoding=encoding).decode(encoding or "ascii")) == json.loads(
        json.dumps(items)
    )
    root = ElementTree.fromstring(exported(XmlItemExporter, items, encoding=encoding))
    assert [len(element) for element in root] == [len(item) for item in items]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_text_is_one_csv_cell(text):
    rows = list(csv.reader(io.StringIO(exported(CsvItemExporter, [{"t": text}]).decode(), newline="")))
    assert rows in ([["t"], [text]], [["t"], ["'" + text]])
    assert not rows[1][0].lstrip().startswith(("=", "@"))
