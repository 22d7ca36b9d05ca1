"""However a password or a cookie is given, a redirect does not take it to another site."""

import pytest

from crawlframe import Request
from crawlframe.provenance.sites import stays_on_site
from tests.support import crawling
from tests.support.clients import fetch
from tests.support.site import Page, redirect

__all__ = ["fetch"]

SECRETS = {"Authorization": "Bearer secret", "Cookie": "session=secret", "X-Api-Key": "secret"}
WAYS = {
    "headers": ({"headers": SECRETS, "meta": {"dont_merge_cookies": True}}, {}),
    "cookies": ({"cookies": {"session": "secret"}}, {}),
    "defaults": ({}, {"DEFAULT_REQUEST_HEADERS": SECRETS, "COOKIES_ENABLED": False}),
    "meta": ({"meta": {"http_user": "u", "http_pass": "secret"}}, {}),
    "spider": ({}, {"spider": {"http_user": "u", "http_pass": "secret"}}),
}


def has_secrets(hit):
    return any(name in hit.headers for name in SECRETS)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("by_refresh", [False, True])
async def test_secrets_stay_with_their_host_and_do_not_reach_a_subdomain(site, names, way, by_refresh):
    names["shop.test"] = names["users.shop.test"] = ["127.0.0.1"]
    away = f"http://users.shop.test:{site.port}/away"
    site["/"], site["/away"] = redirect("/home"), [Page("", 503), "tea"]
    site["/home"] = f'<meta http-equiv=refresh content="0;{away}">' if by_refresh else redirect(away, 307)
    options, settings = WAYS[way]
    await crawling.fetch(Request(f"http://shop.test:{site.port}/", **options), **settings)
    assert list(map(has_secrets, site.hits)) == [True, True, False, False]


@pytest.mark.parametrize("way", ["headers", "defaults", "meta"])
async def test_a_password_does_not_reach_another_port(fetch, sites, way):
    site, other = sites(), sites()
    site["/"], (options, settings) = redirect(other.url), WAYS[way]
    await fetch(Request(site.url, **options), **settings)
    assert ["Authorization" in each.hit("/").headers for each in (site, other)] == [True, False]


async def test_a_password_for_a_named_domain_goes_on(site, other_site):
    site["/"] = redirect(other_site.url)
    await crawling.fetch(site.url, HTTPAUTH_USER="u", HTTPAUTH_DOMAIN="127.0.0.2")
    assert list(map(has_secrets, other_site.hits)) == [True]


async def test_a_proxys_password_does_not_reach_a_host_that_bypasses_it(fetch, site, other_site, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//u:secret@"))
    monkeypatch.setenv("no_proxy", "127.0.0.2")
    site["/"] = redirect(other_site.url)
    await fetch(site.url)
    assert ["Proxy-Authorization" in head for head in proxy.heads] == [True]
    assert "Proxy-Authorization" not in other_site.hit("/").headers


@pytest.mark.parametrize(
    ("asked", "here", "is_away"),
    [
        ("http://a.test/", "https://a.test/", False),
        ("http://a.test/", "https://www.a.test/", False),
        ("https://a.test/", "http://a.test/", True),
        ("http://a.test:81/", "https://a.test/", True),
    ],
)
def test_only_www_and_the_usual_step_up_to_https_stay_on_the_site(asked, here, is_away):
    assert stays_on_site(asked, here) != is_away
