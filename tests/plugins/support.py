"""Crawling in a Scrapy project, and running the servers that plugins need."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.servers import eventually


def crawl(shop, *arguments):
    """Run the spider `tea`, check that crawlframe ran it and logged no error, and give its items and its log."""
    done = shop("crawl", "tea", "-O", "items.jl", *arguments, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "INFO: crawlframe " in done.stderr
    assert " ERROR: " not in done.stderr, done.stderr
    return [json.loads(line) for line in shop.read("items.jl").splitlines()], done.stderr


@contextmanager
def serving(command, port, folder):
    """Run a server until the block ends. The block starts once it listens."""

    def listens():
        assert server.poll() is None, (folder / "server.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            eventually(listens)
            yield
        finally:
            server.terminate()
