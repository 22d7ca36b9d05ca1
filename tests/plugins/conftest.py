"""These tests need the dependency group `plugins`, which brings the real Scrapy, and Chromium and Redis on PATH."""

import pytest


@pytest.fixture
def shop(cli):
    """The command line, inside a Scrapy project `shop` that has no spider yet."""
    cli.add_scrapy_project()
    return cli
