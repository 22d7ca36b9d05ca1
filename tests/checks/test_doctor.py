"""The command `doctor`."""

import re

import pytest

from tests.support.cli import refusal


@pytest.fixture
def shop(cli):
    cli.add_scrapy_project()
    return cli


def findings(done):
    """Give what was said of each place."""
    assert "Traceback" not in done.stderr, done.stderr
    pairs = re.findall(r"^(\S+): ((?:error|warning): .*)", done.stdout, re.MULTILINE)
    assert len(dict(pairs)) == len(pairs), done.stdout
    return dict(pairs)


def assert_found(done, expected):
    found = findings(done)
    assert sorted(found) == sorted(expected), done.stdout
    for place, pattern in expected.items():
        assert re.match(pattern, found[place]), found[place]


def test_a_new_project_is_healthy(project):
    project.write("shop/settings.py", re.sub(r"# (\w+_(PIPEL|MIDDLEW))", r"\1", project.read("shop/settings.py")))
    project.spider("pass")
    done = project("doctor", "--strict")
    assert (done.stdout, done.returncode) == ("Checked 7 files, 1 spider, 3 components: 0 errors, 0 warnings\n", 0)


def test_what_is_not_provided_is_found_wherever_it_is_used(cli):
    cli.write(
        "script.py",
        """\
        import scrapy as s
        from scrapy import Reqest, signals
        raise SystemExit("this file is not to be run")

        def late(item):
            from scrapy.extensions import telnet
            telnet.TelnetConsole
            return s.foo, s.Request.from_curl, s.exceptions.DropItem(), s.Request("data:,").anything

        def other(signals):
            s.patched = signals.connect

        signals.spider_opend
        try:
            from scrapy.gone import old
        except ImportError:
            old = None
        import scrapy_plugin.anything
        """,
    )
    cli.write("env/pyvenv.cfg", "")
    cli.write("env/lib/module.py", "import scrapy.nothing")
    done = cli("doctor", ".")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Checked 1 file: 3 errors, 2 warnings")
    assert_found(
        done,
        {
            "script.py:2": r"error: crawlframe does not provide scrapy.Reqest. Did you mean Request\?",
            "script.py:6": "warning: .* leaves out the telnet console on purpose",
            "script.py:8": r"error: .* scrapy\.foo\.$",
            "script.py:13": "error: .* Did you mean spider_opened",
            "script.py:15": "warning: .* scrapy.gone.old",
        },
    )
    assert "Name the files" in refusal(cli("doctor"), 2)


def test_settings_are_reviewed_for_the_project_and_each_spider(shop):
    shop.add_settings(DOWNLOAD_DELEY=1, TELNETCONSOLE_ENABLED=False, TEA_KIND="green", FORGOTTEN=1, PLUGIN_KEY="k")
    shop.add_settings(EXTENSIONS={"plugin.Extension": 1, "scrapy.extensions.telnet.TelnetConsole": None})
    shop.write(".libs/plugin.py", "class Extension:\n    key = 'PLUGIN_KEY'")
    shop.write("shop/__init__.py", "import sys\nsys.path.append('.libs')\nprint('noise')")
    shop.spider("""\
        custom_settings = {
            "TWISTED_REACTOR_ENABLED": False,
        }
        def parse(self, response):
            self.settings["TEA_KIND"]
    """)
    done = shop("doctor")
    assert_found(
        done,
        {
            "shop/settings.py:5": "warning: .* Did you mean DOWNLOAD_DELAY",
            "shop/settings.py:8": "warning: Unknown setting FORGOTTEN",
            "shop/spiders/tea.py:6": r"warning: .*\(from the spider\) has no effect",
        },
    )
    assert (done.returncode, shop("doctor", "--strict").returncode) == (0, 1)


def test_a_file_that_is_not_python_is_an_error_only_if_the_project_imports_it(shop):
    shop.write("tools/template.py", "{% for name in names %}")
    done = shop("doctor")
    assert_found(done, {"tools/template.py:1": "warning: It is not checked: SyntaxError"})
    assert (done.returncode, shop("doctor", "tools/template.py").returncode) == (0, 1)
    shop.write("shop/spiders/tea.py", "import tools.template")
    assert_found(shop("doctor"), {"tools/template.py:1": "error: .*SyntaxError"})


def test_a_setting_that_the_project_or_a_plugin_reads_is_no_typo(shop):
    shop.add_settings(USER_AGENTS=["a"], DOWNLOAD_DELAYS=[1], EXTENSIONS={"plugin.Extension": 1})
    shop.write("shop/settings.py", shop.read("shop/settings.py") + "import os\nLOG_LEVELS = os.getenv('LOG_LEVELS')")
    shop.write(".libs/plugin.py", "class Extension:\n    def delays(self): return self.settings['DOWNLOAD_DELAYS']")
    shop.write("shop/__init__.py", "import sys\nsys.path.append('.libs')")
    shop.spider("def parse(self, response): self.settings.getlist('USER_AGENTS')")
    assert_found(shop("doctor"), {"shop/settings.py:9": "warning: Unknown setting LOG_LEVELS .* Did you mean"})


def test_a_crawlframe_project_is_told_that_it_has_no_alias(project):
    project.spider("def parse(self, response):\n    import scrapy")
    assert_found(project("doctor"), {"shop/spiders/tea.py:6": "error: .* `scrapy` is not crawlframe"})
    project.write("shop/__init__.py", "import crawlframe.compat\ncrawlframe.compat.install(scrapy_defaults=False)")
    assert_found(project("doctor"), {})


