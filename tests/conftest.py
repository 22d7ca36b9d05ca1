import inspect
import os
import socket

import pytest
import pytest_twisted
from hypothesis import settings

from crawlframe.resolver import CachingThreadedResolver
from tests.support.cli import Cli
from tests.support.clock import LeapingClock
from tests.support.proxy import Proxy
from tests.support.site import Site

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=200)
settings.register_profile("long", deadline=None, database=None, max_examples=20_000)
settings.load_profile("quick")

# The plugins bring the real Scrapy with them, so their tests run in an environment of their own: pytest tests/plugins
collect_ignore = ["plugins"]


def pytest_make_parametrize_id(val, argname):
    """Bytes make no readable name, and those of gzip hold the time, so parallel workers would disagree on it."""
    return argname if isinstance(val, bytes) else None


def pytest_pycollect_makeitem(name, obj):
    if name.startswith("test") and inspect.iscoroutinefunction(obj):
        pytest_twisted.ensureDeferred(obj)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A machine may lack a server, and its tests are then listed as skipped. CI has to have them all."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_outside_configuration(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("CRAWLFRAME_", "SCRAPY_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _retries_come_at_once(monkeypatch):
    monkeypatch.setattr("crawlframe.settings.default_settings.RETRY_FIRST_WAIT", 0)


@pytest.fixture(params=["browser", "libxml2"])
def either_tree(request, monkeypatch):
    monkeypatch.setattr("crawlframe.settings.default_settings.HTML_PARSER", request.param)
    monkeypatch.setattr("crawlframe.http.htmlparser._chosen", None)


@pytest.fixture
def clock(monkeypatch):
    """The time of crawls in this process. It leaps over their waits."""
    return LeapingClock.install(monkeypatch)


@pytest.fixture
def sites():
    """Starts loopback sites. Another `host`, such as 127.0.0.2, is another host to the crawler."""
    started = []

    def start(**options):
        started.append(Site(**options))
        return started[-1]

    yield start
    for site in started:
        site.stop()


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture
def other_site(sites):
    return sites(host="127.0.0.2")


@pytest.fixture
def proxy():
    proxy = Proxy()
    yield proxy
    proxy.stop()


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def project(cli):
    """The command line, inside a new project `shop` whose polite delay is taken out."""
    assert cli("startproject", "shop", ".").returncode == 0
    cli.add_settings(DOWNLOAD_DELAY=0, ROBOTSTXT_OBEY=False)
    return cli


class Names(dict):
    """A stand-in for the system's DNS. `lookups` lists what it was asked."""

    def __init__(self):
        self.lookups = []

    def getaddrinfo(self, host, port, *args, **kwargs):
        self.lookups.append(host)
        addresses = [host] if host.startswith("127.") else self.get(host)
        if addresses is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port or 0)) for address in addresses]


@pytest.fixture
def names(monkeypatch):
    """Maps host names to loopback addresses, through crawlframe's own resolver."""
    from twisted.internet import reactor

    names = Names()
    monkeypatch.setattr(socket, "getaddrinfo", names.getaddrinfo)
    before = reactor.installNameResolver(CachingThreadedResolver(reactor, cache_size=2))
    yield names
    reactor.installNameResolver(before)
