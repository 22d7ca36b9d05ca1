"""Every client and browser verifies certificates alike."""

import json
import shutil
import ssl
from datetime import datetime, timedelta, timezone

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crawlframe import Request
from crawlframe.exceptions import CertificateError, DownloadFailedError
from tests.support import crawling
from tests.support.cli import refusal
from tests.support.clients import CLIENTS
from tests.support.proxy import Proxy
from tests.support.site import redirect
from tests.support.tls import AUTHORITY, server_context, trusted

__all__ = ["trusted"]
pytestmark = pytest.mark.usefixtures("trusted")

NOW, DAY = datetime.now(timezone.utc), timedelta(days=1)
STRANGER = trustme.CA()
WAYS_OUT = (
    "Trust a CA with $SSL_CERT_FILE or $SSL_CERT_DIR, exempt the host in DOWNLOAD_UNVERIFIED_HOSTS, "
    "or set DOWNLOAD_VERIFY_CERTIFICATES = False"
)
HTTP2 = {"DOWNLOAD_HANDLERS": {"https": "crawlframe.core.downloader.handlers.http2.H2DownloadHandler"}}
RESOLVE_TEST_NAMES = ["--host-resolver-rules=MAP *.test 127.0.0.1"]
BROWSERS = {
    kind: {"DOWNLOAD_SESSIONS": {"default": {"kind": kind, "args": RESOLVE_TEST_NAMES}}}
    for kind in ("browser", "selenium")
}
EVERY_CLIENT = {**CLIENTS, "http2": HTTP2, **BROWSERS}
without_browsers = pytest.mark.parametrize("client", [*CLIENTS, "http2"])


@pytest.fixture(params=EVERY_CLIENT)
def client(request):
    return request.param


@pytest.fixture
def fetch(client):
    return lambda *requests, **settings: crawling.fetch(*requests, **EVERY_CLIENT[client] | settings)


@pytest.fixture
def self_signed(tmp_path):
    """A server's context with the kind of certificate that `openssl req -x509` makes. It is in own.pem."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=shop.test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, NOW - DAY, NOW + DAY)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("shop.test")]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, private = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "own.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(key.private_bytes(pem, private, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem", tmp_path / "key.pem")
    return context


@pytest.fixture
def good_and_bad(sites):
    contexts = (server_context("127.0.0.2", authority=by) for by in (AUTHORITY, STRANGER))
    return [sites(host="127.0.0.2", tls=context, default="<p>tea") for context in contexts]


@pytest.fixture
def names(names):
    """The browser's driver is on localhost."""
    names["localhost"] = ["127.0.0.1"]
    return names


def at(host, site):
    return f"https://{host}:{site.port}/"


def texts(result):
    return [response.css("p::text").get() for response in result.responses]


async def test_a_bad_certificate_gives_one_error_with_its_cause_and_nothing_is_sent(
    fetch, client, sites, names, self_signed
):
    names["shop.test"] = ["127.0.0.1"]
    untrusted, out_of_date = "is self-signed or from an unknown CA", "has expired, or is not valid yet"
    cases = [
        (self_signed, "is self-signed", untrusted),
        (
            server_context("shop.test", authority=STRANGER),
            "is from an unknown CA, or its chain is incomplete",
            untrusted,
        ),
        (server_context("shop.test", not_before=NOW - 2 * DAY, not_after=NOW - DAY), "has expired", out_of_date),
        (server_context("shop.test", not_before=NOW + DAY, not_after=NOW + 2 * DAY), "is not valid yet", out_of_date),
        (server_context("another.test"), "is for another host", "is for another host"),
    ]
    servers = [sites(tls=context) for context, _, _ in cases]
    result = await fetch(*(at("shop.test", site) for site in servers))
    causes = [in_a_browser if client in BROWSERS else cause for _, cause, in_a_browser in cases]
    assert list(map(str, result.errors)) == [f"The certificate of shop.test {cause}. {WAYS_OUT}" for cause in causes]
    assert {type(error) for error in result.errors} == {CertificateError}
    assert [site.hits for site in servers] == [[]] * 5
    assert result.stats["downloader/request_count"] == 5


