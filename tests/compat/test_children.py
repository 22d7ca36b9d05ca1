"""The alias in child processes, and `crawlframe exec`."""

import json
import sys

import pytest

from tests.support.cli import refusal

WHO = "import scrapy.settings; print(scrapy.Request.__module__, scrapy.settings.Settings()['BOT_NAME'])"
SPIDER = """
import scrapy

class Tea(scrapy.Spider):
    name = "tea"
    start_urls = ["data:,assam"]
    def parse(self, response):
        yield {"tea": response.text}
"""


def test_the_children_of_a_script_have_the_alias(aliased):
    done = aliased(f"""
        import subprocess, sys
        subprocess.run([sys.executable, "-c", {WHO!r}], check=True)
        subprocess.run(["scrapy", "version"], check=True)
    """)
    assert done.stdout.startswith("crawlframe.http.request scrapybot\ncrawlframe ")


@pytest.mark.parametrize(
    "program", [["scrapy"], [sys.executable, "-m", "scrapy.cmdline"]], ids=["scrapy", "-m scrapy.cmdline"]
)
def test_exec_gives_a_program_its_arguments_as_they_are(cli, program):
    cli.write("tea.py", SPIDER)
    done = cli("exec", "--", *program, "runspider", "tea.py", "-o", "-:json", "--workers", "2")
    assert (done.returncode, json.loads(done.stdout)) == (0, [{"tea": "assam"}]), done.stderr


def test_exec_loads_no_project_and_ends_as_its_program_does(cli):
    cli.add_scrapy_project()
    cli.write("shop/settings.py", "1 / 0")
    done = cli("exec", "--", "sh", "-c", 'echo "$SCRAPY_SETTINGS_MODULE$0"; exit 7', "--help")
    assert (done.returncode, done.stdout) == (7, "--help\n")


def test_a_crawlframe_project_keeps_its_defaults_under_exec(project):
    assert project("exec", "--", sys.executable, "-c", WHO).stdout == "crawlframe.http.request crawlframebot\n"


def test_a_program_that_does_not_import_scrapy_gets_no_alias(cli):
    code = "import itemadapter, crawlframe.settings as s; print(s.Settings()['BOT_NAME'])"
    assert cli("exec", "--", sys.executable, "-c", code).stdout == "crawlframebot\n"


def test_a_python_without_crawlframe_keeps_its_own_scrapy_and_says_so(cli):
    cli.write("other/scrapy.py", "who = 'the real one'")
    code = "import sys; sys.path[0] = 'none'; sys.path.append('other'); import scrapy; print(scrapy.who)"
    done = cli("exec", "--", sys.executable, "-S", "-c", code, env={"PYTHONPATH": ""})
    assert done.stdout == "the real one\n", done.stderr
    assert "crawlframe is not installed for" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["--", "no-such-tool"], 127, "Cannot run no-such-tool"), (["--"], 2, "name a command"), (["ls"], 2, "put --")],
)
def test_exec_says_why_it_cannot_run(cli, arguments, status, message):
    assert message in refusal(cli("exec", *arguments), status)
