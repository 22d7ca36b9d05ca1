"""Creating a project, and the commands that do not crawl."""

import re

import pytest

import crawlframe
from tests.support.cli import refusal
from tests.support.site import links


@pytest.mark.parametrize(("template", "titles"), [("basic", ["Home"]), ("crawl", ["Tea"])])
def test_a_new_project_crawls_from_any_folder_below_it(project, site, template, titles):
    site["/"], site["/tea"] = "<title>Home</title>" + links("tea"), "<title>Tea</title>"
    assert project("genspider", "-t", template, "my-shop", site.url).returncode == 0
    assert project("list", cwd="shop/spiders").stdout == "my-shop\n"
    assert project("crawl", "my-shop", "-o", "items.json", cwd="shop").returncode == 0
    assert [item["title"] for item in project.json("shop/items.json")] == titles


def test_the_components_of_a_new_project_work_as_they_are(project, site):
    site["/"] = "<title>Home</title>"
    project.write(
        "shop/settings.py", re.sub(r"# (\w+_(PIPELINES|MIDDLEWARES))", r"\1", project.read("shop/settings.py"))
    )
    project.spider(f"""
        start_urls = ["{site.url}"]
        def parse(self, response):
            from shop.items import ShopItem
            yield ShopItem("u")
    """)
    done = project("crawl", "tea", "-o", "items.json")
    assert project.json("items.json") == [{"url": "u", "title": None}]
    assert all(f"Shop{name}'" in done.stderr for name in ("Pipeline", "DownloaderMiddleware", "SpiderMiddleware"))
    assert "WARNING" not in done.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("my-shop", "cannot name"), ("class", "cannot name"), ("json", "exists already")]
)
def test_a_bad_project_name_is_refused_and_nothing_is_written(cli, name, cause):
    assert cause in refusal(cli("startproject", name))
    assert list(cli.folder.iterdir()) == []


def test_existing_files_are_never_overwritten(cli):
    cli.write("a/shop/items.py", "mine")
    assert "a/shop/items.py" in refusal(cli("startproject", "shop", "a"))
    cli.write("b/.gitignore", "mine")
    assert cli("startproject", "shop", "b").returncode == 0
    assert "holds a project already" in refusal(cli("startproject", "other", "b"))
    assert cli("genspider", "tea", "shop.test", cwd="b").returncode == 0
    assert "--force" in refusal(cli("genspider", "tea", "other.test", cwd="b"))
    assert (cli.read("a/shop/items.py"), cli.read("b/.gitignore")) == ("mine", "mine")
    assert '["https://shop.test"]' in cli.read("b/shop/spiders/tea.py")


def test_genspider_writes_valid_python_whatever_the_url_holds(cli):
    assert cli("genspider", "1st.shop", 'shop.test/a"b\\?q="').returncode == 0
    assert cli.python("-c", "from a1st_shop import *; print(A1stShopSpider.start_urls[0])").stdout.startswith(
        "https://shop.test/a%22b"
    )
    assert "There are: basic, crawl, csvfeed, xmlfeed" in refusal(cli("genspider", "-t", "nope", "x", "shop.test"))


def test_settings_shows_the_value_that_would_apply(project, monkeypatch):
    assert project("settings", "--get", "BOT_NAME").stdout == "shop\n"
    assert project("settings", "--getlist", "A", "-s", "A=x,y=z").stdout == "['x', 'y=z']\n"
    assert "DOWNLOAD_DELAY = 0\n" in project("settings").stdout
    project.write("other.py", "BOT_NAME = 'other'")
    project.write("crawlframe.cfg", "\ufeff" + project.read("crawlframe.cfg") + "second = 'other'  # a note\n")
    monkeypatch.setenv("CRAWLFRAME_PROJECT", "second")
    assert project("settings", "--get", "BOT_NAME").stdout == "other\n"
    monkeypatch.setenv("CRAWLFRAME_PROJECT", "third")
    assert "needs a line `third = PACKAGE.settings`" in refusal(project("list"))


def test_version_and_the_overview(cli):
    assert cli("version").stdout == f"crawlframe {crawlframe.__version__}\n"
    assert "Twisted" in cli("version", "-v").stdout
    listed = [line.split()[0] for line in cli().stdout.split("Available commands:\n")[1].split("\n\n")[0].splitlines()]
    assert listed == sorted(listed)
    assert {"bench", "check", "crawl", "doctor", "fetch", "shell", "version"} < set(listed)
    assert "_trial" not in listed


def test_a_project_can_add_and_replace_commands(project):
    project.add_settings(COMMANDS_MODULE="shop.commands")
    project.write("shop/commands/__init__.py", "")
    for name in ("greet", "version"):
        project.write(
            f"shop/commands/{name}.py",
            """
            from crawlframe.commands import ScrapyCommand

            class Greeter(ScrapyCommand):
                default_settings = {"WORD": "hello", "BOT_NAME": "outranked"}

                def short_desc(self):
                    return "Say hello"

                def run(self, args, opts):
                    print(self.settings["WORD"], self.settings["BOT_NAME"], *args)
                    self.exitcode = 7
            """,
        )
    done = project("greet", "you")
    assert (done.stdout, done.returncode) == ("hello shop you\n", 7)
    assert project("version").stdout == "hello shop\n"
    assert "greet         Say hello" in project().stdout


def test_settings_calls_no_setting_a_typo_that_the_project_reads(project):
    project.add_settings(USER_AGENTS=["a"], DOWNLOAD_DELEY=1)
    project.spider("def parse(self, response): self.settings.getlist('USER_AGENTS')")
    assert project("settings").stderr == (
        "Unknown setting DOWNLOAD_DELEY (from the project). Did you mean DOWNLOAD_DELAY?\n"
    )
