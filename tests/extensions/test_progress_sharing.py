"""The progress line, on a terminal that something else writes to."""

import os
import sys

import pexpect
import pytest

SPIDER = """
    start_urls = ["data:,"]

    def __init__(self, debug=False):
        if debug:
            __import__("bdb")
            __import__("sys").settrace(lambda *event: None)

    def parse(self, response):
        yield {"a": 1}
"""


@pytest.mark.parametrize(("flags", "has_line"), [("", True), ("-o -", False), ("-a debug=1", False)])
def test_the_line_gives_way_to_a_feed_and_to_a_debugger_and_the_summary_stays(cli, flags, has_line):
    cli.spider(SPIDER, "tea.py")
    command = f"{sys.executable} -m crawlframe runspider tea.py {flags}"
    shown = pexpect.run(command, cwd=cli.folder, env=os.environ | {"TERM": "xterm"}, encoding="utf-8", timeout=60)
    assert (" queued, " in shown, "1 page, 1 item" in shown) == (has_line, True), shown
