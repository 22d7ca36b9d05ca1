from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.http import Response, XmlResponse
from crawlframe.utils.iterators import xmliter_lxml

FEED = '<?xml version="1.0" encoding="{}"?>\r\n<all><a>crème</a></all>'


def texts(source, name="a", *args):
    return [node.xpath("string()").get() for node in xmliter_lxml(source, name, *args)]


@pytest.mark.parametrize(
    "body",
    [
        FEED.format("utf-8").encode("utf-8-sig"),
        FEED.format("utf-16").encode("utf-16"),
        FEED.format("iso-8859-1").encode("latin-1"),
        b"\n\n  " + FEED.format("utf-8").encode(),
        b"<br /><b>Warning</b>: slow\n" + FEED.format("utf-8").encode(),
        b"<!-- it's > --><?style a?><!DOCTYPE all SYSTEM 'a.dtd'><all><a>cr&egrave;\x0bme&#0;</a></all>",
    ],
)
def test_a_feed_is_read_however_it_was_saved(body):
    assert texts(body) == texts(XmlResponse("http://a.test/", body=body)) == ["crème"]
    assert texts(Response("http://a.test/", body=body)) == ["crème"]


def test_stray_ampersands_are_kept_and_cdata_is_left_alone():
    assert texts("<all><a>b?x=1&y=2 & &odd; &amp;lt;</a><a><![CDATA[&amp; & <b>]]></a></all>") == [
        "b?x=1&y=2 & &odd; &lt;",
        "&amp; & <b>",
    ]


def test_a_node_is_whole_and_alone():
    nodes = list(xmliter_lxml("<all><a id='1'><b><a>in</a></b></a>tail<a id='2'><b/></a></all>", "a"))
    assert [node.get() for node in nodes] == ["<a>in</a>", '<a id="1"><b><a>in</a></b></a>', '<a id="2"><b/></a>']
    assert len(nodes[2].xpath("//b")) == 1


def test_a_namespace_is_named_by_its_uri_or_by_the_prefix_in_the_document():
    feed = "<all xmlns:g='urn:g' xmlns:h='urn:h'><g:a>1</g:a><h:a><h:b>2</h:b></h:a><a>3</a></all>"
    assert (texts(feed, "g:a"), texts(feed, "a", "urn:h"), texts(feed)) == (["1"], ["2"], ["3"])
    assert next(xmliter_lxml(feed, "a", "urn:h", "p")).xpath("p:b/text()").get() == "2"


@pytest.mark.parametrize(
    ("feed", "warning"),
    [("<all xmlns='urn:g'><a/></all>", "[('x', 'urn:g')] and itertag = 'x:a'"), ("<html/>", "whose root is <html>")],
)
def test_a_feed_with_no_such_node_says_why(feed, warning, caplog):
    assert texts(feed) == []
    assert warning in caplog.text


def test_entities_of_the_document_are_put_in():
    feed = """<!DOCTYPE all [<!-- <!ENTITY b "no"> --><!ENTITY a '"&b;"'> <!ENTITY b "tea &amp; jam">]>
        <all><a title="&a;">&a;</a></all>"""
    (node,) = xmliter_lxml(feed, "a")
    assert node.attrib["title"] == node.xpath("string()").get() == '"tea & jam"'


def test_external_entities_are_never_fetched(site, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    feed = f"""<!DOCTYPE all SYSTEM "{site / "dtd"}" [<!ENTITY f SYSTEM "{secret.as_uri()}">
        <!ENTITY w SYSTEM "{site / "w"}"> <!ENTITY % p SYSTEM "{site / "p"}"> %p;]><all><a>[&f;&w;]</a></all>"""
    assert texts(feed) == ["[]"]
    assert site.hits == []


def chain(first, levels, width):
    steps = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * width}">' for n in range(levels))
    return f'<!DOCTYPE a [<!ENTITY e0 "{first}">{steps}]><a>&e{levels};</a>'


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (chain("ha", 12, 10), "expand to more than 1000000 characters"),
        (chain("x" * 10_000, 1, 10_000), "expand to more than 1000000 characters"),
        (chain("&e1;", 1, 1), "contains itself"),
        (chain("x", 2000, 1), "20 entities deep"),
    ],
    ids=["nested", "wide", "loop", "deep"],
)
def test_entities_are_not_expanded_without_bound(feed, message):
    with pytest.raises(ValueError, match=message):
        texts(feed)


@pytest.mark.parametrize("end", ["<a>2</b></all>", "<a>2"])
def test_broken_markup_gives_the_nodes_before_it_and_then_its_line(end):
    nodes = xmliter_lxml(XmlResponse("http://a.test/f", body=f"<?xml ?>\n<all><a>1</a>\n{end}".encode()), "a")
    assert next(nodes).get() == "<a>1</a>"
    with pytest.raises(ValueError, match=r"Cannot read http://a.test/f as XML: .*line 3"):
        next(nodes)


def test_a_long_feed_loses_no_node():
    feed = "<all>" + "".join(f"\n <a>é{n}</a> <b/>" for n in range(20_000)) + "</all>"
    assert texts(feed) == [f"é{n}" for n in range(20_000)]


@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"])) | st.text("&#;<>amp]")))
def test_any_escaped_text_comes_back(values):
    assert texts("<all>" + "".join(f"<a>{escape(value)}</a>" for value in values) + "</all>") == values


PIECES = ["<a>", "</a>", "<", ">", "&", "&e;", "&#x110000;", "<![CDATA[", "]]>", "<!--", "-->", "<?xml ", "\ud800", "x"]
PIECES += ["<!DOCTYPE a [", '<!ENTITY e "', '">', "]>", "<g:a>", "</g:a>"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_junk_gives_nodes_or_one_kind_of_error(junk):
    try:
        nodes = [node.get() for node in xmliter_lxml(junk, "a")]
    except ValueError as error:
        nodes = [str(error)]
    assert all(node.startswith(("<a", "Cannot read the feed as XML")) for node in nodes)
