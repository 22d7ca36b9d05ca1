"""The alias where the real Scrapy is installed."""

import pytest

from tests.plugins.support import crawl

FROM_SCRAPY = "[name for name, module in sys.modules.items() if '/site-packages/scrapy/' in str(module)]"


def test_the_real_scrapy_is_installed_here(cli):
    assert "'scrapy.http'" in cli.python("-c", f"import sys, scrapy; print({FROM_SCRAPY})").stdout


def test_a_crawl_with_items_and_loaders_loads_none_of_it(shop, site):
    site["/"] = "<h1>Assam</h1>"
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import sys
        import itemadapter, itemloaders, parsel, scrapy
        from scrapy.loader import ItemLoader

        class Tea(scrapy.Item):
            name = scrapy.Field(output_processor="".join)
            loaded = scrapy.Field()

        class Teas(scrapy.Spider):
            name = "tea"
            start_urls = [{site.url!r}]

            def parse(self, response):
                loader = ItemLoader(Tea(), response=response)
                loader.add_css("name", "h1::text")
                item = itemadapter.ItemAdapter(loader.load_item())
                item["loaded"] = {FROM_SCRAPY}
                return item.item
        """,
    )
    assert crawl(shop)[0] == [{"name": "Assam", "loaded": []}]


@pytest.mark.parametrize("library", ["itemadapter", "itemloaders", "parsel"])
def test_a_library_that_looks_for_scrapy_may_be_imported_first(cli, library):
    cli.write(
        "run.py",
        f"""
        import {library}, crawlframe.compat
        crawlframe.compat.install()
        import itemadapter, scrapy

        class Tea(scrapy.Item):
            name = scrapy.Field()

        print(scrapy.Request is crawlframe.Request, itemadapter.ItemAdapter(Tea(name="Assam")).asdict())
        """,
    )
    done = cli.python("run.py")
    assert done.stdout == "True {'name': 'Assam'}\n", done.stderr


@pytest.mark.parametrize("line", ["import scrapy", "from scrapy import Spider", "from scrapy import signals"])
def test_install_names_the_module_that_has_the_real_scrapy_already(cli, line):
    cli.write("early.py", line)
    done = cli.python("-c", "import early, crawlframe.compat; crawlframe.compat.install()")
    assert "RuntimeError: Scrapy is imported already, by early. Call crawlframe.compat.install()" in done.stderr


def test_a_module_that_only_the_real_scrapy_has_is_not_mixed_in(cli):
    done = cli.python("-c", "import crawlframe.compat; crawlframe.compat.install(); import scrapy.core.http2")
    assert "crawlframe has no counterpart of scrapy.core.http2" in done.stderr


def test_a_crawlframe_project_is_told_how_to_use_a_plugin(project, site):
    site["/"] = "tea"
    project.add_settings(DOWNLOAD_HANDLERS={"http": "scrapy_impersonate.ImpersonateDownloadHandler"})
    project.spider(f"""
        def start_requests(self):
            yield Request({site.url!r}, meta={{"impersonate": "chrome"}})
        def parse(self, response):
            yield {{"flags": response.flags}}
    """)
    advice = "crawlframe.compat.install(scrapy_defaults=False)"
    assert advice in project("crawl", "tea").stderr
    project.write("shop/settings.py", f"import crawlframe.compat\n{advice}\n" + project.read("shop/settings.py"))
    assert crawl(project)[0] == [{"flags": ["impersonate"]}]


def test_the_pytest_plugin_comes_before_plugins_that_import_scrapy(cli):
    cli.write("test_tea.py", "import scrapy, crawlframe\ndef test(): assert scrapy.Spider is crawlframe.Spider")
    done = cli.python("-m", "pytest", "-p", "crawlframe.compat.pytest_plugin")
    assert "web-poet" in done.stdout.replace("_", "-")
    assert " 1 passed" in done.stdout, done.stdout
