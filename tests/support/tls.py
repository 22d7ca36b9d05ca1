"""A CA for loopback servers. The fixture `trusted` has crawls trust it, in this process and in those that it starts."""

import ssl

import pytest
import trustme

AUTHORITY = trustme.CA()


def server_context(*names, authority=AUTHORITY, **dates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names or ["127.0.0.1"], **dates).configure_cert(context)
    return context


def trust(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.getbasetemp() / "authority.pem"
    AUTHORITY.cert_pem.write_to_path(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)


@pytest.fixture
def trusted(tmp_path_factory, monkeypatch):
    trust(tmp_path_factory, monkeypatch)
