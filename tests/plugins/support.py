"""Crawling in a Scrapy project, and running the servers that plugins need."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest


def crawl(shop, *arguments):
    """Run the spider `tea`, check that crawlframe ran it and logged no error, and give its items and its log."""
    done = shop("crawl", "tea", "-O", "items.jl", *arguments, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "INFO: crawlframe " in done.stderr
    assert " ERROR: " not in done.stderr, done.stderr
    return [json.loads(line) for line in shop.read("items.jl").splitlines()], done.stderr


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH. On Debian: apt-get install {name}")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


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
