"""A recording holds no credentials, and replays all the same."""

import base64
import json

import pytest

from crawlframe import FormRequest, Request, Spider
from crawlframe.http import JsonRequest
from tests.support.site import Page

SECRETS = {
    "argument": "c0rrect horse&co",
    "basic": "basic-pa55",
    "csrf": "f3a9c1d27be04455aa01",
    "session": "9d8c7b6a5f4e3d2c",
    "setting": "sk_live_abcdef",
    "issued": "eyJhbGciOi.J9x7.Qw12",
    "own": "opensesame",
    "env": "from-the-env",
    "proxy": "proxy-pa55",
    "cookie": "remember-me-123",
}


class Member(Spider):
    name = "member"
    http_user, http_pass, http_auth_domain = "ann", SECRETS["basic"], None

    def parse(self, response):
        yield FormRequest.from_response(response, formdata={"user": "ann", "pw": self.password}, callback=self.inside)

    def inside(self, response):
        self.bearer = response.json()["access_token"]
        headers = {"Authorization": f"Bearer {self.bearer}", "X-Door": SECRETS["own"]}
        url = response.urljoin(f"/data?page_token=abcdefgh&k={self.settings['SHOP_API_KEY']}")
        yield Request(url, self.data, headers=headers, cookies={"keep": SECRETS["cookie"], "lang": "en-GB"})
        proxy = {"proxy": f"me:{SECRETS['proxy']}@127.0.0.1:1", "dont_retry": True}
        yield JsonRequest(response.urljoin("/far"), data={"password": "1234", "q": "tea"}, meta=proxy)

    def data(self, response):
        yield {"url": response.url, "echo": response.text, "token": "BTC-USD"}


@pytest.fixture
def recorded(site, tape, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", SECRETS["env"])
    site["/"] = f'<form method="post" action="/in"><input name="csrf_token" value="{SECRETS["csrf"]}"></form>'
    cookie = {"Set-Cookie": f"sid={SECRETS['session']}; Path=/", "Content-Type": "application/json"}
    site["/in"] = Page(json.dumps({"access_token": SECRETS["issued"]}), headers=cookie)
    site.default = lambda hit: f"{hit.path} {hit.headers} {SECRETS['env']} {SECRETS['basic']}"
    settings = {"SHOP_API_KEY": SECRETS["setting"], "REPLAY_SECRET_NAMES": ["X-Door"]}
    result = tape.record(Member, settings, start_urls=[site.url], password=SECRETS["argument"])
    assert SECRETS["session"] in result.items[0]["echo"]
    return settings


def test_no_file_has_a_credential_in_any_spelling(recorded, tape):
    everything = " ".join([*tape.files, *(content.decode() for content in tape.files.values())])
    basic = base64.b64encode(f"ann:{SECRETS['basic']}".encode()).decode()
    assert [each for each in (*SECRETS.values(), basic, "c0rrect", '\\"1234') if each in everything] == []
    assert [
        each
        for each in ("page_token=abcdefgh", "BTC-USD", "sid=REDACTED; Path=/", "lang=en-GB")
        if each not in everything
    ] == []


def test_it_replays_without_a_difference(recorded, tape):
    assert tape.replay(Member, settings=recorded).text() == "3 recorded pages: 3 unchanged"


def test_accepting_with_the_real_password_does_not_store_it(recorded, tape):
    class Telling(Member):
        def parse(self, response):
            yield {"note": f"logged in with {self.password}"}

    report = tape.replay(Telling, settings=recorded, arguments={"password": SECRETS["argument"]}, accept=True)
    assert "logged in with REDACTED" in report.text()
    assert tape.page("index")["output"] == [{"item": {"note": "logged in with REDACTED"}}]