async def test_addresses_wildcards_and_international_names_are_matched(fetch, sites, names):
    names.update({name: ["127.0.0.1"] for name in ("xn--th-cja.test", "a.shop.test", "b.a.shop.test", "shop.test")})
    named = sites(tls=server_context("thé.test", "*.shop.test", "127.0.0.2"), default="<p>tea")
    numbered = sites(tls=server_context("127.0.0.1"), default="<p>jam")
    good = [at("THÉ.test", named), at("a.shop.test", named), numbered.url]
    result = await fetch(*good, at("b.a.shop.test", named), at("shop.test", named), named.url)
    assert texts(result) == ["tea", "tea", "jam"]
    assert [str(error).partition(". ")[0] for error in result.errors] == [
        f"The certificate of {host} is for another host" for host in ("b.a.shop.test", "shop.test", "127.0.0.1")
    ]


async def test_only_the_exempt_hosts_go_unverified(fetch, sites, names):
    names.update({name: ["127.0.0.1"] for name in ("xn--th-cja.test", "shop.test", "www.shop.test")})
    context = server_context(authority=STRANGER)
    site, other = (sites(host=host, tls=context, default="<p>tea") for host in ("127.0.0.1", "127.0.0.2"))
    site["/away"] = redirect(other / "there")
    site["/"] = f"<p>tea<script src={other / 'script'}></script>"
    exempt = [at("shop.test", site), at("thé.test", site), site.url]
    result = await fetch(
        *exempt,
        at("www.shop.test", site),
        other.url,
        site / "away",
        DOWNLOAD_UNVERIFIED_HOSTS=[" Shop.Test.", "thé.test", "127.0.0.1"],
    )
    assert texts(result) == ["tea"] * 3
    assert [str(error).split()[3] for error in result.errors] == ["www.shop.test", "127.0.0.2", "127.0.0.2"]
    assert (other.hits, [hit for hit in site.hits if hit.headers["Host"].startswith("www")]) == ([], [])


async def test_verification_can_be_switched_off(fetch, sites):
    site = sites(tls=server_context("another.test", authority=STRANGER), default="<p>tea")
    assert texts(await fetch(site.url, DOWNLOAD_VERIFY_CERTIFICATES=False)) == ["tea"]


async def test_a_folder_of_certificates_is_trusted_as_people_save_them(
    fetch, sites, names, self_signed, tmp_path, monkeypatch
):
    names["shop.test"] = ["127.0.0.1"]
    (folder := tmp_path / "certificates").mkdir()
    windows = trustme.CA()
    (folder / "stranger.cer").write_bytes(ssl.PEM_cert_to_DER_cert(STRANGER.cert_pem.bytes().decode()))
    (folder / "windows.txt").write_bytes(b"\xef\xbb\xbf" + windows.cert_pem.bytes().replace(b"\n", b"\r\n"))
    (folder / "README").write_text("Ask Ann")
    for name in ("own.pem", "key.pem"):
        shutil.copy(tmp_path / name, folder)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    contexts = [self_signed, *(server_context("shop.test", authority=each) for each in (STRANGER, windows, AUTHORITY))]
    result = await fetch(*(at("shop.test", sites(tls=context, default="<p>tea")) for context in contexts))
    assert (result.errors, texts(result)) == ([], ["tea"] * 4)


@without_browsers
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
async def test_a_wrong_path_of_certificates_is_named_and_plain_http_never_looks(
    fetch, sites, site, variable, monkeypatch
):
    monkeypatch.setenv(variable, "/nowhere")
    site["/"], secure = "<p>tea", sites(tls=server_context())
    result = await fetch(site.url, secure.url)
    (error,) = result.errors
    assert (texts(result), variable in str(error), "/nowhere" in str(error)) == (["tea"], True, True)


@pytest.fixture
def secure_proxies():
    started = []
    yield lambda context: started.append(Proxy(context)) or started[-1]
    for proxy in started:
        proxy.stop()


