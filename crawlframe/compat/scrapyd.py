"""Runs a Scrapyd's jobs on crawlframe: put `runner = crawlframe.compat.scrapyd` in its config."""

import runpy

from crawlframe.compat import install

if __name__ == "__main__":
    install()
    # Scrapyd's own runner activates the project's egg, and then calls `scrapy.cmdline.execute`.
    runpy.run_module("scrapyd.runner", run_name="__main__")
