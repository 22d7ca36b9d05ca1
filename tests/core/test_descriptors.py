"""Crawls in a process that may open few files."""

import json
import resource
from textwrap import dedent

import pytest

from tests.support.clients import CLIENTS
from tests.support.http2 import Scripted
from tests.support.site import Page
from tests.support.tls import AUTHORITY, trusted

__all__ = ["trusted"]

LIMIT = 64
# Each page opens files, as a pipeline might.
BODY = """
def parse(self, response):
    files = [open(__file__) for _ in range(3)]
    yield {"url": response.url}
"""


def crawl(cli, urls, *options, body=BODY, **settings):
    settings = {"RETRY_ENABLED": False, "LOG_LEVEL": "INFO", **settings}
    cli.spider(f"start_urls = {urls!r}\ncustom_settings = {settings!r}\n{dedent(body)}", "tea.py")
    done = cli(
        *("runspider", "tea.py", "-O", "items.jsonl", *options),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (LIMIT, LIMIT)),
    )
    assert (done.returncode, "ERROR" in done.stderr) == (0, False), done.stderr
    assert sorted(json.loads(line)["url"] for line in cli.read("items.jsonl").splitlines()) == sorted(urls)


@pytest.fixture
def many(sites):
    return [sites(default="tea") / "" for _ in range(LIMIT + 16)]


@pytest.mark.parametrize("client", CLIENTS)
def test_idle_connections_leave_room_for_a_job_and_the_cache(cli, many, client):
    crawl(cli, many, **CLIENTS[client], JOBDIR="job", HTTPCACHE_ENABLED=True)


def test_idle_connections_give_way_in_workers(cli, many):
    crawl(cli, many, "--workers", "1")


@pytest.mark.usefixtures("trusted")
def test_idle_http2_connections_give_way(cli, tmp_path):
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    servers = [Scripted(lambda peer, stream: peer.reply(stream, b"tea"), pem) for _ in range(LIMIT + 16)]
    try:
        handlers = {"https": "crawlframe.core.downloader.handlers.http2.H2DownloadHandler"}
        crawl(cli, [server / "" for server in servers], DOWNLOAD_HANDLERS=handlers)
    finally:
        for server in servers:
            server.stop()


@pytest.mark.parametrize("client", CLIENTS)
def test_downloads_wait_for_a_descriptor(cli, site, client):
    site.default = Page("tea", seconds=0.2)
    urls = [site / number for number in range(2 * LIMIT)]
    crawl(cli, urls, **CLIENTS[client], CONCURRENT_REQUESTS=len(urls), CONCURRENT_REQUESTS_PER_DOMAIN=len(urls))
    assert site.most_at_once > LIMIT / 4


def test_idle_connections_give_way_when_other_code_takes_every_descriptor(cli, sites):
    urls = [sites(default="tea") / "" for _ in range(12)]
    body = """
    files = []

    def parse(self, response):
        while response.url == self.start_urls[9]:
            try:
                self.files.append(open(__file__))
            except OSError:
                break
        yield {"url": response.url}
        if response.url == self.start_urls[-1]:
            self.files.clear()
    """
    crawl(cli, urls, body=body, CONCURRENT_REQUESTS=1)


def test_connections_are_kept_while_there_is_room(cli, site):
    site.default = "tea"
    crawl(cli, [site / number for number in range(20)], CONCURRENT_REQUESTS=1)
    assert len({hit.client for hit in site.hits}) == 1
