"""What `redact` hides in a text, and what it leaves."""

import json
import os
import pprint
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import redaction
from crawlframe._internal.wording import one_line
from crawlframe.redaction import learn_settings, redact
from crawlframe.redaction.known import MOST_KNOWN, KnownSecrets
from crawlframe.redaction.names import ENDINGS
from crawlframe.redaction.redactor import Redactor
from crawlframe.settings import Settings


@pytest.fixture(autouse=True)
def _nothing_is_known(monkeypatch):
    monkeypatch.setattr(redaction, "_known", [KnownSecrets()])


@pytest.mark.parametrize(
    "marked",
    [
        "see ftp://ann:«pw»@a.test/b@c now",
        "<GET http://ann:«pw»@a.test/users?mail=ann@shop.test>",
        "ftp://ann@shop.test:«p@ss»@a.test/",
        "mongodb://ann:«se/c#r?e@t»@a:1,b:2/shop?w=2",
        "mongodb:/ann:«secret»@a/shop",
        "mongodb://a:1/?tlsCertificateKeyFilePassword=«s@x»&w=2",
        "s3://key:«12/a+b»@bucket/a.json",
        "http://ann:«it's/mine»@[::1]:80/",
        "redis://«secret»@a and redis://:«secret»@a",
        "https://«0123456789abcdefgh»@a.test/ http://«key»:@proxy.test:8011",
        "http://ann:«a»@a.test:1,socks5://bob:«b»@b.test:2",
        "https://web.test/2020/http://ann:«pw»@a.test/",
        "{'proxy': 'ann:«pw»@a.test:1'}",
        "unix:///run/redis?password=«secret»",
        "<GET http://a.test/?q=tea&api_key=«k1»&X-Amz-Signature=«k2»> (referer: http://a.test/?sig=«k%3D»)",
        "'http://a.test/?key=«k1»', \"http://a.test/?token=«k2»\". Or http://a.test/?auth=«k3»: it failed",
        "http://a.test/?next=/b?appkey=«k;1»&newsid=7",
        "http://a.test/?to=http%3A%2F%2Fb.test%2F%3Fapi_key%3D«k1»%26page%3D2&q=1",
        "http://a.test/b;jsessionid=«k1» with url: /b?user%5Bpassword%5D=«k2»",
        "http://a.test/?jwt=«k1»&passwd=«k2»#access_token=«k3»",
        "{'Authorization': 'Bearer «a»', b'X-Api-Key': [«b'k', b']'»], 'From': 'ann@shop.test'}",
        '{"password":"«a \\" b»","pin_password": «1234», "name": "tea"}',
        "{'cookies': {«'id': ['1']»}, 'Cookie': 'id=«1»; lang=«en»'}",
        "Sending cookies to: <GET http://a.test/>\nCookie: id=«1»; lang=«en»\n",
        "Set-Cookie: id=«1»; Path=/\nAuthorization: Token «abc»\nX-Api-Key: «abc»\nX-User: ann",
        "it sent Bearer «abc.def-1» and Basic «YW5uOnB3», twice",
        "log_in(user='ann', password='«pw»')\nAPI_KEY = \"«k»\"\nhost=a password=«pw» port=1",
    ],
)
def test_a_credential_is_hidden_and_all_around_it_stays(marked):
    pieces = marked.replace("»", "«").split("«")
    shown = "***".join(pieces[::2])
    assert (redact("".join(pieces)), redact(shown)) == (shown, shown)


@pytest.mark.parametrize(
    "text",
    [
        "http://a.test:8080/users?mail=ann@shop.test",
        "https://a.test:8443/@ann and http://[::1]:80/@ann and http://[::1]/a:b@c",
        "http://a.test/?page=2&keyword=tea&author=ann&design=x&monkey=1&bypass=1&sort_key=name&page_token=abcdefgh",
        "ftp://ann@a:21/b redis://a:6379/2 file:///a:b@c",
        "tea (mailto:ann@example.com) 'mailto:ann@example.com'",
        "{'author': 'Ann', 'key': 'C major', 'token': 'BTC', 'password': None, 'passes': [1]}",
        "Basic authentication failed. Wrong password: try again",
        "log_in(user=user, password=self.password)",
        "{'retry/reason_count/401 Unauthorized': 2, 'sessions/unknown_sid': 1}",
        "чай für 2 €",
    ],
)
def test_text_with_no_credential_stays_as_it_is(text):
    assert redact(text) == text


WORDS = st.text("abcxyz012-_", min_size=1, max_size=6)
PLAIN = st.text("ab@:/.1").filter(lambda text: "://" not in text)
PLAIN_OPTIONS = st.lists(st.tuples(st.sampled_from(["q", "page", "keyword", "mail"]), PLAIN.map("={}".format)))
SECRETS = st.text(min_size=1).map(lambda text: quote(f"{text}§", safe="", errors="replace"))
AROUND = st.sampled_from(["{}", "<GET {}>", "'{}'", '"{}",', "(referer: {})", "Cannot use {}: no", "a\n{}\nb"])


@given(WORDS, SECRETS, PLAIN, PLAIN_OPTIONS, st.sampled_from(["api_key", "sig", "Token"]), AROUND)
def test_in_any_url_exactly_the_password_and_the_key_are_hidden(user, secret, path, options, name, around):
    def line(login, key):
        query = "&".join([*map("".join, options[:1]), f"{name}={key}", *map("".join, options[1:])])
        return around.format(f"https://{login}shop.test:8443/{path}?{query}")

    assert redact(line(f"{user}:{secret}@", secret)) == line(f"{user}:***@", "***")
    assert redact(line("", secret)) == line("", "***")


