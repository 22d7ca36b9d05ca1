"""The log's set-up, seen from a script."""

import logging
import os
import sys

import pexpect
import pytest

from crawlframe.logformatter import LogFormatter
from tests.support.crawling import Yielder, crawl

SCRIPT = """
    import logging
    from crawlframe.utils.log import configure_logging

    logging.getLogger("httpx").setLevel("INFO")
    configure_logging({{"LOG_FORMAT": "%(name)s %(message)s", "PROGRESS_ENABLED": False, **{settings!r}}})
    logging.getLogger("crawlframe.core.engine").info("plain")
    logging.getLogger("shop.spiders").error("loud")
    logging.getLogger("hpack").debug("chatter")
    logging.getLogger("httpx").info("wanted")
"""


def on_terminal(cli, settings, **environment):
    cli.write("run.py", SCRIPT.format(settings=settings))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    return pexpect.run(f"{sys.executable} run.py", cwd=cli.folder, env=environment, encoding="utf-8").splitlines()


def test_a_terminal_gets_colors_by_level(cli):
    assert on_terminal(cli, {})[:2] == ["crawlframe.core.engine plain", "\x1b[31mshop.spiders loud\x1b[0m"]


@pytest.mark.parametrize(("settings", "environment"), [({"LOG_COLOR": False}, {}), ({}, {"NO_COLOR": "1"})])
def test_colors_can_be_refused(cli, settings, environment):
    assert on_terminal(cli, settings, **environment)[1] == "shop.spiders loud"


def test_a_log_file_gets_no_colors(cli):
    assert on_terminal(cli, {"LOG_FILE": "log"}) == []
    assert cli.read("log").splitlines()[1] == "shop.spiders loud"


def test_short_names_cut_only_ours_and_chatty_libraries_are_quiet_unless_asked(cli):
    cli.write("run.py", SCRIPT.format(settings={"LOG_SHORT_NAMES": True}))
    assert cli.python("run.py").stderr.splitlines() == ["crawlframe plain", "shop.spiders loud", "httpx wanted"]


@pytest.mark.parametrize(
    "answer",
    [{"msg": "90% done"}, {"msg": "%(n)d%% done", "args": {"n": 90}}, {"msg": "%(n)d%% done", "n": 90}],
)
async def test_a_log_formatter_may_give_its_values_in_any_of_the_usual_ways(answer, caplog):
    class Formatter(LogFormatter):
        def scraped(self, item, response, spider):
            return {"level": logging.WARNING, **answer}

    await crawl(Yielder, {"LOG_FORMATTER": Formatter}, outputs=[{"tea": 1}])
    assert "90% done" in caplog.messages
