import pytest

from tests.support.processing import counts, process, processed

SAMPLES = [
    ("gb2312", "gbk", ["朱镕基说：你好", "男", "iPhone手机", "A股"]),
    ("gb18030", "gb18030", ["𠮷野家 😀"]),
    ("big5", "cp950", ["許功蓋的新聞", "中文", "售價€5"]),
    ("shift_jis", "cp932", ["日本語のニュース"]),
    ("euc-kr", "cp949", ["한국어 뉴스"]),
    ("windows-1251", "cp1251", ["Привет, мир"]),
    ("utf-8", "utf-8", ["中文新闻", "café", "it’s", "à la"]),
]
WESTERN = ["Müller", "Größe", "ação", "élève à l’école", "«Öl» – 5 €", "¿Él?", "20°C ±1", "“café”", "a\xa0\xa0b"]


def as_a_browser_misreads(data):
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in data)


@pytest.mark.parametrize(("label", "codec", "texts"), SAMPLES)
async def test_bytes_are_decoded_and_misread_text_is_repaired(label, codec, texts):
    raw = [text.encode(codec) for text in texts]
    item = {"raw": raw, "latin": [each.decode("latin-1") for each in raw], "right": texts}
    result = await process(item | {"web": list(map(as_a_browser_misreads, raw))}, decode=label)
    assert result.items == [dict.fromkeys(["raw", "latin", "right", "web"], texts)]
    assert counts(result) == {
        "decode/decoded": len(raw),
        "decode/repaired": 2 * len(raw),
        "decode/changed": 3 * len(raw),
    }


@pytest.mark.parametrize("label", ["gbk", "big5", "cp1251", "utf-8"])
async def test_western_text_is_not_mistaken_for_misread_text(label):
    assert await processed({"text": list(WESTERN)}, decode=label) == {"text": WESTERN}


async def test_encodings_are_tried_in_order_and_what_fits_none_is_kept(caplog):
    values = ["新闻".encode("utf-8-sig"), "新闻".encode("gbk"), b"\xff\xd8\xff", "新\ufffd"]
    result = await process({"a": values, "b": b"x"}, decode={"encoding": "utf-8,gbk", "fields": "a"})
    assert result.items == [{"a": ["新闻", "新闻", b"\xff\xd8\xff", "新\ufffd"], "b": b"x"}]
    assert (counts(result)["decode/unreadable"], counts(result)["decode/damaged"]) == (1, 1)
    assert r"b'\xff\xd8\xff' is not utf-8" in caplog.text


async def test_text_misread_as_gbk_is_repaired_and_repair_can_be_off():
    item = {"a": ["新闻".encode().decode("gbk"), "caf茅", "模", "今天的新闻"]}
    item = await processed(item, decode={"encoding": "utf-8", "misread_as": "gbk"})
    assert item == {"a": ["新闻", "café", "模", "今天的新闻"]}
    assert await processed({"a": "ÖÐÎÄ"}, decode={"encoding": "gbk", "repair": False}) == {"a": "ÖÐÎÄ"}
