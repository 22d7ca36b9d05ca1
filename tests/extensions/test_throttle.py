import pytest

from crawlframe import Request, signals
from crawlframe.extensions.throttle import AutoThrottle
from tests.support.crawling import fetch
from tests.support.site import Page


async def delays(site, answers, meta=None, **settings):
    """Give the host's delay after each (latency, status). The latency is put in the place of the measured one."""
    seen = []

    def set_latency(request):
        request.meta["download_latency"] = request.meta["latency"]

    def note_delay(spider):
        seen.append(spider.crawler.engine.downloader.slots["127.0.0.1"].delay)

    for number, (_, status) in enumerate(answers):
        site[f"/{number}"] = Page(status=status)
    await fetch(
        *(Request(site / str(n), meta={"latency": latency, **(meta or {})}) for n, (latency, _) in enumerate(answers)),
        receivers={signals.response_downloaded: set_latency, signals.response_received: note_delay},
        **{"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.04, **settings},
    )
    return seen


@pytest.mark.parametrize(
    ("answers", "settings", "expected"),
    [
        ([(0.02, 200), (0.02, 200), (0.05, 200)], {}, [0.03, 0.025, 0.05]),
        ([(0.04, 200), (9, 200)], {"AUTOTHROTTLE_TARGET_CONCURRENCY": 2}, [0.03, 4.5]),
        ([(0.001, 404), (7, 404)], {}, [0.04, 7]),
        ([(0, 200), (99, 200)], {"DOWNLOAD_DELAY": 0.03}, [0.03, 60]),
        ([(0, 404), (99, 200)], {"DOWNLOAD_DELAY": 0.05, "AUTOTHROTTLE_MAX_DELAY": 0.01}, [0.05, 0.05]),
        ([(0, 200)], {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 8}}}, [4]),
    ],
    ids=["falls by halves, rises at once", "target", "errors", "limits", "the least delay wins", "a slot's own start"],
)
async def test_the_delay_follows_the_latency(site, answers, settings, expected):
    assert await delays(site, answers, **settings) == pytest.approx(expected)


async def test_a_request_can_leave_the_delay_alone(site):
    assert await delays(site, [(9, 200)], {"autothrottle_dont_adjust_delay": True}) == [0.04]


async def test_the_measured_latency_is_used_and_logged(site, caplog):
    caplog.set_level("INFO")
    site["/"] = "tea"
    result = await fetch(site / "", AUTOTHROTTLE_ENABLED=True, AUTOTHROTTLE_DEBUG=True)
    latency = result.response.meta["download_latency"]
    delay = result.crawler.engine.downloader.slots["127.0.0.1"].delay
    assert delay == max(latency, (5 + latency) / 2)
    assert f"with 1 requests open. Its delay goes from 5000 ms to {int(delay * 1000)} ms" in caplog.text


async def test_a_target_of_zero_is_warned_about(caplog):
    result = await fetch("data:,", AUTOTHROTTLE_ENABLED=True, AUTOTHROTTLE_TARGET_CONCURRENCY=0)
    assert result.crawler.get_extension(AutoThrottle) is None
    assert "AUTOTHROTTLE_TARGET_CONCURRENCY must be above 0, not 0" in caplog.text
