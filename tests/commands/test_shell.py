"""The command `shell`, and `inspect_response`."""

import signal
import subprocess
import threading

import pytest

from tests.support.cli import COMMAND, refusal
from tests.support.ports import unused_port
from tests.support.site import Page, redirect


@pytest.fixture(autouse=True)
def _pages(site):
    site["/"], site["/old"], site["/new"] = "<title>Home</title>", redirect("/new"), "<title>New</title>"


def test_a_console_fetches_pages_and_outlives_a_failed_fetch(cli, site):
    lines = [
        "print(response.css('title::text').get())",
        f"fetch('http://127.0.0.1:{unused_port()}')",
        f"fetch('{site / 'old'}', redirect=False); print(response.status)",
        "fetch(request.replace(method='POST', meta={})); print(response.url)",
    ]
    done = cli("shell", "--nolog", f"127.0.0.1:{site.port}", input="\n".join(lines) + "\n")
    assert done.stdout.replace(">>> ", "").split() == ["Home", "302", site / "new"]
    assert "DownloadConnectionRefusedError" in done.stderr
    assert f"[s]   response    <200 {site.url}" in done.stderr
    assert (site.hit("/old").method, done.returncode) == ("POST", 0)


def test_an_expression_is_printed_for_a_local_file(cli):
    cli.write("my page.html", "<p>tea</p>")
    assert cli("shell", "./my page.html", "-c", "response.css('p::text').get()").stdout == "tea\n"
    assert "No such file" in refusal(cli("shell", "--nolog", "./other.html", "-c", "1"))
    assert "NameError" in refusal(cli("shell", "-c", "respones"))


def test_a_project_adds_its_own_objects_and_its_spider_is_used(cli, site):
    cli.add_scrapy_project()
    cli.add_settings(COMMANDS_MODULE="shop.commands", CLOSESPIDER_PAGECOUNT=1)
    cli.spider("allowed_domains = ['127.0.0.1']")
    cli.write(
        "shop/commands/shell.py",
        """
        from scrapy.commands.shell import Command

        class Mine(Command):
            def update_vars(self, vars):
                vars["title"] = vars["response"].css("title::text").get()
        """,
    )
    code = f"title, fetch(scrapy.Request('{site / 'new'}')), title, spider.name"
    assert cli("shell", site.url, "-c", code).stdout == "('Home', None, 'New', 'tea')\n"


def test_a_crawl_that_cannot_start_is_reported(cli):
    assert "no.Such" in refusal(cli("shell", "-s", 'EXTENSIONS={"no.Such": 1}', "-c", "1"))


def test_ctrl_c_ends_a_fetch_that_gets_no_answer(cli, site):
    site["/stuck"] = Page(until=threading.Event())
    with subprocess.Popen([*COMMAND, "shell", "--nolog", site / "stuck"], cwd=cli.folder) as process:
        site.wait_for_hits(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_the_chosen_console_is_used_if_it_is_installed(cli, monkeypatch):
    cli.write("bpython.py", "def embed(locals_, banner):\n    print('bpython has', locals_['spider'].name)")
    monkeypatch.setenv("CRAWLFRAME_PYTHON_SHELL", "nope, bpython")
    done = cli("shell", "--nolog", input="")
    assert done.stdout == "bpython has default\n"
    assert "The console 'nope' is not available" in done.stderr


def test_a_callback_opens_a_console_and_the_crawl_goes_on_after_it(cli, site):
    cli.spider(
        f"""
        start_urls = ["{site.url}"]

        async def parse(self, response):
            from crawlframe.shell import inspect_response

            inspect_response(response, self)
            yield {{"seen": self.seen}}
            yield response.follow("new")
        """,
        "tea.py",
    )
    lines = [
        "import asyncio; spider.seen = asyncio.run(asyncio.sleep(0, response.css('title::text').get()))",
        "exit()",
        "spider.seen = [response.url, 'fetch' in globals()]",
    ]
    cli("runspider", "tea.py", "-o", "items.json", input="\n".join(lines) + "\n")
    assert cli.json("items.json") == [{"seen": "Home"}, {"seen": [site / "new", False]}]
