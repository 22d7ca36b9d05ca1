import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Spider
from crawlframe.exceptions import CloseSpider
from crawlframe.redaction import shown_value, without_passwords
from crawlframe.redaction.redactor import Redactor
from crawlframe.settings import Settings, passwords
from crawlframe.wording import one_line
from tests.support.crawling import crawl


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


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\r\nb\x1b[2J\ud800", "a b\\x1b[2J\\ud800"),
        ("see ftp://ann:pw@a.test/ now", "see ftp://ann:***@a.test/ now"),
        ("http://a.test/?q=tea&api_key=k1&X-Amz-Signature=k2", "http://a.test/?q=tea&api_key=***&X-Amz-Signature=***"),
        ("{'Authorization': 'Bearer abcdefghijklmnop'}", "{'Authorization': 'Bearer ***'}"),
        ("http://a.test/?next=/b?appkey=k;1&newsid=7", "http://a.test/?next=/b?appkey=***&newsid=7"),
        ("http://a.test/b;jsessionid=k1", "http://a.test/b;jsessionid=***"),
        ("http://a.test/?jwt=k1&passwd=k2#access_token=k3", "http://a.test/?jwt=***&passwd=***"),
        ("чай für 2 €", "чай für 2 €"),
    ],
)
def test_a_line_is_printable_and_has_no_credentials(text, shown):
    assert one_line(text) == shown


@pytest.mark.parametrize("name", ["SHOP_PASSWORD2", "client_secret", "X-ApiKey", "privateKey", "Cookie", "SHOP_TOKEN"])
def test_a_name_is_a_credentials_in_the_log_in_a_url_and_in_a_recording(name):
    assert shown_value("SHOP", {name: "tea-4-two"}) == {name: "***"}
    assert one_line(f"http://a.test/?{name}=tea-4-two") == f"http://a.test/?{name}=***"
    assert Redactor(Settings()).hide({name: "tea-4-two"}) == {name: "REDACTED"}


def test_a_key_in_a_settings_url_is_hidden():
    assert shown_value("SHOP_URL", "https://a.test/?api_key=k1&q=2") == "https://a.test/?api_key=***&q=2"


def test_what_jobs_know_their_feeds_by_hides_no_more_than_it_did():
    uri = "ftp://ann:{}@a.test/b.json?api_key=k1&token={}"
    assert without_passwords(uri.format("pw", "t1")) == uri.format("***", "***")
    assert passwords.without_passwords is without_passwords


def test_a_value_that_holds_itself_is_hidden_too():
    login = {"password": "tea-4-two"}
    login["all"] = [login, login]
    assert shown_value("SHOP", login) == {"password": "***", "all": ["...", "..."]}
    redactor = Redactor(Settings({"SHOP": login, "REPLAY_SECRET_NAMES": 5}))
    assert redactor.text("in with tea-4-two") == "in with REDACTED"


async def test_an_ending_hides_a_password_in_its_reason_and_in_an_argument_that_holds_itself():
    class Tea(Spider):
        name = "tea"
        start_urls = ["data:,1", "data:,2"]

        def parse(self, response):
            raise (ValueError if response.text == "1" else CloseSpider)(f"bad {self.login['password']}")

    login = {"password": "tea-4-two"}
    login["all"] = [login, login]
    ending = (await crawl(Tea, login=login)).crawler.ending
    assert (ending.reason, ending.failures[0].example) == ("bad REDACTED", "data:,1 (bad REDACTED)")


def test_a_spider_that_could_not_be_built_is_known_by_its_bases_too():
    redactor = Redactor(Settings())
    redactor.learn_attributes(type("Tea", (type("Base", (), {"http_pass": "tea-4-two"}),), {}))
    assert redactor.text("in with tea-4-two") == "in with REDACTED"
