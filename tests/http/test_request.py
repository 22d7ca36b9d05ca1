import copy
import pickle

import pytest

from crawlframe import FormRequest, Request, Spider
from crawlframe.http import Headers, JsonRequest
from crawlframe.utils.request import request_from_dict

URL = "http://shop.test/"


def test_the_url_is_escaped_in_the_requests_encoding():
    assert Request(URL + "é x?q=é", encoding="latin-1").url == URL + "%C3%A9%20x?q=%E9"
    assert Request("http://shop.test?q").url == URL + "?q"
    assert Request(URL + "a b", meta={"verbatim_url": True}).url == URL + "a b"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"url": "shop.test/tea"}, ValueError, "Missing scheme in request url: 'shop.test/tea'"),
        ({"url": "shop.test/?next=http://shop.test/"}, ValueError, "Missing scheme"),
        ({"url": None}, TypeError, "URL must be a str"),
        ({"url": URL, "callback": "parse"}, TypeError, "callback=self.parse"),
        ({"url": URL, "errback": "failed"}, TypeError, "errback must be callable"),
        ({"url": URL, "priority": "1"}, TypeError, "priority must be an int"),
        ({"url": URL, "body": {"a": 1}}, TypeError, "body must be bytes or str"),
        ({"url": URL, "headers": {"A": 1.5}}, TypeError, "header value must be"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        Request(**arguments)


def test_a_copy_shares_nothing_that_can_change():
    first = Request(URL, method="post", body="é", headers={"A": "1"}, meta={"m": 1}, cb_kwargs={"k": 1}, flags=["f"])
    second = first.replace(priority=3)
    second.headers.appendlist("A", "2")
    second.meta["m"] = second.cb_kwargs["k"] = 2
    second.flags.append("g")
    assert (first.headers.getlist("A"), first.meta, first.cb_kwargs, first.flags) == ([b"1"], {"m": 1}, {"k": 1}, ["f"])
    assert (second.method, second.body, second.priority) == ("POST", "é".encode(), 3)


def test_a_request_survives_being_turned_into_a_dict():
    spider = Spider("tea")
    request = JsonRequest(URL, data={"a": 1}, callback=spider.parse, meta={"m": 1}, cookies={"c": "1"})
    back = request_from_dict(pickle.loads(pickle.dumps(request.to_dict(spider=spider))), spider=spider)
    assert type(back) is JsonRequest
    assert all(getattr(back, name) == getattr(request, name) for name in request.attributes)
    with pytest.raises(ValueError, match="not a method of the spider"):
        Request(URL, callback=print).to_dict(spider=spider)


def test_form_data_is_posted_or_becomes_the_query():
    post = FormRequest(URL, formdata={"q": "thé vert", "n": ["1", "2"]})
    assert (post.method, post.body) == ("POST", b"q=th%C3%A9+vert&n=1&n=2")
    assert post.headers["Content-Type"] == b"application/x-www-form-urlencoded"
    assert FormRequest(URL + "?old=1", method="GET", formdata=[("q", "a&b")]).url == URL + "?q=a%26b"
    with pytest.raises(TypeError, match="field 'page'"):
        FormRequest(URL, formdata={"page": 2})


def test_json_data_is_posted_with_sorted_keys():
    request = JsonRequest(URL, data={"b": 1, "a": None})
    assert (request.method, request.body) == ("POST", b'{"a": null, "b": 1}')
    assert request.headers["Content-Type"] == b"application/json"
    assert request.replace(data=[1]).body == b"[1]"
    with pytest.warns(UserWarning, match="both body and data"):
        assert JsonRequest(URL, body="x", data=1).body == b"x"


def test_headers_ignore_case_and_keep_every_value():
    headers = Headers([("x-a", "1"), ("X-A", 2), (b"x-b", None)])
    assert (headers["X-a"], headers.getlist(b"x-a"), headers["X-B"], headers.get("none", "d")) == (
        b"2",
        [b"1", b"2"],
        None,
        b"d",
    )
    assert headers.to_string() == b"X-A: 1\r\nX-A: 2"
    assert headers.to_unicode_dict()["x-A"] == "1,2"
    assert pickle.loads(pickle.dumps(headers)) == copy.deepcopy(headers) == headers


class PageRequest(Request):
    """A subclass whose constructor knows nothing of sessions."""

    def __init__(self, url, **kwargs):
        super().__init__(url, **{name: kwargs[name] for name in Request.attributes if name in kwargs})
        assert "sid" not in kwargs


@pytest.mark.parametrize("cls", [Request, PageRequest])
def test_the_session_outlasts_copies_and_dicts(cls):
    request = cls("http://a.example/").replace(sid="shop")
    assert request.copy().sid == request.replace(url="http://b.example/").sid == "shop"
    assert request_from_dict(request.to_dict()).sid == "shop"
    assert request.replace(sid=None).sid is None
    assert request.meta == {}
    assert "sid" not in cls("http://a.example/").to_dict()
