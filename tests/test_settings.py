import pytest

from crawlframe.checks.settings import review
from crawlframe.downloadermiddlewares.useragent import UserAgentMiddleware
from crawlframe.exceptions import NotConfigured
from crawlframe.settings import SETTINGS_PRIORITIES, Settings
from tests.support.crawling import Yielder, crawl, fetch


def test_a_value_gives_way_only_to_the_same_or_a_higher_priority():
    assert list(SETTINGS_PRIORITIES) == ["default", "command", "addon", "project", "spider", "cmdline"]
    settings = Settings()
    for priority in ("addon", "command", "spider", "project"):
        settings.set("A", priority, priority)
    assert (settings["A"], settings.getpriority("A"), settings["MISSING"]) == ("spider", 30, None)


@pytest.mark.parametrize(
    ("getter", "text", "value"),
    [
        ("getbool", "False", False),
        ("getbool", "1", True),
        ("getint", "-3", -3),
        ("getfloat", "0.5", 0.5),
        ("getlist", "a,b", ["a", "b"]),
        ("getlist", "", []),
        ("getdict", '{"a": null}', {"a": None}),
        ("getdictorlist", '["a"]', ["a"]),
        ("getdictorlist", "1,2", ["1", "2"]),
    ],
)
def test_getters_read_command_line_text(getter, text, value):
    assert getattr(Settings({"A": text}), getter)("A") == value


@pytest.mark.parametrize("getter", ["getbool", "getint", "getfloat", "getdict"])
def test_a_bad_value_is_named_with_its_setting_and_source(getter):
    with pytest.raises(ValueError, match=r"The setting A \(from -s\) must be .*, not 'many'"):
        getattr(Settings({"A": "many"}, "cmdline"), getter)("A")


def test_a_frozen_copy_cannot_change_and_shares_nothing():
    settings = Settings({"A": [1]})
    frozen = settings.frozencopy()
    settings["A"].append(2)
    assert frozen["A"] == [1]
    with pytest.raises(TypeError, match="frozen"):
        frozen["A"] = 3


def test_a_table_is_laid_over_its_base_and_sorted():
    settings = Settings({"T_BASE": {"a.A": 3, "a.B": 1, "a.C": 2}, "T": {"a.C": None, "a.D": 2, "a.B": 4}})
    assert settings.component_list("T") == ["a.D", "a.A", "a.B"]
    with pytest.raises(ValueError, match="must be a number or None, not '1'"):
        Settings({"T": {"a.A": "1"}}).component_list("T")


async def test_an_entry_is_switched_off_by_its_class_as_well_as_by_its_path(site):
    await fetch(site.url, DOWNLOADER_MIDDLEWARES={UserAgentMiddleware: None})
    assert "User-Agent" not in site.hit("/").headers


def test_tables_and_lists_can_be_edited_in_place():
    settings = Settings({"T": {"builtins.int": 1}})
    settings.replace_in_component_priority_dict("T", int, str)
    settings.setdefault_in_component_priority_dict("T", str, 5)
    settings.set_in_component_priority_dict("T", float, None)
    settings.add_to_list("RETRY_HTTP_CODES", 418)
    settings.remove_from_list("RETRY_HTTP_CODES", 500)
    assert (settings["T"], settings["RETRY_HTTP_CODES"][-1]) == ({str: 1, float: None}, 418)
    assert 500 in Settings()["RETRY_HTTP_CODES"]


def test_typos_and_switches_without_effect_are_warned_about_and_own_settings_are_not():
    own = dict.fromkeys(["MONGO_URI", "REDIS_URL", "API_TIMEOUT", "FILES_STORE", "TELNETCONSOLE_ENABLED"], 0)
    assert [
        each.message
        for each in review(Settings(own | {"DOWNLOAD_DELEY": 1, "user_agent": "x", "SCHEDULER_DEBUG": 1}, "cmdline"))
    ] == [
        "The setting SCHEDULER_DEBUG (from -s) has no effect: a job always warns of the first such request.",
        "Unknown setting DOWNLOAD_DELEY (from -s). Did you mean DOWNLOAD_DELAY?",
        "Unknown setting user_agent (from -s). Did you mean USER_AGENT?",
    ]


async def test_add_ons_rank_below_the_project_and_the_spider_above_it():
    class Addon:
        def update_settings(self, settings):
            settings.update({"A": "addon", "B": "addon", "C": "addon"}, "addon")

    class Off:
        def update_settings(self, settings):
            raise NotConfigured

    spider = type("Custom", (Yielder,), {"custom_settings": {"C": "spider"}})
    crawler = (await crawl(spider, {"ADDONS": {Addon: 1, Off: 2}, "B": "project", "C": "project"}, outputs=[])).crawler
    assert [crawler.settings[name] for name in "ABC"] == ["addon", "project", "spider"]
    assert (type(crawler.get_addon(Addon)), crawler.get_addon(Off)) == (Addon, None)


def test_a_component_that_one_table_names_twice_is_warned_about(caplog):
    settings = Settings({"ITEM_PIPELINES": {dict: 1, "builtins.dict": 2, list: 3}})
    assert settings.component_list("ITEM_PIPELINES") == ["builtins.dict", list]
    assert caplog.messages == [
        "ITEM_PIPELINES names one component as <class 'dict'> and as 'builtins.dict'. The last one counts"
    ]
