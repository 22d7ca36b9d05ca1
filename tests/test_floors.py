"""What goes wrong with a library that is older than pyproject.toml asks for. `tox -e floors` runs it on the oldest."""

from urllib.parse import quote

import pytest
import trustme

from crawlframe import Request, Selector
from crawlframe.pipelines.storage.server import StorageError
from tests.pipelines.test_files import column, download
from tests.support.crawling import Yielder, crawl, fetch
from tests.support.ports import unused_port
from tests.support.servers import redis_servers  # noqa: F401
from tests.support.site import Page


@pytest.mark.parametrize(
    ("rules", "path", "is_allowed"),
    [
        ("User-agent: *\nDisallow: /*?sort=", "teas?sort=up", False),
        ("User-agent: *\nDisallow: /teas?page=2", "teas?page=2", False),
        ("User-agent: *\nDisallow: /*=", "teas?a=b", False),
        ("User-agent: frame\nDisallow: /", "teas", True),
    ],
)
async def test_protego_reads_rules_as_rfc_9309_does(site, rules, path, is_allowed):
    site["/robots.txt"] = rules
    await fetch(site / path, ROBOTSTXT_OBEY=True, USER_AGENT="crawlframe")
    assert (f"/{path}" in site.paths) == is_allowed


def test_protego_does_not_backtrack_over_wildcards(cli, site):
    """Backtracking would take years, so the command would be killed."""
    site["/robots.txt"] = f"User-agent: *\nDisallow: /{'*a' * 20}b"
    cli("fetch", site / ("a" * 100), "-s", "ROBOTSTXT_OBEY=1")
    assert site.paths == ["/robots.txt", f"/{'a' * 100}"]


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("http://Straße.test/ß", "http://xn--strae-oqa.test/%C3%9F"),
        ("http://οδος.test/", "http://xn--pxavbm.test/"),
        ("http://[::1]:81/", "http://[::1]:81/"),
    ],
)
def test_w3lib_keeps_a_urls_host(url, sent):
    assert Request(url).url == sent


@pytest.mark.usefixtures("either_tree")
def test_lxml_wraps_no_paragraph_around_bare_text():
    assert Selector(text="tea <p>jam</p>").css("p::text").getall() == ["jam"]


@pytest.mark.parametrize("certified", ["127.0.0.1", "other.test"])
async def test_redis_checks_the_host_of_a_certificate(redis_servers, tmp_path, certified):  # noqa: F811
    authority, port, own, roots = trustme.CA(), unused_port(), tmp_path / "own.pem", tmp_path / "roots.pem"
    authority.issue_cert(certified).private_key_and_cert_chain_pem.write_to_path(own)
    authority.cert_pem.write_to_path(roots)
    server = redis_servers(
        "--tls-port", port, "--tls-cert-file", own, "--tls-key-file", own, "--tls-auth-clients", "no"
    )
    settings = {"ITEMSTORE_REDIS_URL": f"rediss://127.0.0.1:{port}?ssl_ca_certs={quote(str(roots))}"}
    if certified == "other.test":
        with pytest.raises(StorageError, match="certificate is not valid for"):
            await crawl(Yielder, settings, outputs=[{"n": 1}])
    else:
        await crawl(Yielder, settings, outputs=[{"n": 1}])
    assert server.client.dbsize() == (certified == "127.0.0.1")


async def test_google_cloud_storage_repeats_an_upload(site, monkeypatch):
    statuses = [503, 200]
    site.default = lambda hit: Page("{}", statuses.pop(0) if hit.method == "POST" else 200)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", site.url.rstrip("/"))
    result = await download("gs://teas/", ["data:,a"], FILES_EXPIRES=0, GCS_PROJECT_ID="dummy")
    assert (column(result, "status"), statuses) == (["downloaded"], [])


def test_a_crawl_runs_on_uvloop(cli, site):
    site["/"] = "tea"
    body = (
        "def parse(self, response): import asyncio; yield {response.text: type(asyncio.get_running_loop()).__module__}"
    )
    cli.spider(f"start_urls = [{site.url!r}]\n{body}", "tea.py")
    cli("runspider", "tea.py", "-O", "a.json", "-s", "ASYNCIO_EVENT_LOOP=uvloop.Loop")
    assert cli.json("a.json") == [{"tea": "uvloop"}]
