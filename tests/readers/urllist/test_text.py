import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

A, B = "https://a.test/th%C3%A9", "http://b.test/?x=1"
PLAIN = "https://a.test/thé\nhttp://b.test/?x=1\n"


def filled(text):
    return text.replace("@A", "https://a.test/thé").replace("@B", B)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        gzip.compress(PLAIN.encode("utf-16")),
        "@A\r@B",
        "\r\n @A\xa0\r\r\n\u200b@B\r\n\x1a",
        "# shops\n@A  # tea\n#http://old.test/\n@B",
        "```\n- <@A>\n2. [jam](@B)\n```",
        '"@A",\n"@B"\n',
        "'@A'\n“@B”\n",
        "@A\n@B\n@A\nHTTP://B.test?x=1",
        "URL\n@A\n\ufeffURL\n@B",
        "Product page\n@A\n@B",
        "name,link\nTea,@A\n,\nJam,@B",
        "#,Web site\n#1,@A\n#2,@B",
        "Tea,@A\nJam,@B",
        "@A,Green tea\n@B,Jam",
        "@A,,\n@B,,",
        ",@A\n,@B",
        "@A\t4,50\n@B\t1,20",
        "url;price\n@A;4,50\n@B;1,20",
        "url,note\n@A\n@B,new",
        'sep=:\nurl:price\n"@A":1\n"@B":2',
        "url|note\n@A|a,b\n@B|c",
        'name, url\n"Tea,\nhttps://tea.test/", "@A"\nJam, @B',
        "image_url,url\nhttp://i.test/1,@A\nhttp://i.test/2,@B",
        '"=HYPERLINK(""@A"";""tea"")",1\n\'@B,2',
    ],
)
@pytest.mark.parametrize("name", ["urls.csv", "urls.txt", "urls"])
def test_a_list_is_read_however_it_was_saved(read, content, name, caplog):
    assert read(filled(content) if isinstance(content, str) else content, name) == [A, B]
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("content", "name", "urls"),
    [
        ("http://a.test/1,2\nhttp://a.test/3", "urls.txt", ["http://a.test/1,2", "http://a.test/3"]),
        ("url\nhttp://a.test/1,2\nhttp://a.test/3,4", "urls.csv", ["http://a.test/1,2", "http://a.test/3,4"]),
        ('"http://a.test/1,2"\nhttp://a.test/3', "urls.csv", ["http://a.test/1,2", "http://a.test/3"]),
        ("http://a.test/?u=http://b,http://c\nhttp://a.test/\nhttp://b.test/", "urls.txt", None),
        ("http://[::1]:81/#top\nfile:///pages/a.html\nhttp://web.test/2001/http://a.test/", "urls.txt", None),
    ],
)
def test_what_only_looks_like_a_delimiter_is_part_of_the_url(read, content, name, urls):
    assert read(content, name) == (urls or content.splitlines())


def test_a_windows_code_page_is_read_and_named(read, caplog):
    assert read(PLAIN.encode("cp1252")) == [A, B]
    assert "is not UTF-8 and names no encoding. It is read as" in caplog.text


def test_the_first_letter_that_is_not_ascii_may_come_late(read):
    lines = [f"http://a.test/{number:01000}" for number in range(300)]
    assert read("\n".join([*lines, PLAIN]))[-3:] == [lines[-1], A, B]


@pytest.mark.parametrize("column", ["Picture", "picture ", "3", 3, "c"])
def test_a_column_is_chosen_by_name_number_or_letter(read, column):
    assert read(filled("name,url,Picture\nTea,http://c.test,@A\nJam,http://d.test,@B"), column=column) == [A, B]


@pytest.mark.parametrize(("column", "url"), [(0, "http://a.test/1,2"), (1, "http://a.test/1")])
def test_the_column_settles_whether_a_comma_ends_the_url(read, column, url):
    assert read("http://a.test/1,2", "urls", column=column) == [url]


def test_host_names_are_given_the_scheme_that_is_asked_for(read):
    urls = read("1,a.test\n2,www.b.test:81/x\n3,//c.test", scheme="https")
    assert urls == ["https://a.test/", "https://www.b.test:81/x", "https://c.test/"]


