"""`response.markdown()` and `response.structured_data()`."""

import pytest

from crawlframe.http import HtmlResponse


def page(markup):
    return HtmlResponse("http://ann:secret@shop.test/teas/", body=markup, encoding="utf-8")


@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        ("", ""),
        ('<title>T</title><h2>Tea&nbsp;time<a href="#t">¶</a></h2><script>x()</script>', "## Tea time"),
        ('<a href="a b">Jam</a>', "[Jam](http://shop.test/teas/a%20b)"),
        ('<base href="/img/"><img src="t.png" alt="Tin">', "![Tin](http://shop.test/img/t.png)"),
        ('<a href="javascript:x()">Go</a> <img src="data:,x" alt="Tin"> <a href="http://[">On</a>', "Go Tin On"),
        ("<p>&lt;script&gt; [a](b)", r"\<script> \[a\](b)"),
        ("<table><tr><td><h1>Tea</h1><td><pre>a  = 1\nb</pre></table>", "# Tea\n\n```\na  = 1\nb\n```"),
        (
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td>f</table>",
            "| a |  | b |\n| --- | --- | --- |\n| c | d | e |\n|  | f |  |",
        ),
        ("<table><tr><td colspan=999999>a<tr><td>b</table>", "a\n\nb"),
    ],
)
def test_a_page_as_markdown(markup, markdown):
    assert page(markup).markdown() == markdown


def test_nested_matches_give_each_part_once_and_leave_the_selectors_their_page():
    response = page('<nav>Menu</nav><div>a<div><a href="b">b</a></div></div><div>c</div>')
    assert response.css("nav")
    assert response.markdown("div") == "a\n\n[b](http://shop.test/teas/b)\n\nc"
    assert response.markdown("table") == ""
    assert response.css("div a::attr(href)").getall() == ["b"]


@pytest.mark.parametrize("css", ["p[", "p::text"])
def test_what_is_no_selector_of_elements_is_refused(css):
    with pytest.raises(ValueError, match="takes a CSS selector of elements"):
        page("<p>tea").markdown(css)


def test_structured_data_is_plain_and_outlives_a_broken_block():
    blocks = ("{oops", '{"a": 1}', '[{"b": 2}, {"c": 3}]')
    markup = "".join(f'<script type="application/ld+json">{each}</script>' for each in blocks)
    markup += """<meta property="og:image" content="t.png"><div itemscope itemtype="Product"><i itemprop="tag">x</i>
        <i itemprop="tag">y</i><p itemprop="offers" itemscope><b itemprop="price">4.50</b></p></div>"""
    assert page(markup).structured_data() == {
        "json-ld": [{"a": 1}, {"b": 2}, {"c": 3}],
        "microdata": [{"@type": "Product", "tag": ["x", "y"], "offers": {"price": "4.50"}}],
        "opengraph": {"image": "http://shop.test/teas/t.png"},
    }
