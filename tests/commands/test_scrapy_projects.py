"""The command line in a project that was written for Scrapy."""

import os

import pytest

from tests.support.cli import refusal

SPIDER = """
    import os

    import scrapy

    class Tea(scrapy.Spider):
        name = "tea"

        def start_requests(self):
            yield scrapy.Request(self.url)

        def parse(self, response):
            yield {"title": response.css("title::text").get(), "agent": self.settings["USER_AGENT"].split("/")[0]}
"""


@pytest.fixture
def old(cli, site):
    site["/"] = "<title>Home</title>"
    cli.add_scrapy_project()
    cli.write("shop/spiders/tea.py", SPIDER)
    return cli


def test_a_scrapy_project_crawls_unedited_with_scrapys_defaults(old, site):
    done = old("crawl", "tea", "-a", f"url={site.url}", "-o", "items.json", cwd="shop/spiders")
    assert done.returncode == 0, done.stderr
    assert old.json("shop/spiders/items.json") == [{"title": "Home", "agent": "Scrapy"}]


def test_an_installed_scrapy_is_passed_over(old):
    old.write("scrapy/__init__.py", "raise SystemExit('the other one')")
    assert old("list").stdout == "tea\n"


def test_the_environment_chooses_the_settings(old, monkeypatch):
    old.write("other.py", "import os, scrapy\nBOT_NAME = os.environ['SCRAPY_SETTINGS_MODULE']")
    old.write("scrapy.cfg", old.read("scrapy.cfg") + "second = other\n")
    monkeypatch.setenv("SCRAPY_PROJECT", "second")
    assert old("settings", "--get", "BOT_NAME").stdout == "other\n"
    monkeypatch.setenv("SCRAPY_PROJECT", "third")
    assert "needs a line `third = PACKAGE.settings`" in old("list").stderr
    (old.folder / "scrapy.cfg").unlink()
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "shop.settings")
    assert old("list").stdout == "tea\n"


def test_a_config_file_that_names_no_settings_gives_the_defaults(cli):
    cli.write("scrapy.cfg", "[deploy]\nurl = http://localhost/%20\n")
    assert cli("settings", "--get", "BOT_NAME").stdout == "scrapybot\n"
    cli.write("scrapy.cfg", "no section")
    assert "Cannot read scrapy.cfg" in refusal(cli("version"))


@pytest.fixture
def libraries(cli, monkeypatch):
    """Install a plugin of Scrapy's, and a Scrapy that must not be imported."""
    cli.write("site-packages/plugin.py", "from scrapy import Spider")
    cli.write("site-packages/scrapy/__init__.py", "raise SystemExit('the other one')")
    monkeypatch.setenv("PYTHONPATH", str(cli.folder / "site-packages"), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("script", "workers"),
    [("tea.py", 1), ("indirect.py", 1), ("packaged.py", 1), ("late.py", 1), ("late.py", 2), ("by_name.py", 1)],
)
def test_runspider_takes_a_file_that_imports_scrapy(cli, site, libraries, script, workers):
    site["/"] = "<title>Home</title>"
    cli.write("late.py", f"\n    import itemadapter, plugin{SPIDER}")
    cli.write("by_name.py", SPIDER.replace("import scrapy", "scrapy = __import__('importlib').import_module('scrapy')"))
    cli.write("tea.py", SPIDER)
    cli.write("indirect.py", "import tea\nclass Green(tea.Tea):\n    pass")
    cli.write("packaged.py", "from common import base\nclass Green(base.Tea):\n    pass")
    cli.write("common/base.py", "from .inner.tea import Tea")
    cli.write("common/inner/tea.py", SPIDER)
    done = cli("runspider", "-a", f"url={site.url}", script, "-o", "items.json", f"--workers={workers}")
    assert done.returncode == 0, done.stderr
    assert cli.json("items.json") == [{"title": "Home", "agent": "Scrapy"}]


@pytest.mark.parametrize(
    "mention",
    ['"""\nimport scrapy\n"""', "if not __name__: import scrapy", "import itemadapter", "import plugin"],
)
def test_runspider_keeps_our_defaults_for_a_file_that_does_not_import_scrapy_itself(cli, libraries, mention):
    cli.spider(mention + '\nasync def start(self):\n    yield {"bot": self.settings["BOT_NAME"]}', "t.py")
    assert cli("runspider", "t.py", "-o", "-").stdout == '{"bot": "crawlframebot"}\n'


@pytest.mark.parametrize("folder", ["importlib-notes", "itemadapter"])
def test_the_name_of_a_scripts_folder_does_not_decide_its_defaults(cli, site, folder):
    site["/"] = "<title>Home</title>"
    cli.write(f"work/{folder}/tea.py", SPIDER.replace("import os", "import itemadapter"))
    done = cli("runspider", f"work/{folder}/tea.py", "-a", f"url={site.url}", "-o", "-")
    assert done.stdout == '{"title": "Home", "agent": "Scrapy"}\n', done.stderr


def test_runspider_reads_the_scrapy_cfg_of_the_home_folder_for_a_file_that_imports_scrapy(cli, site, monkeypatch):
    site["/"] = "<title>Home</title>"
    monkeypatch.setenv("HOME", str(cli.folder / "home"))
    cli.write("home/.scrapy.cfg", "[settings]\ndefault = mine")
    cli.write("mine.py", "import scrapy\nUSER_AGENT = 'mine/1'\nFEED_EXPORT_FIELDS = ['title']")
    cli.write("tea.py", SPIDER)
    done = cli("runspider", "tea.py", "-a", f"url={site.url}", "-s", "FEED_EXPORT_FIELDS=agent", "-o", "-")
    assert done.stdout == '{"agent": "mine"}\n', done.stderr


def test_a_script_gets_the_projects_settings_and_can_run_commands(old):
    script = """if True:
        import crawlframe.compat
        crawlframe.compat.install()
        from scrapy.cmdline import execute
        from scrapy.utils.project import get_project_settings
        print(get_project_settings()["BOT_NAME"])
        execute("scrapy list".split())
    """
    assert old.python("-c", script, cwd="shop").stdout == "shop\ntea\n"


def test_genspider_writes_a_spider_that_imports_scrapy(old):
    assert old("genspider", "green", "shop.test").returncode == 0
    assert old.read("shop/spiders/green.py").startswith("import scrapy\n")
    assert old("list").stdout == "green\ntea\n"
    assert "holds a project already" in refusal(old("startproject", "new", "."))


def test_packages_add_commands_through_scrapys_entry_points(old):
    old.write("extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    old.write("extra-1.dist-info/entry_points.txt", "[scrapy.commands]\ncount = extra:Count\n")
    old.write(
        "extra.py",
        """
        from scrapy.commands import ScrapyCommand

        class Count(ScrapyCommand):
            def run(self, args, opts):
                print(len(self.crawler_process.spider_loader.list()))
        """,
    )
    assert old("count").stdout == "1\n"
