"""A reply with no length ends with its connection, and is whole only if that ends in order."""

import os
import socket
import struct
import threading
import time
from contextlib import suppress

import pytest

from crawlframe import Request
from crawlframe.exceptions import DownloadError, ResponseDataLossError
from tests.support import crawling
from tests.support.clients import fetch
from tests.support.tls import server_context, trusted

__all__ = ["fetch", "trusted"]


def close(client):
    client.close()


def reset(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def alert_and_reset(client):
    client.settimeout(0.2)
    with suppress(OSError):  # the client need not answer the alert
        client.unwrap()
    reset(client)


def garble(client):
    os.write(client.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
    client.close()


@pytest.fixture
def serve(trusted):
    """Gives the URL of a server that sends "first half" to its first client, and then calls `end`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer(scheme, end):
            client = listener.accept()[0]
            client = server_context().wrap_socket(client, server_side=True) if scheme == "https" else client
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\nfirst half")
            time.sleep(0.2)  # a reset discards what the client has not read yet
            end(client)

        def start(scheme, end):
            threading.Thread(target=answer, args=(scheme, end), daemon=True).start()
            return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


@pytest.mark.parametrize(("scheme", "end"), [("http", reset), ("https", reset), ("https", garble)])
async def test_a_cut_reply_fails_and_replaces_no_file(fetch, serve, scheme, end, tmp_path):
    (path := tmp_path / "old.txt").write_text("whole")
    result = await fetch(Request(serve(scheme, end), meta={"download_to": path}))
    assert (type(result.error), path.read_text()) == (ResponseDataLossError, "whole")


async def test_a_cut_reply_can_be_taken_as_it_is(fetch, serve):
    response = (await fetch(serve("http", reset), DOWNLOAD_FAIL_ON_DATALOSS=False)).response
    assert (response.body, response.flags) == (b"first half", ["dataloss"])


@pytest.mark.parametrize(("scheme", "end"), [("http", close), ("https", close), ("https", alert_and_reset)])
async def test_an_orderly_end_is_enough_as_in_a_browser(fetch, serve, scheme, end):
    response = (await fetch(serve(scheme, end))).response
    assert (response.body, response.flags) == (b"first half", ["partial"])


async def test_a_cut_page_fails_in_a_browser(serve):
    settings = {"DOWNLOAD_SESSIONS": {"default": {"kind": "browser"}}, "RETRY_ENABLED": False}
    assert isinstance((await crawling.fetch(serve("http", reset), **settings)).error, DownloadError)
