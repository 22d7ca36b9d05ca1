"""Runs a Scrapy project's tests on crawlframe: `pytest -p crawlframe.compat.pytest_plugin`."""

from crawlframe.compat import SCRAPY_VERSION, install
from crawlframe.version import __version__

# On import, not in a hook: other plugins and conftest files may import Scrapy before any hook is called.
install()


def pytest_report_header() -> str:
    return f"crawlframe {__version__} stands in for Scrapy {SCRAPY_VERSION}"
