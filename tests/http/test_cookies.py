import pickle
from datetime import datetime, timezone
from http.cookiejar import CookieJar as StandardJar
from http.cookiejar import DefaultCookiePolicy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.downloadermiddlewares.cookies import CookiesMiddleware
from crawlframe.http import Request, Response
from crawlframe.http.cookies import MAX_COOKIES_PER_DOMAIN, CookieJar, WrappedRequest, WrappedResponse

SETTER = "https://www.shop.co.uk/dir/page"


@pytest.mark.parametrize(
    ("attributes", "url", "sent"),
    [
        ("", "http://www.shop.co.uk:81/dir/other?x", True),
        ("", "https://www.shop.co.uk/directory", False),
        ("", "https://sub.www.shop.co.uk/dir/", False),
        ("Path=/", "https://www.shop.co.uk/", True),
        ("Domain=.Shop.co.uk", "https://img.shop.co.uk/dir", True),
        ("Domain=shop.co.uk", "https://myshop.co.uk/dir", False),
        ("Domain=co.uk", "https://www.shop.co.uk/dir", False),
        ("Domain=other.co.uk", "https://other.co.uk/dir", False),
        ("Secure", "http://www.shop.co.uk/dir", False),
        ("Secure", SETTER, True),
        ("Max-Age=0", SETTER, False),
        ("Expires=Thu, 01 Jan 1970 00:00:00 GMT", SETTER, False),
        ("Expires=Thu, 01 Jan 1970 00:00:00 GMT; Max-Age=60", SETTER, True),
        ("Expires=Thu, 01-Jan-70 00:00:01 GMT", SETTER, False),
        ("Expires=Mon, 01 Jan 1900 00:00:00 GMT", SETTER, False),
        ("Expires=Mon, 01 Jan 0001 00:00:00 GMT", SETTER, False),
        ("Expires=Thu Jan  1 00:00:01 1998", SETTER, False),
        ("Expires=Wed, 01 Jan 2020 00:00:00 GMT+0100 (CET)", SETTER, False),
        ("Expires=Thu, 01-Jan-69 00:00:01 GMT", SETTER, True),
        ("Expires=31 Feb 2001 00:00:00", SETTER, True),
        ("Max-Age=-" + "9" * 30, SETTER, False),
        ("Max-Age=" + "9" * 5000, SETTER, True),
        ("Max-Age=0; Max-Age=x", SETTER, False),
        ("Expires=soon; Max-Age=x; Odd", SETTER, True),
    ],
)
def test_a_cookie_goes_where_its_attributes_say(attributes, url, sent):
    jar = CookieJar()
    jar.receive(b"town=K\xf6ln; " + attributes.encode(), SETTER)
    assert jar.header_for(url) == (b"town=K\xf6ln" if sent else None)


@pytest.mark.parametrize(
    ("header", "sent"),
    [
        (b"token", b"token"),
        (b"=token", b"token"),
        (b"=a=b", None),
        (b"a=", b"a="),
        (b" a = b c ", b"a=b c"),
        (b'a="b;c"', b'a="b'),
        (b"a==b,c=d", b"a==b,c=d"),
        (b"a=b\x01c", None),
        (b"a=" + b"x" * 20_000, None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_cookie_comes_back_as_from_a_browser(header, sent):
    jar = CookieJar()
    jar.receive(header, SETTER)
    assert jar.header_for(SETTER) == sent


OCTETS = st.binary(max_size=12).map(lambda data: data.translate(None, bytes(range(32)) + b";\x7f").strip())


@given(OCTETS, OCTETS, st.lists(OCTETS, max_size=3))
def test_any_name_and_value_come_back_byte_for_byte_also_from_a_snapshot(name, value, attributes):
    pair = b"n" + name.replace(b"=", b"").strip() + b"=" + value
    before, after, request = CookiesMiddleware(), CookiesMiddleware(), Request(SETTER)
    header = b"; x".join([pair, *attributes])
    before.process_response(request, Response(SETTER, headers={"Set-Cookie": header}))
    after.restore(before.snapshot())
    after.process_request(request)
    assert request.headers["Cookie"] == pair


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2069, 12, 31)),
    st.sampled_from(["%a, %d %b %Y %X GMT", "%A, %d-%b-%y %X GMT", "%a %b %d %X %Y", '"%X %d %B %Y +0100"']),
)
def test_a_cookie_lasts_until_its_date_in_any_usual_form(date, form):
    now = [date.replace(microsecond=0, tzinfo=timezone.utc).timestamp() - 1]
    jar = CookieJar(lambda: now[0])
    jar.receive(b"a=1; Expires=" + date.strftime(form).encode(), SETTER)
    assert jar.header_for(SETTER) == b"a=1"
    now[0] += 1
    assert jar.header_for(SETTER) is None


def test_cookies_expire_are_replaced_and_go_longest_path_first():
    now = [0]
    jar = CookieJar(lambda: now[0])
    for header in (b"a=1; Path=/", b"b=1; Path=/; Max-Age=10", b"c=1", b"a=2; Path=/"):
        jar.receive(header, SETTER)
    assert jar.header_for(SETTER) == b"c=1; a=2; b=1"
    now[0] = 11
    assert jar.header_for(SETTER) == b"c=1; a=2"


def test_a_site_cannot_fill_the_memory_with_cookies():
    jar = CookieJar()
    for n in range(1000):
        jar.receive(b"c%d=1" % n, SETTER)
    assert len(jar) == MAX_COOKIES_PER_DOMAIN


