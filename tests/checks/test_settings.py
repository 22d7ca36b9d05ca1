"""Settings with a bad value, and where they were set."""

import pytest

from crawlframe._internal.tracebacks import explain
from crawlframe.checks.settings import WITHOUT_EFFECT, bad_values
from crawlframe.exceptions import JobError
from crawlframe.settings import Settings, iter_default_settings
from tests.support.cli import refusal
from tests.support.crawling import Follower, crawl


def test_every_default_is_a_good_value_also_as_text():
    defaults = dict(iter_default_settings())
    assert list(bad_values(Settings(defaults, "cmdline"))) == []
    as_text = {name: str(value) for name, value in defaults.items() if isinstance(value, int | float)}
    assert list(bad_values(Settings(as_text, "cmdline"))) == []


def test_every_switch_and_number_refuses_a_word():
    names = {name for name, value in iter_default_settings() if isinstance(value, int | float)} - set(WITHOUT_EFFECT)
    findings = bad_values(Settings(dict.fromkeys(names, "often"), "cmdline"))
    assert {finding.setting for finding in findings if finding.is_error} == names


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("DOWNLOAD_DELAY", -1, "must be 0 or more, not -1"),
        ("DOWNLOAD_TIMEOUT", "nan", "must be a number, not 'nan'"),
        ("DEPTH_LIMIT", -1, "must be 0 or more"),
        ("COOKIES_DEBUG", "yes", "must be True, False, 1 or 0"),
        ("RETRY_GIVE_UP_LOG_LEVEL", "loud", "must be DEBUG, INFO"),
        ("DEFAULT_DROPITEM_LOG_LEVEL", "quiet", "must be DEBUG, INFO"),
        ("HTTPPROXY_AUTH_ENCODING", "latin-0ne", "the name of an encoding"),
        ("HTTPERROR_ALLOWED_CODES", "4004", "a list of HTTP statuses"),
        ("USER_AGENT", ["tea", "jam"], "USER_AGENT"),
        ("DOWNLOAD_SLOTS", {"shop.test": {"delay": -2}}, "a delay of 0 or more for shop.test"),
        ("DOWNLOAD_SLOTS", {"shop.test": 2}, "a dict such as {'delay': 1} for shop.test"),
        ("RETRY_EXCEPTIONS", ["Timeout"], "'Timeout' is not a full dotted path"),
        ("FRONTIER_URL", "localhost", "must start with redis://"),
        ("JOBDIR", 5, "must be text"),
    ],
)
async def test_a_bad_value_stops_the_start_and_is_traced_to_custom_settings(site, name, value, expected):
    class Tea(Follower):
        custom_settings = {name: value}

    with pytest.raises((AttributeError, JobError, TypeError, ValueError)) as raised:
        await crawl(Tea, start_urls=[site.url])
    assert expected in explain(raised.value)
    assert f"{name} is set in the spider's custom_settings." in explain(raised.value)
    assert site.hits == []


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"AUTOTHROTTLE_START_DELAY": "slow"}, "AUTOTHROTTLE_START_DELAY (from the project) must be a number"),
        ({"RETRY_TIMES": -1}, "must be 0 or more"),
        ({"DEPTH_LIMIT": -1, "STRICT_COMPONENTS": False}, "must be 0 or more"),
        ({"DOWNLOAD_SLOTS": {"shop.test": {"dealy": 1}}}, "Did you mean delay?"),
        (
            {"DOWNLOADER_MIDDLEWARES": {"crawlframe.downloadermiddlewares.retry.RetryMidleware": None}},
            "Did you mean crawlframe.downloadermiddlewares.retry.RetryMiddleware?",
        ),
    ],
)
async def test_a_bad_value_that_does_no_harm_is_a_warning(site, settings, warning):
    (found,) = (await crawl(Follower, settings, start_urls=[site.url])).crawler.typos
    assert (warning in found, len(site.hits)) == (True, 1)


async def test_a_table_is_blamed_only_for_its_own_entries():
    class Tea(Follower):
        custom_settings = {"EXTENSIONS": {"no.such.Extension": 2}}

    for built_in, is_blamed in (({}, True), ({"no.such.BuiltIn": 1}, False)):
        with pytest.raises(ImportError) as raised:
            await crawl(Tea, {"EXTENSIONS_BASE": built_in})
        assert ("EXTENSIONS is set" in explain(raised.value)) == is_blamed


async def test_a_variable_that_is_no_setting_is_warned_about(monkeypatch):
    monkeypatch.setenv("CRAWLFRAME_DOWNLOAD_DELAY", "2")
    (warning,) = (await crawl(Follower)).crawler.typos
    assert warning.startswith("The environment variable CRAWLFRAME_DOWNLOAD_DELAY has no effect")
    assert (await crawl(Follower, {"DOWNLOAD_DELAY": 2})).crawler.typos == []


def test_each_place_is_named_with_its_line(project, monkeypatch):
    monkeypatch.setenv("SHOP_DEPTH", "deep")
    lines = len(project.read("shop/settings.py").splitlines())
    project.write(
        "shop/settings.py", project.read("shop/settings.py") + "import os\nDEPTH_LIMIT = os.getenv('SHOP_DEPTH')"
    )
    project.spider("download_timeout = -5\ncustom_settings = {\n    'RETRY_GIVE_UP_LOG_LEVEL': 'loud',\n}")
    message = refusal(project("crawl", "tea", "-s", "CLOSESPIDER_PAGECOUNT=-1")).splitlines()
    assert message[0].endswith("The setting DEPTH_LIMIT (from the project) must be a whole number, not 'deep'")
    assert set(message) >= {
        "The setting CLOSESPIDER_PAGECOUNT (from -s) must be 0 or more, not '-1'.",
        f"DEPTH_LIMIT is set at shop/settings.py:{lines + 2}, from the environment variable SHOP_DEPTH.",
        "DOWNLOAD_TIMEOUT is set at shop/spiders/tea.py:5, as download_timeout.",
        "RETRY_GIVE_UP_LOG_LEVEL is set at shop/spiders/tea.py:7, in custom_settings.",
    }


def test_a_setting_that_is_read_before_there_is_a_spider_is_traced_too(project):
    project.add_settings(LOG_FORMAT="%(message")
    message = refusal(project("crawl", "tea"))
    assert "The setting LOG_FORMAT (from the project) must be a format" in message
    assert "LOG_FORMAT is set at shop/settings.py:" in message


def test_a_settings_module_is_traced_to_the_environment(project, monkeypatch):
    monkeypatch.setenv("CRAWLFRAME_SETTINGS_MODULE", "shop.setings")
    assert "(from the environment variable CRAWLFRAME_SETTINGS_MODULE)" in refusal(project("crawl", "tea"))


def test_a_scrapy_project_is_stopped_too_unless_it_asks_to_be_warned(cli):
    cli.add_scrapy_project()
    cli.add_settings(DOWNLOAD_DELAY=-1)
    cli.spider("start_urls = ['data:,']\nhandle_httpstatus_list = ['404']\ndef parse(self, response): yield {}")
    assert "set STRICT_COMPONENTS to False" in refusal(cli("crawl", "tea"))
    done = cli("crawl", "tea", "-L", "WARNING", "-o", "-", "-s", "STRICT_COMPONENTS=0")
    assert (done.returncode, done.stdout, done.stderr.count("WARNING")) == (0, "{}\n", 2)
