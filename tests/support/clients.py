"""The `fetch` fixture, which runs a test with each HTTP/1.1 client."""

import pytest

from tests.support import crawling

CLIENTS = {
    "httptools": {"HTTP_CLIENT": "httptools"},
    "treq": {"HTTP_CLIENT": "treq"},
    "curl": {"DOWNLOAD_SESSIONS": {"default": {"kind": "impersonate"}}},
}
# A browser's profile has headers and TLS of its own: see tests/sessions/test_impersonate.py.
without_curl = pytest.mark.parametrize("fetch", ["httptools", "treq"], indirect=True)


@pytest.fixture(params=CLIENTS)
def fetch(request):
    def with_client(*requests, **settings):
        plain = {"RETRY_ENABLED": False, "HTTPERROR_ALLOW_ALL": True, **CLIENTS[request.param]}
        return crawling.fetch(*requests, **plain | settings)

    return with_client