@given(st.text("§ '\"\\\n{}[],:", max_size=200), st.sampled_from([repr, json.dumps, pprint.pformat]))
def test_no_password_in_a_dict_shows_whatever_it_holds(text, write):
    shown = redact(write({"a": 1, "password": f"Z{text}Z", "user": "ann"}))
    assert ("Z" in shown, "§" in shown, "ann" in shown) == (False, False, True)


@given(st.text("§:/?#@&=%\n '", min_size=1))
def test_no_password_in_a_settings_url_shows_whatever_it_holds(password):
    secrets, url = KnownSecrets(), f"redis://:{password}@a:1"
    secrets.learn("ITEMSTORE_REDIS_URL", url)
    assert secrets.hide(f"at {url}") == "at redis://:***@a:1"


@pytest.mark.parametrize(
    "piece",
    [
        *(
            "a",
            "a:",
            "a://",
            "://a:",
            "@",
            "/",
            ".",
            "'",
            "'a:",
            "\\",
            " ",
            "\n ",
            "%26",
            "%3Fkey",
            "?key",
            "&key=",
            "key=",
        ),
        *("key='", "'key': [", "'key': 'a'\n ", "'key=\"\n ", "Cookie: ", "x-", "Bearer ", "Bearer a", '=" ', "A", "1"),
    ],
)
def test_a_long_hostile_text_is_no_trouble(piece):
    """With a step whose time grows as the square of the length, this would take minutes."""
    for start in ("", "http://a:", "'key': '", "Cookie: "):
        shown = redact(f"{start}{piece * (100_000 // len(piece))}:x@ key=%\nhttp://a.test/?sig=hush")
        assert "hush" not in shown


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_quick_look_for_names_misses_none(ending):
    assert redact(f"/?shop{ending}=k /?SHOP{ending.upper()}_2=k") == f"/?shop{ending}=*** /?SHOP{ending.upper()}_2=***"


def test_a_line_is_printable_and_has_no_credentials():
    assert one_line("a\r\nb\x1b[2J\ud800\nCookie: id=1\nnext") == "a b\\x1b[2J\\ud800 Cookie: id=*** next"


@pytest.mark.parametrize("name", ["SHOP_PASSWORD2", "client_secret", "X-ApiKey", "privateKey", "Cookie", "SHOP_TOKEN"])
def test_a_name_is_a_credentials_in_a_dict_in_a_url_and_in_a_recording(name):
    assert redact(str({name: "tea-4-two"})) == str({name: "***"})
    assert redact(f"http://a.test/?{name}=tea-4-two") == f"http://a.test/?{name}=***"
    assert Redactor(Settings()).hide({name: "tea-4-two"}) == {name: "REDACTED"}


@pytest.mark.parametrize(
    "settings",
    [
        {"SHOP_PASSWORD": "tea 4&two"},
        {"SHOP": {"logins": [{"password": "tea 4&two"}]}},
        {"SHOP": '{"password": "tea 4&two"}'},
        {"HTTPPROXY_POOL": "a.test:1,ann:tea%204%26two@b.test:2"},
        {"FEEDS": {"ftp://ann:tea%204%26two@a.test/a.json": {}}},
        {"SHOP_URL": "https://a.test/?api_key=tea%204%26two"},
        {"SHOP_PIN": "tea 4&two", "REPLAY_SECRET_NAMES": ["pin"]},
    ],
)
def test_a_settings_value_is_hidden_in_any_spelling(settings):
    learn_settings(Settings(settings))
    assert redact("tea 4&two, tea+4%26two, tea 4&amp;two, tea") == "***, ***, ***, tea"


def test_an_environment_variable_is_known_and_a_short_value_only_as_a_word(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "chai")
    monkeypatch.setenv("PWD", os.getcwd())
    learn_settings(Settings())
    assert redact(f"chai on a chair in {os.getcwd()}") == f"*** on a chair in {os.getcwd()}"


def test_tokens_that_keep_coming_push_out_neither_the_settings_nor_the_latest():
    secrets = KnownSecrets()
    secrets.learn_settings(Settings({"SHOP_PASSWORD": "tea-4-two"}))
    for number in range(2 * MOST_KNOWN):
        secrets.learn("token", f"t-{number}-abc")
        assert secrets.hide(f"tea-4-two t-{number}-abc") == "*** ***"
    assert secrets.hide("t-0-abc") == "t-0-abc"


def test_a_value_that_holds_itself_is_known_too():
    login = {"password": "tea-4-two"}
    login["all"] = [login, login]
    settings = Settings({"SHOP": login, "REPLAY_SECRET_NAMES": 5})
    learn_settings(settings)
    assert (redact("in with tea-4-two"), Redactor(settings).text("in with tea-4-two")) == (
        "in with ***",
        "in with REDACTED",
    )


def test_a_recording_knows_a_spiders_class_by_its_bases_too():
    redactor = Redactor(Settings())
    redactor.learn_attributes(type("Tea", (type("Base", (), {"http_pass": "tea-4-two"}),), {}))
    assert redactor.text("in with tea-4-two") == "in with REDACTED"