@pytest.mark.parametrize(
    ("content", "name", "options", "urls", "warning"),
    [
        ("My shops, May\n\nname,url\nTea,@A", "u.csv", {}, [A], "title or a header: 1\n  line 1: 'My shops May'"),
        ("oops\n@A", "u.txt", {}, [A], "line 1: 'oops'"),
        ("name,url\nTea,@A\nTotal,", "u.csv", {}, [A], "nothing in the column of URLs: 1\n  line 3: 'Total'"),
        ("http://a.test/?q=green tea", "u.txt", {}, ["http://a.test/?q=green%20tea"], "URLs with a space"),
        ("@A,Tea\n@B,Jam", "u.csv", {}, [A, B], "as a table because of its name"),
        ("@A,1\n@B,2", "u.txt", {}, [f"{A},1", f"{B},2"], "as a plain list because of its name"),
        ("@A\nn/a\n@B", "u.txt", {"skip_bad_lines": True}, [A, B], "left out: 1\n  line 2: 'n/a': it is not a URL"),
    ],
)
def test_whatever_is_left_out_or_guessed_is_warned_about(read, content, name, options, urls, warning, caplog):
    assert read(filled(content), name, **options) == urls
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("www.a.test/tea", "it has no scheme"),
        ("htp://a.test/", "there is no download handler for htp. Did you mean"),
        ("http:/a.test", "it is not a URL"),
        ("http//a.test", "it is not a URL"),
        ("/tea", "it is not a URL"),
        ("http://", ""),
        ("http:///tea", "it has no host"),
        ("http://a b.test/", ""),
        ("https://https://a.test", "its host is not valid"),
        ("http://a.test:99999/", ""),
        ("http://[bad/", ""),
        ("http://a.test/ http://b.test/", "it holds more than one URL"),
        ("http://a.test/?p=1\uff0chttp://b.test/", "it holds more than one URL"),
        ("http://a.test/\x07", "it holds a tab, a line break or another control character"),
        ("http://a.test/long…", "it has been cut short"),
        ("http://a.test/" + "x" * 2100, "it is longer than URLLENGTH_LIMIT (2083)"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("number", [1, 61])
def test_a_bad_line_is_named_wherever_it_is(read, line, cause, number):
    lines = [f"http://a.test/{each}" for each in range(60)]
    lines.insert(number - 1, line)
    with pytest.raises(ValueError, match="bad lines: 1\n") as raised:
        read("\n".join(lines), "urls.txt")
    assert f"line {number}: {line[:100]!r}: {cause}" in str(raised.value)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it holds no URL"),
        ("url\n", {}, "it holds no URL"),
        ("tea\njam", {"skip_bad_lines": True}, "line 1: 'tea': it is not a URL"),
        ("@A\n" + "x\n" * 12, {}, "line 11: 'x': it is not a URL\n  and 2 more"),
        ("url\nn/a\n@A", {}, "line 2: 'n/a'"),
        ("name,url\nTea,@A\nMap,http://a.test/1,2", {}, "line 3: .* more columns than the header"),
        ('name,url\nTea,@A\n"Jam,@B\nPie,@A', {}, "line 3: .* never closes"),
        ('name,url\n"Tea,@A\n"Jam",@B', {}, "line 2: .* takes in the next rows"),
        ("page,picture\n@A,@B", {}, r"several columns hold URLs: 1 \('page'\), 2 \('picture'\)"),
        ("name,price\nTea,1", {}, "line 1: 'name,price': it is not a URL"),
        ("@A\nhttp://a.test/1,2", {}, "the ',' in line 2 .* may end the URL or be part of it"),
        ("@A;4,50\n@B;1,20", {}, "both ',' and ';' fit as its delimiter"),
        ("name,page\nTea,@A", {"column": "pgae"}, "no column 'pgae'. Did you mean page"),
        ("name,page\nTea,@A", {"column": "3"}, "no column '3'. It has 2: name, page"),
        ("page,page\n@A,@B", {"column": "page"}, "2 of its columns are called 'page'"),
        ("@A", {"sheet": "Shops"}, "it is no workbook"),
        ("@A", {"scheme": "https://"}, "URLLIST_SCHEME is a scheme, such as https"),
        ('["@A"]', {}, "it is JSON"),
        ("['@A', '@B']", {}, "it is a Python list"),
        ("<?xml version='1.0'?><urlset/>", {}, "it is HTML or XML"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1" + bytes(20), {}, "as .xlsx with no password"),
        (b"%PDF-1.7", {}, "a PDF document"),
        (B.encode("utf-16-le"), {}, "UTF-16 with no byte order mark"),
        (b"\xef\xbb\xbfhttp://a.test/\xe9s", {}, "line 1: .* not in the file's encoding"),
        (gzip.compress(PLAIN.encode())[:-12], {}, "it is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_or_is_ambiguous_says_why(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(filled(content) if isinstance(content, str) else content, **options)


REUSING = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
URLS = st.lists(st.text("a/,;=", max_size=6).map("http://a.test/x".__add__), min_size=1, max_size=4, unique=True)


@REUSING
@given(URLS, st.text(',;\t|"\n aé', max_size=6), st.sampled_from(",;\t|"), st.booleans(), st.sampled_from([0, 1]))
@example(urls=["http://a.test/x,", "http://a.test/x"], note=";\t", delimiter=",", is_first=True, quoting=0)
def test_the_urls_of_any_table_with_a_header_come_back(read, urls, note, delimiter, is_first, quoting):
    file = io.StringIO()
    rows = [("url", "note"), *((url, note) for url in urls)]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(row[:: 1 if is_first else -1] for row in rows)
    assert read(file.getvalue().encode("utf-16")) == urls


PIECES = [
    b"http://",
    b"a.test",
    b"url",
    b"sep=",
    b"\xff\xfe",
    b"\x1f\x8b",
    b"PK\x03\x04",
    *map(str.encode, ',;\t"\r\n#:[ \0'),
]


@REUSING
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=2)).map(b"".join), st.sampled_from([None, 0, 2, "url"]))
def test_junk_gives_urls_or_an_error_that_names_the_file(read, junk, column):
    try:
        results = read(junk, column=column)
    except ValueError as error:
        results = error.__notes__
    assert results
    assert all(each.startswith(("http://", "Cannot take start URLs from")) for each in results)


@pytest.mark.parametrize("comma", ["p,q", "p,", "p?from=a,http://b.test/"])
@pytest.mark.parametrize("order", [1, -1])
def test_two_urls_with_different_delimiters_in_them_are_no_table(read, comma, order):
    urls = [f"http://a.test/{comma}", "http://a.test/x;y"][::order]
    assert read("\n".join(urls), "urls.txt") == urls
