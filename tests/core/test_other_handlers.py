import pytest
from twisted.internet import defer, reactor

from crawlframe.exceptions import CannotResolveHostError, NotSupported
from crawlframe.http import HtmlResponse, Response
from crawlframe.resolver import CachingThreadedResolver
from tests.support.crawling import Follower, crawl, fetch


async def test_a_file_url_is_read(tmp_path):
    page = tmp_path / "a b.html"
    page.write_text("<p>tea</p>")
    result = await fetch(page.as_uri(), (tmp_path / "missing").as_uri(), RETRY_ENABLED=False)
    assert (type(result.responses[0]), result.responses[0].css("p::text").get()) == (HtmlResponse, "tea")
    assert isinstance(result.errors[0], FileNotFoundError)


async def test_a_data_url_is_decoded():
    result = await fetch("data:text/plain;charset=latin-1,caf%E9", "data:image/png;base64,AAEC")
    assert (result.responses[0].text, result.responses[1].body) == ("café", b"\0\1\2")


async def test_a_scheme_without_a_handler_is_named():
    assert "'gopher'" in str((await fetch("gopher://127.0.0.1/")).error)
    assert isinstance((await fetch("data:,x", DOWNLOAD_HANDLERS={"data": None})).error, NotSupported)


async def test_own_handlers_may_be_lazy_and_are_closed():
    events = []

    class Handler:
        lazy = True

        def __init__(self):
            events.append("built")

        def download_request(self, request, spider):
            return defer.succeed(Response(request.url, body=spider.name.encode()))

        async def close(self):
            events.append("closed")

    await fetch("data:,x", DOWNLOAD_HANDLERS={"own": Handler})
    assert events == []
    assert (await fetch("own://x/", DOWNLOAD_HANDLERS={"own": Handler})).response.body == b"test"
    assert events == ["built", "closed"]


async def test_an_unknown_client_is_refused():
    with pytest.raises(ValueError, match="HTTP_CLIENT must be 'httptools' or 'treq', not 'curl'"):
        await fetch(HTTP_CLIENT="curl")


async def test_a_name_is_looked_up_once_until_the_cache_is_full(site, names):
    names.update({f"{host}.test": ["127.0.0.1"] for host in "abc"})
    await crawl(Follower, start_urls=[f"http://a.test:{site.port}/{n}" for n in range(8)])
    for host in "abca":
        await fetch(f"http://{host}.test:{site.port}/")
    assert names.lookups == ["a.test", "b.test", "c.test", "a.test"]


async def test_a_lookup_that_hangs_ends_at_the_dns_timeout(site, names, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *args, **kwargs: site.stopped.wait() and [])
    reactor.installNameResolver(CachingThreadedResolver(reactor, 10, timeout=0.05))
    assert isinstance((await fetch("http://slow.test/", RETRY_ENABLED=False)).error, CannotResolveHostError)


def test_a_plain_crawl_imports_no_handler_that_it_does_not_use(cli, site):
    site["/"] = "tea"
    cli.spider(f"start_urls = [{site.url!r}]\ndef parse(self, response): print(*__import__('sys').modules)", "tea.py")
    modules = cli("runspider", "tea.py").stdout.split()
    handlers = {name.rpartition(".")[2] for name in modules if name.startswith("crawlframe.core.downloader.handlers.")}
    assert (handlers, {"h2", "botocore"}.intersection(modules)) == ({"base", "http11"}, set())
