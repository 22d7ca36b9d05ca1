"""What `import scrapy` gives under the alias, and what it leaves alone without it."""

import pytest

from tests.support.site import Page


def test_every_added_name_can_be_imported(aliased):
    done = aliased("""
        from importlib import import_module
        from crawlframe.compat.names import NAMES, WITH_LOGGER
        wanted = [(import_module("scrapy." + module), name) for module in NAMES for name in NAMES[module]]
        wanted += [(import_module("scrapy." + module), "logger") for module in WITH_LOGGER]
        wanted += [(import_module("scrapy.utils.boto"), "is_botocore_available")]
        print([name for module, name in wanted if not hasattr(module, name)], len(wanted) > 50)
    """)
    assert done.stdout == "[] True\n"


def test_each_way_of_importing_reaches_the_same_objects(aliased):
    done = aliased("""
        import scrapy, crawlframe.exceptions, itemloaders.processors, w3lib.url
        from scrapy.selector import unified
        from scrapy.loader.processors import *
        print(
            scrapy.exceptions is crawlframe.exceptions,
            scrapy.utils.url.canonicalize_url is w3lib.url.canonicalize_url,
            scrapy.spiderloader.SpiderLoader.__module__ == "crawlframe.spiderloader",
            unified.Selector is scrapy.Selector,
            TakeFirst is itemloaders.processors.TakeFirst,
            scrapy.version_info == (2, 19, 0) != crawlframe.version_info,
        )
    """)
    assert done.stdout.split() == ["True"] * 6


def test_what_is_missing_is_named(aliased):
    done = aliased("""
        import scrapy
        for code in ("import scrapy.contrib", "scrapy.utils.url.nope", "scrapy.nope", "from scrapy.utils import nope"):
            try:
                exec(code)
            except Exception as error:
                print(type(error).__name__, str(error).partition(" (")[0])
    """)
    assert done.stdout.splitlines() == [
        "ModuleNotFoundError crawlframe has no counterpart of scrapy.contrib",
        "AttributeError crawlframe has no counterpart of scrapy.utils.url.nope",
        "AttributeError crawlframe has no counterpart of scrapy.nope",
        "ImportError cannot import name 'nope' from 'crawlframe.utils'",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "import crawlframe.utils.reqser",
        "from crawlframe.utils.misc import create_instance",
        "crawlframe.signals.item_passed",
    ],
)
def test_old_names_do_not_exist_without_the_alias(cli, code):
    done = cli.python("-c", f"import crawlframe.compat; {code}")
    assert done.returncode == 1
    assert code.replace(".", " ").split()[-1] in done.stderr.splitlines()[-1]


def test_tables_are_spelt_as_in_scrapy_and_either_spelling_switches_off(aliased):
    done = aliased("""
        from scrapy.settings import Settings
        from scrapy.utils.conf import build_component_list
        name, retry = "DOWNLOADER_MIDDLEWARES", ".downloadermiddlewares.retry.RetryMiddleware"
        print(Settings()[name + "_BASE"]["scrapy" + retry])
        for entries in (
            build_component_list(Settings({name: {"scrapy" + retry: None}}).getwithbase(name)),
            Settings({name: {"crawlframe" + retry: None}}).component_list(name),
        ):
            print(len(Settings().component_list(name)) - len(entries), retry in str(entries))
    """)
    assert done.stdout.splitlines() == ["550", "1 False", "1 False"]


def test_a_crawlframe_project_can_keep_its_own_defaults(project, site):
    settings = "import crawlframe.compat\ncrawlframe.compat.install(scrapy_defaults=False)\n"
    project.write("shop/settings.py", settings + project.read("shop/settings.py"))
    project.spider(f"""
        start_urls = [{site.url!r}]
        def parse(self, response):
            import scrapy.settings
            print(isinstance(response, scrapy.http.Response), scrapy.settings.Settings()["STRICT_COMPONENTS"])
    """)
    site["/"] = "tea"
    assert project("crawl", "tea").stdout == "True True\n"


@pytest.mark.parametrize("handler", ["_httpx.HttpxDownloadHandler", "_aiohttp.AiohttpDownloadHandler"])
def test_settings_may_name_what_is_left_out(aliased, site, handler):
    site["/"] = Page("tea")
    done = aliased(f"""
        import scrapy
        class Tea(scrapy.Spider):
            start_urls = [{site.url!r}]
            def parse(self, response):
                print(response.text)
        crawl(
            Tea,
            DOWNLOAD_HANDLERS={{"http": "scrapy.core.downloader.handlers.{handler}"}},
            EXTENSIONS={{
                "scrapy.extensions.telnet.TelnetConsole": 1, "scrapy.extensions.remote_control.RemoteControl": 2
            }},
            TELNETCONSOLE_ENABLED=True,
            TELNETCONSOLE_PORT=[6023],
            REMOTE_CONTROL_ENABLED=False,
        )
    """)
    assert done.stdout == "tea\n"
    assert "so it uses its own HTTP client" in done.stderr
    assert "crawlframe has no telnet console" in done.stderr
    assert "has no remote control" not in done.stderr


def test_the_pytest_plugin_runs_a_scrapy_project_s_tests(cli):
    cli.write("conftest.py", "import scrapy")
    cli.write(
        "test_tea.py",
        """
        from scrapy.http import HtmlResponse
        from scrapy.utils.test import TestSpider

        def test_title():
            assert HtmlResponse("http://tea.test", body=b"<p>tea").css("p::text").get() == "tea"
            assert HtmlResponse.__module__.startswith("crawlframe.")
        """,
    )
    done = cli.python("-m", "pytest", "-p", "crawlframe.compat.pytest_plugin", "-p", "no:twisted")
    assert done.returncode == 0, done.stdout
    assert "stands in for Scrapy 2.19.0" in done.stdout
    assert " 1 passed in " in done.stdout
