import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.http.shapes import shape_of


@pytest.mark.parametrize(
    ("rest", "shape"),
    [
        ("/", "/"),
        ("/about.html#team", "/about.html"),
        ("/calendar/2026/12?view=week", "/calendar/{n}/{n}?view"),
        ("/teas/sencha.html", "/teas/{*}.html"),
        ("/shop/teas/green/sencha/", "/shop/teas/{*}/{*}/"),
        ("/how-to-brew/", "/{*}/"),
        ("/s4f9c/cart;jsessionid=AB12", "/{*}/{*}"),
        ("/find?tag=a&page=2&tag=b&1700000000", "/find?page&tag&{n}"),
        ("/help" + "/more" * 9, "/help/more/{*}/{*}/{*}/{*}/..."),
    ],
)
def test_shape_leaves_out_the_variable_parts(rest, shape):
    assert shape_of(f"https://ann:secret@club.test:8443{rest}") == f"club.test:8443{shape}"


@given(st.text())
def test_values_of_a_query_never_change_the_shape(value):
    assert shape_of(f"http://club.test/find?q={value.replace('&', '')}") == "club.test/find?q"
