"""Installing a reactor."""

import sys

import pytest

from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor
from tests.support.tls import server_context, trusted

__all__ = ["trusted"]


def test_a_missing_uvloop_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvloop", None)
    monkeypatch.delitem(sys.modules, "twisted.internet.reactor")
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[uvloop\]"):
        install_reactor(ASYNCIO_REACTOR, "uvloop.Loop")


@pytest.fixture
def secure(sites, trusted):
    return sites(tls=server_context(), default="green tea")


def test_a_crawl_from_the_command_line_speaks_tls(cli, secure):
    cli.spider(f"start_urls = [{secure.url!r}]\ndef parse(self, response): yield {{'text': response.text}}", "tea.py")
    cli("runspider", "tea.py", "-o", "a.json")
    assert cli.json("a.json") == [{"text": "green tea"}]


OWN_CLIENT = """
import sys
from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor
install_reactor(ASYNCIO_REACTOR)
from twisted.internet import protocol, reactor, ssl

way, port = sys.argv[1], int(sys.argv[2])

class Client(protocol.Protocol):
    def connectionMade(self):
        if way == "startTLS":
            self.transport.startTLS(ssl.CertificateOptions())
        self.transport.write(b"GET / HTTP/1.1\\r\\nHost: tea\\r\\nConnection: close\\r\\n\\r\\n")
    def dataReceived(self, data):
        sys.stdout.buffer.write(data)
    def connectionLost(self, reason):
        reactor.stop()

factory = protocol.ClientFactory.forProtocol(Client)
if way == "startTLS":
    reactor.connectTCP("127.0.0.1", port, factory)
else:
    reactor.connectSSL("127.0.0.1", port, factory, ssl.CertificateOptions())
reactor.run()
"""


@pytest.mark.parametrize("way", ["connectSSL", "startTLS"])
def test_the_reactor_speaks_tls_for_a_projects_own_client(cli, secure, way):
    done = cli.python("-c", OWN_CLIENT, way, str(secure.port))
    assert done.stdout.endswith("green tea"), done.stderr