async def test_a_proxy_and_the_site_behind_it_are_verified_each(fetch, good_and_bad, secure_proxies):
    good, bad = good_and_bad
    proxy, impostor = (secure_proxies(server_context(authority=by)) for by in (AUTHORITY, STRANGER))
    ways = [(good, proxy), (bad, proxy), (good, impostor)]
    result = await fetch(*(Request(site.url, meta={"proxy": way.url}, dont_filter=True) for site, way in ways))
    assert texts(result) == ["tea"]
    assert [str(error).partition(" is ")[0] for error in result.errors] == [
        "The certificate of 127.0.0.2",
        "The certificate of the proxy 127.0.0.1",
    ]
    assert (bad.hits, impostor.heads) == ([], [])


@without_browsers
async def test_an_exempt_proxy_does_not_exempt_the_site(fetch, good_and_bad, secure_proxies):
    good, bad = good_and_bad
    meta = {"proxy": secure_proxies(server_context(authority=STRANGER)).url}
    result = await fetch(*(Request(site.url, meta=meta) for site in (good, bad)), DOWNLOAD_UNVERIFIED_HOSTS="127.0.0.1")
    assert (texts(result), len(result.errors), bad.hits) == (["tea"], 1, [])


async def test_a_pool_moves_on_from_a_proxy_with_a_bad_certificate(site, secure_proxies):
    site["/"] = "<p>tea"
    pool = [secure_proxies(server_context(authority=by)).url for by in (STRANGER, AUTHORITY)]
    assert texts(await crawling.fetch(site.url, HTTPPROXY_POOL=pool)) == ["tea"]


async def test_s3_is_verified(sites):
    site = sites(tls=server_context(authority=STRANGER))
    error = (await crawling.fetch("s3://teas/menu", AWS_ENDPOINT_URL=site.url)).error
    assert (type(error), isinstance(error, DownloadFailedError), site.hits) == (CertificateError, True, [])


async def test_the_roots_are_loaded_once_for_all_sessions(sites, tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(path := tmp_path / "once.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    site = sites(tls=server_context(), default=lambda hit: path.unlink(missing_ok=True) or "<p>tea")
    requests = [Request(site.url, sid=sid) for sid in "ab"]
    assert texts(await crawling.fetch(*requests, DOWNLOAD_SESSIONS={"a": {}, "b": {}})) == ["tea"] * 2


@pytest.mark.parametrize("entry", ["https://shop.test/", "shop.test:8443", "*.shop.test", ".shop.test", "*", 3])
def test_what_is_no_host_cannot_be_exempted(cli, site, entry):
    done = cli("fetch", site.url, "-s", f"DOWNLOAD_UNVERIFIED_HOSTS={json.dumps([entry])}")
    assert f"DOWNLOAD_UNVERIFIED_HOSTS has {entry!r}, which is not a host" in refusal(done)


@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response.status"]], ids=["fetch", "shell"])
def test_the_commands_verify(cli, sites, command):
    site = sites(tls=server_context(authority=STRANGER))
    done = cli(*command, site.url)
    assert (done.returncode != 0, WAYS_OUT in done.stderr, site.hits) == (True, True, [])


@pytest.mark.parametrize("options", [[], ["--workers", "2"]], ids=["alone", "workers"])
def test_the_summary_of_a_crawl_that_obeys_robots_txt_shows_the_ways_out(project, sites, options):
    site = sites(tls=server_context(authority=STRANGER))
    project.spider(f"start_urls = [{site.url!r}]")
    done = project("crawl", "tea", "-s", "ROBOTSTXT_OBEY=1", "--report", "report.json", *options)
    assert done.returncode != 0
    assert WAYS_OUT in project.read("report.json")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1 is deprecated")
@pytest.mark.parametrize("client", ["httptools", "treq", "http2"])
async def test_tls_1_0_is_spoken_only_if_the_lowest_version_allows_it(fetch, sites):
    context = server_context()
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1
    site = sites(tls=context, default="<p>tea")
    assert "TLS handshake" in str((await fetch(site.url, RETRY_ENABLED=False)).error)
    assert texts(await fetch(site.url, DOWNLOAD_TLS_MIN_VERSION="TLSv1.0")) == ["tea"]