def test_malformed_values_are_errors(shop):
    shop.add_settings(DOWNLOAD_DELAY="soon", FEEDS={"a": {"format": "jsno"}}, ITEM_PIPELINES={})
    shop.spider("custom_settings = {'FEEDS': 3}")
    assert_found(
        shop("doctor"),
        {
            "shop/settings.py:5": "error: .* must be a number, not 'soon'",
            "shop/settings.py:6": "error: .* the format 'jsno' is unknown. FEED_EXPORTERS has .* json,",
            "shop/spiders/tea.py:5": "error: .* FEEDS .* must be a dict",
        },
    )


def test_what_a_crawl_would_refuse_to_build_is_found_and_told_once(shop):
    shop.write(
        "shop/parts.py",
        """\
        class Needy:
            def __init__(self, uri): ...
            def process_item(self, item): ...

        class Undecorated:
            def from_crawler(cls, crawler): ...
        """,
    )
    shop.add_settings(
        ITEM_PIPELINES={"shop.parts.Needy": 1},
        EXTENSIONS={"shop.parts.Undecorated": 1},
        DOWNLOAD_SESSIONS={"a": {"kind": "brwser"}, "b": None},
        FEEDS={"s4://ann:SECRET@shop/a.json": {}},
    )
    shop.spider("custom_settings = {\n    'user_agent': 'tea',\n    'FEEDS': {'b.csv': {'overwite': True}},\n}")
    shop.write("shop/._parts.py", "\0")  # macOS leaves these
    (shop.folder / "shop/gone.py").symlink_to("nowhere")
    assert_found(
        shop("doctor"),
        {
            "shop/settings.py:5": r"error: .*Needy cannot be built: its constructor needs \(uri\)",
            "shop/settings.py:6": "error: .*Undecorated cannot be built: .* Is @classmethod missing",
            "shop/settings.py:7": "error: Cannot set up the session 'a': .* Did you mean browser",
            "shop/settings.py:8": r"error: Cannot write the feed s4://ann:\*\*\*@shop/a.json: the scheme 's4'",
            "shop/spiders/tea.py:6": "warning: .* Did you mean USER_AGENT",
            "shop/spiders/tea.py:7": "warning: .* unknown option 'overwite'",
        },
    )


def test_broken_modules_and_components_hide_no_other_and_no_output_is_touched(shop):
    shop.write("items.json", "kept")
    shop.write(
        "shop/parts.py",
        """\
        class Writer:
            def __init__(self):
                self.file = open("items.json", "w")
            def process_item(self, item, spider): ...

        class Misspelt:
            def proces_item(self, item): ...

        class Greedy:
            def process_request(self, request, spider, more): ...

        class NoScheduler:
            pass

        class Addon:
            def update_settings(self, settings):
                settings["EXTENSIONS"]["added.Missing"] = 1
        """,
    )
    shop.add_settings(
        ITEM_PIPELINES={"shop.parts.Writer": 1, "shop.parts.Misspelt": 2},
        DOWNLOADER_MIDDLEWARES={"shop.parts.Greedy": 1},
        DOWNLOAD_HANDLERS={"https": "scrapy.core.downloader.handlers._httpx.HttpxDownloadHandler"},
        ADDONS={"shop.parts.Absent": 1, "shop.parts.Addon": 2},
        FEEDS={"items.json": {"format": "json", "overwrite": True}},
        LOG_FILE="items.json",
        LOG_FILE_APPEND=False,
        HTTPCACHE_ENABLED=True,
    )
    shop.write("shop/base.py", "import scrapy\nfrom scrapy import Nothing")
    for name, text in {"a": "import shop.base", "b": "import shop.base", "c": "def (", "d": "\nexit(3)"}.items():
        shop.write(f"shop/spiders/{name}.py", text)
    shop.spider("custom_settings = {'SCHEDULER': 'shop.parts.NoScheduler'}")
    done = shop("doctor")
    assert_found(
        done,
        {
            "shop/base.py:2": "error: crawlframe does not provide scrapy.Nothing",
            "shop/settings.py": r"error: Cannot load added.Missing \(from EXTENSIONS\)",
            "shop/settings.py:5": "error: .* Did you mean process_item",
            "shop/settings.py:6": "error: .*Greedy.process_request.* cannot be called",
            "shop/settings.py:7": "warning: .* no effect: crawlframe leaves out the httpx handler on purpose",
            "shop/settings.py:8": "error: Cannot load shop.parts.Absent",
            "shop/spiders/c.py:1": "error: .*SyntaxError",
            "shop/spiders/d.py:2": "error: Cannot import shop.spiders.d: SystemExit",
            "shop/spiders/tea.py:5": "error: .* contract IScheduler",
        },
    )
    assert (done.returncode, shop.read("items.json")) == (1, "kept")
    assert sorted(path.name for path in shop.folder.iterdir()) == ["items.json", "scrapy.cfg", "shop"]


def test_settings_that_do_not_load_hide_no_missing_import(shop):
    shop.write("shop/settings.py", "import os\nKEY = os.environ['NO_SUCH_VARIABLE']")
    shop.write("shop/items.py", "from scrapy import Nothing")
    done = shop("doctor")
    assert_found(done, {"shop/settings.py:2": "error: .*KeyError", "shop/items.py:1": "error: .*scrapy.Nothing"})
    assert "only once the settings load" in done.stdout


def test_a_spider_loader_that_fails_is_reported(shop):
    shop.add_settings(SPIDER_LOADER_CLASS="shop.loader.Loader")
    shop.write(
        "shop/loader.py",
        """\
        from scrapy.spiderloader import SpiderLoader
        class Loader(SpiderLoader):
            def list(self):
                return open("spiders.txt")
        """,
    )
    assert_found(shop("doctor"), {"shop/loader.py:4": "error: The spider loader failed: FileNotFoundError"})
