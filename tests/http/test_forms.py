import re
from email import message_from_bytes
from io import BytesIO
from urllib.parse import parse_qsl
from xmlrpc.client import loads

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import FormRequest, Spider
from crawlframe.http import FormFile, HtmlResponse, Response, TextResponse, XmlRpcRequest
from tests.support.crawling import crawl, fetch
from tests.support.site import Page


def submit(markup, page_encoding="utf-8", **options):
    page = HtmlResponse("http://shop.test/dir/page?old=1", body=markup, encoding=page_encoding)
    return FormRequest.from_response(page, **options)


def parts(content_type, body):
    message = message_from_bytes(b"Content-Type: " + content_type + b"\r\n\r\n" + body)
    return [
        (part.get_param("name", header="Content-Disposition"), part.get_filename(), part.get_payload(decode=True))
        for part in message.get_payload()
    ]


@pytest.mark.usefixtures("either_tree")
@pytest.mark.parametrize(
    ("controls", "body"),
    [
        ("<input name=a value=1 disabled><input name=b><input value=3>", "b="),
        ("<fieldset disabled><legend><input name=a></legend><input name=b></fieldset>", "a="),
        ("<input type=button name=a><input type=reset name=b><button type=button name=c></button><input name=d>", "d="),
        (
            "<input type=checkbox name=a checked><input type=CHECKBOX name=b><input name=a value=2>",
            "a=on&a=2",
        ),
        ("<input type=radio name=a value=1 checked><input type=radio name=a value=2 checked>", "a=2"),
        ("<select name=a><option disabled>0<option> big \n tea </select>", "a=big+tea"),
        ("<select name=a><option selected>1<option selected value=''>2</select>", "a="),
        ("<select name=a size=3><option>1</select><select name=b multiple><option>1</select><input name=c>", "c="),
        ("<select name=b multiple><option selected>1<option>2<option selected>3</select>", "b=1&b=3"),
        ("<select name=a><optgroup disabled><option selected>1</optgroup><option>2</select><input name=b>", "b="),
        ("<textarea name=a>\none\ntwo &lt;</textarea><input name=b value='x\ny'>", "a=one%0D%0Atwo+%3C&b=xy"),
        ("<template><input name=a></template><input type=hidden name=_charset_>", "_charset_=UTF-8"),
        ("<input type=submit name=a disabled><button name=b value=2></button><input name=c>", "b=2&c="),
        ("<input type=image name=go>", "go.x=0&go.y=0"),
        ("<input type=file name=a value=secret>", "a="),
        ("<input name=a form=other></form><input name=b form=f><input name=c>", "b="),
        ("</form></body></html><input name=a form=f>", "a="),
    ],
)
def test_a_form_sends_what_a_browser_would(controls, body):
    assert submit(f"<form id=f method=post>{controls}</form>").body.decode() == body


@pytest.mark.usefixtures("either_tree")
def test_a_form_goes_on_to_its_end_tag_past_the_end_of_its_container():
    markup = """<script>"<form>"</script><div><form method=post><input name=a></div><!-- </form> -->
        <TEXTAREA name=b></TEXTAREA><input name=c></form><input name=d>"""
    assert submit(markup).body == b"a=&b=&c="


def test_typed_values_replace_drop_and_add_fields_in_the_order_of_the_page():
    form = "<form method=post><input name=a><input name=b><input name=a><input type=submit name=do value=save></form>"
    typed = [("new", "1"), ("do", "view"), (b"a", ["x", "y"]), ("b", None)]
    assert submit(form, formdata=typed).body == b"a=x&a=y&do=view&new=1"


@pytest.mark.parametrize(
    ("markup", "options", "method", "url"),
    [
        ("<form><input name=p value=2>", {}, "GET", "http://shop.test/dir/page?p=2"),
        ("<form method=dialog action='go?x=1'>", {}, "GET", "http://shop.test/dir/go"),
        ("<base href=/b/><form method=post>", {}, "POST", "http://shop.test/dir/page?old=1"),
        ("<base href='/b/'><form method=post action=' go '>", {}, "POST", "http://shop.test/b/go"),
        ("<form><button formaction=/own formmethod=post>", {}, "POST", "http://shop.test/own"),
        ("<form action=/a><button formaction=/own>", {"dont_click": True}, "GET", "http://shop.test/a"),
        ("<form action='javascript:go()'>", {"url": "/real", "method": "POST"}, "POST", "http://shop.test/real"),
    ],
)
def test_a_form_goes_where_a_browser_would_send_it(markup, options, method, url):
    request = submit(markup, **options)
    assert (request.method, request.url) == (method, url)


TWO_FORMS = """<form action=/search><input name=q></form>
<form action=/login name=login id=in><input name=user><input type=submit name=a><input type=submit name=b disabled>"""


@pytest.mark.parametrize(
    "choice",
    [
        {"formname": "login"},
        {"formid": "in"},
        {"formnumber": 1},
        {"formcss": "[name=user]"},
        {"formxpath": "//form[2]"},
    ],
)
def test_a_form_is_picked_in_each_way(choice):
    assert submit(TWO_FORMS, **choice).url == "http://shop.test/login?user=&a="


@pytest.mark.parametrize("clickdata", [{"name": "b"}, {"nr": 1}])
def test_clickdata_picks_a_button_even_if_it_is_disabled(clickdata):
    assert submit(TWO_FORMS, formid="in", clickdata=clickdata).url == "http://shop.test/login?user=&b="


