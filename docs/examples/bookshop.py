"""The same as `python -m crawlframe.demo.bookshop`."""

import runpy

runpy.run_module("crawlframe.demo.bookshop", run_name="__main__")
