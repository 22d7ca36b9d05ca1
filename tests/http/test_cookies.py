import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.http.cookies import MAX_COOKIES_PER_DOMAIN, CookieJar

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
        ("Expires=soon; Max-Age=x; Odd", SETTER, True),
    ],
)
def test_a_cookie_goes_where_its_attributes_say(attributes, url, sent):
    jar = CookieJar()
    jar.receive(b"town=K\xf6ln; " + attributes.encode(), SETTER)
    assert jar.header_for(url) == (b"town=K\xf6ln" if sent else None)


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
