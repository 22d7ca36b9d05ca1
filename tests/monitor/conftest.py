import pytest

from tests.monitor.browser import close_chromium
from tests.support.servers import carbon, redis_server
from tests.workers.redis.conftest import fleet, fleets

__all__ = ["carbon", "fleet", "fleets", "redis_server"]


@pytest.fixture(autouse=True, scope="module")
def _one_browser_a_module():
    yield
    close_chromium()


@pytest.fixture(autouse=True)
def _readings_come_quickly(monkeypatch):
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.SAMPLE_SECONDS", 0.1)
    monkeypatch.setattr("crawlframe.monitor.redis._REPORT_SECONDS", 0.1)
    monkeypatch.setattr("crawlframe.workers.redis.member._REPORT_SECONDS", 0.1)