PIECES = [
    b"a",
    b"=",
    b";",
    b" ",
    b'"',
    b"\xff",
    b"Domain=",
    b"uk",
    b".",
    b"Path=",
    b"/",
    b"Max-Age=",
    b"-",
    b"9" * 10,
    b"Expires=",
    b"1 Jan ",
]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map(b"".join), max_size=4))
def test_no_header_breaks_the_jar_or_reaches_another_site(headers):
    jar = CookieJar()
    for header in [*headers, b"good=1"]:
        jar.receive(header, SETTER)
    assert b"good=1" in jar.header_for(SETTER).split(b"; ")
    assert jar.header_for("https://other.co.uk/dir/page") is None


def exchange(*headers, url=SETTER):
    return Response(url, headers={"Set-Cookie": list(headers)}), Request(url)


def test_a_plugin_moves_cookies_between_jars_in_their_standard_form():
    jar, other = CookieJar(), CookieJar()
    jar.extract_cookies(*exchange(b"town=K\xf6ln; Domain=shop.co.uk; Path=/", b"sid=1; Secure; Max-Age=60"))
    assert [(each.name, each.domain, each.path, each.discard) for each in sorted(jar.jar, key=lambda c: c.name)] == [
        ("sid", "www.shop.co.uk", "/dir", False),
        ("town", ".shop.co.uk", "/", True),
    ]
    other.jar._cookies = pickle.loads(pickle.dumps(jar._cookies))
    request = Request(SETTER)
    other.add_cookie_header(request)
    assert request.headers["Cookie"] == b"sid=1; town=K\xf6ln"
    assert other.header_for("https://sub.www.shop.co.uk/dir/") == b"town=K\xf6ln"
    assert pickle.loads(pickle.dumps(jar)).header_for(SETTER) == b"sid=1; town=K\xf6ln"


@pytest.mark.parametrize("url", [SETTER, "http://localhost:8000/"])
def test_made_cookies_are_kept_only_where_they_belong(url):
    jar = CookieJar()
    response, request = exchange(b"a=1", url=url)
    (cookie,) = jar.make_cookies(response, request)
    jar.set_cookie_if_ok(cookie, Request("https://elsewhere.test/"))
    assert len(jar) == 0
    jar.set_cookie_if_ok(cookie, request)
    assert jar.header_for(url) == b"a=1"
    assert jar.header_for(url.replace("://", "://sub.")) is None


def test_cookies_are_cleared_by_name_or_as_a_session_ends():
    jar = CookieJar()
    jar.extract_cookies(*exchange(b"a=1", b"b=2; Max-Age=60", b"c=3; Max-Age=60"))
    jar.clear_session_cookies()
    jar.jar.clear("www.shop.co.uk", "/dir", "b")
    assert jar.header_for(SETTER) == b"c=3"
    with pytest.raises(KeyError, match="elsewhere"):
        jar.clear("elsewhere.test")


def test_a_policy_can_refuse_to_keep_or_to_send():
    blocking = DefaultCookiePolicy(blocked_domains=[".shop.co.uk"])
    strict, late = CookieJar(blocking), CookieJar(policy=DefaultCookiePolicy())
    for jar in (strict, late):
        jar.extract_cookies(*exchange(b"a=1; Max-Age=60"))
    assert (len(strict), late.header_for(SETTER)) == (0, b"a=1")
    late.set_policy(blocking)
    assert late.header_for(SETTER) is None


def test_the_wrappers_fit_the_standard_jar():
    jar = StandardJar()
    response, request = exchange(b"a=1")
    jar.extract_cookies(WrappedResponse(response), WrappedRequest(request))
    jar.add_cookie_header(WrappedRequest(request))
    assert request.headers["Cookie"] == b"a=1"


def test_expired_cookies_make_way_before_a_login():
    now = 0
    jar = CookieJar(lambda: now)
    jar.receive(b"login=ann", SETTER)
    for now in range(2 * MAX_COOKIES_PER_DOMAIN):
        jar.receive(b"seen%d=1; Max-Age=1" % now, SETTER)
    now += 1
    assert jar.header_for(SETTER) == b"login=ann"


def test_cookies_that_are_not_sent_make_way_before_one_that_is():
    jar = CookieJar()
    jar.receive(b"login=ann; Path=/", SETTER)
    for number in range(2 * MAX_COOKIES_PER_DOMAIN):
        assert jar.header_for(SETTER) == b"login=ann"
        jar.receive(b"seen=1; Path=/page/%d" % number, SETTER)
    assert len(jar) == MAX_COOKIES_PER_DOMAIN


@pytest.mark.parametrize(("removal", "left"), [(b"; Domain=shop.test", b"id=host"), (b"", b"id=domain")])
def test_a_domain_cookie_and_a_hosts_own_of_one_name_are_two_also_after_a_resume(removal, left):
    url, before, after = "http://shop.test/", CookiesMiddleware(), CookiesMiddleware()
    before.jars[None].receive(b"id=host", url)
    before.jars[None].receive(b"id=domain; Domain=shop.test", url)
    after.restore(before.snapshot())
    assert after.jars[None].header_for(url) == b"id=host; id=domain"
    after.jars[None].receive(b"id=; Max-Age=0" + removal, url)
    assert after.jars[None].header_for(url) == left


def test_the_cookies_of_a_version_1_job_load():
    middleware = CookiesMiddleware()
    stored = [(b"a", b"1", "shop.test", "/", False, None, True), (b"b", b"2", "shop.test", "/", True, 4e9, False)]
    middleware.restore({None: stored})
    assert middleware.jars[None].header_for("https://shop.test/") == b"a=1; b=2"
    assert middleware.snapshot() == {None: stored}
