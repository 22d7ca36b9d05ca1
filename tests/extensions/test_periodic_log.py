import json
from datetime import datetime

import pytest

from crawlframe import Spider
from crawlframe.extensions.periodic_log import PeriodicLog
from tests.support.crawling import crawl


class Counter(Spider):
    start_urls = ["data:,"]

    def parse(self, response):
        stats = self.crawler.stats
        stats.set_value("tea/cups", 2)
        self.crawler.get_extension(PeriodicLog).log()
        stats.set_value("tea/cups", 5)
        stats.set_value("tea/pots", 1)
        stats.set_value("tea/kind", range(3))


@pytest.fixture
def reports(caplog):
    async def run(**settings):
        caplog.set_level("INFO")
        await crawl(Counter, {"EXTENSIONS": {PeriodicLog: 0}, **settings})
        return [json.loads(record.getMessage()) for record in caplog.records if record.name.endswith("periodic_log")]

    return run


async def test_chosen_stats_and_their_changes_are_logged_from_start_to_end(reports):
    chosen = {"PERIODIC_LOG_DELTA": {"include": ["tea/"]}, "PERIODIC_LOG_STATS": '{"include": "tea", "exclude": "pot"}'}
    assert await reports(**chosen) == [
        {"delta": {}, "stats": {}},
        {"delta": {"tea/cups": 2}, "stats": {"tea/cups": 2}},
        {"delta": {"tea/cups": 3, "tea/pots": 1}, "stats": {"tea/cups": 5, "tea/kind": "range(0, 3)"}},
    ]


async def test_true_chooses_every_stat(reports):
    last = (await reports(PERIODIC_LOG_STATS="True", PERIODIC_LOG_TIMING_ENABLED=True))[-1]
    assert list(last) == ["stats", "time"]
    assert (last["stats"]["tea/pots"], last["stats"]["finish_reason"]) == (1, "finished")
    time = last["time"]
    assert (time["start_time"], time["log_interval"]) == (last["stats"]["start_time"], 60)
    passed = datetime.fromisoformat(time["utcnow"]) - datetime.fromisoformat(time["start_time"])
    assert time["elapsed"] == pytest.approx(passed.total_seconds(), abs=1e-5)


async def test_a_misspelt_choice_stops_the_crawl(reports):
    with pytest.raises(ValueError, match="PERIODIC_LOG_STATS takes the keys 'include' and 'exclude', not 'includes'"):
        await reports(PERIODIC_LOG_STATS={"includes": ["tea/"]})
