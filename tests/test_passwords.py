import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.settings.passwords import shown_value


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("mongodb://ann:secret@a:1,b:2/shop?w=2", "mongodb://ann:***@a:1,b:2/shop?w=2"),
        ("mongodb://ann:se/c#r?e@t@a/shop", "mongodb://ann:***@a/shop"),
        ("mongodb:/ann:secret@a/shop", "mongodb:/ann:***@a/shop"),
        ("ann:secret@a/shop", "ann:***@a/shop"),
        ("mongodb://a/?tlsCertificateKeyFilePassword=s@x&w=2", "mongodb://a/?tlsCertificateKeyFilePassword=***&w=2"),
        ("redis://secret@a", "redis://***@a"),
        ("unix:///run/redis?password=secret", "unix:///run/redis?password=***"),
        ("ftp://ann@a:21/b", "ftp://ann@a:21/b"),
        ("redis://a:6379/2", "redis://a:6379/2"),
    ],
)
def test_a_url_is_shown_without_its_password_even_if_it_is_mistyped(url, shown):
    assert shown_value("ITEMSTORE_MONGO_URL", url) == shown


@given(st.text("§:/?#@&=%\n ", min_size=1))
def test_no_password_shows_whatever_it_holds(password):
    assert shown_value("ITEMSTORE_REDIS_URL", f"redis://:{password}@a:1") == "redis://:***@a:1"


def test_text_that_is_no_url_is_shown_as_it_is():
    assert shown_value("USER_AGENT", "tea (mailto:ann@example.com)") == "tea (mailto:ann@example.com)"