def test_a_misspelt_form_name_is_warned_about():
    with pytest.warns(UserWarning, match="No form has the name 'logn', so form number 0 is used. Did you mean login"):
        assert submit(TWO_FORMS, formname="logn").url == "http://shop.test/search?q="


@pytest.mark.parametrize(
    ("markup", "options", "error", "message"),
    [
        ("<p>", {}, ValueError, "has no <form>"),
        (TWO_FORMS, {"formnumber": 2}, IndexError, "has 2, counted from 0"),
        (TWO_FORMS, {"formcss": "p"}, ValueError, "p matches no <form>"),
        (TWO_FORMS, {"formid": "in", "clickdata": {"type": "submit"}}, ValueError, "one button, not 2"),
        (TWO_FORMS, {"formdata": "q=tea"}, ValueError, "mapping or (name, value) pairs, not str"),
        (TWO_FORMS, {"formdata": {"q": 1}}, TypeError, "'q' must be str or bytes, not int"),
        (TWO_FORMS, {"formdata": {"q": FormFile("a.txt", "x")}}, ValueError, "'q' is a file, which needs"),
        (TWO_FORMS, {"formdata": {"q": BytesIO(b"x")}}, TypeError, "Upload it as FormFile"),
        (TWO_FORMS, {"enctype": "multipart"}, ValueError, "enctype is one of"),
        ("<form action='file:///notes.txt'>", {}, ValueError, "is not a web address"),
    ],
)
def test_a_form_that_cannot_be_sent_says_why(markup, options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        submit(markup, **options)


def test_a_form_is_found_in_any_text_but_not_in_bytes():
    assert FormRequest.from_response(TextResponse("http://shop.test/", body=b"<form action=a>")).url.endswith("/a")
    with pytest.raises(ValueError, match="is not text"):
        FormRequest.from_response(Response("http://shop.test/"))


@pytest.mark.parametrize(
    ("attribute", "page_encoding", "body"),
    [
        ("", "cp1252", b"a=%E9%26%23937%3B"),
        ("", "utf-16", b"a=%C3%A9%CE%A9"),
        ("accept-charset='odd utf-8'", "cp1252", b"a=%C3%A9%CE%A9"),
        ("enctype=text/plain", "utf-8", "a=éΩ\r\n".encode()),
    ],
)
def test_values_are_encoded_as_the_form_asks(attribute, page_encoding, body):
    assert submit(f"<form method=post {attribute}>", page_encoding, formdata={"a": "éΩ"}).body == body


async def test_a_spider_logs_in_and_uploads_a_file(site):
    form = """<form method=post action=/upload enctype=multipart/form-data>
        <input type=hidden name=token value=7><input type=file name=photo><input type=file name=spare></form>"""
    site["/"] = Page(form, headers={"Set-Cookie": "sid=1"})
    site["/upload"] = "thanks"

    class Uploader(Spider):
        start_urls = [site / ""]

        def parse(self, response):
            photo = FormFile("tea.png", b"\x89PNG\r\n--")
            yield FormRequest.from_response(response, formdata={"photo": photo}, callback=lambda r: {"said": r.text})

    assert (await crawl(Uploader)).items == [{"said": "thanks"}]
    hit = site.hit("/upload")
    assert hit.headers["Cookie"] == "sid=1"
    assert b"Content-Type: image/png" in hit.body
    assert parts(hit.headers["Content-Type"].encode(), hit.body) == [
        ("token", None, b"7"),
        ("photo", "tea.png", b"\x89PNG\r\n--"),
        ("spare", "", b""),
    ]


def test_a_urlencoded_header_overrides_a_multipart_form():
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert submit("<form method=post enctype=multipart/form-data><input name=a>", headers=headers).body == b"a="


def test_names_cannot_add_headers_to_a_part():
    request = FormRequest("http://shop.test/", formdata={'a"\r\nX: 1': FormFile('b"\n', "")})
    assert parts(request.headers["Content-Type"], request.body) == [("a%22%0D%0AX: 1", "b%22%0A", b"")]
    with pytest.raises(ValueError, match="one line of ASCII"):
        FormFile("a", "", "text/plain\r\nX: 1")


@given(st.lists(st.binary() | st.sampled_from([b"\r\n--", b"----FormBoundary"]), min_size=1, max_size=4))
def test_any_bytes_survive_multipart_and_equal_forms_have_equal_bodies(values):
    first, second = (FormRequest("http://a.test/", formdata={"a": values}, enctype="multipart/form-data") for _ in "12")
    assert [value for _, _, value in parts(first.headers["Content-Type"], first.body)] == values
    assert first.body == second.body == first.copy().body


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])))
def test_any_hidden_value_goes_back_as_it_came(value):
    escaped = value.replace("&", "&amp;").replace('"', "&quot;")
    request = submit(f'<form method=post><input type=hidden name=a value="{escaped}">')
    assert parse_qsl(request.body.decode(), keep_blank_values=True) == [("a", value)]


async def test_an_xml_rpc_call_reaches_the_server(site):
    site["/rpc"] = "ok"
    await fetch(XmlRpcRequest(site / "rpc", params=("thé", 2), methodname="order"))
    hit = site.hit("/rpc")
    assert (hit.method, hit.headers["Content-Type"], loads(hit.body)) == ("POST", "text/xml", (("thé", 2), "order"))
