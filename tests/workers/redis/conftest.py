import pytest

from tests.support.servers import redis_cluster, redis_server, redis_servers

__all__ = ["redis_cluster", "redis_server", "redis_servers"]


@pytest.fixture
def fleets(tmp_path, monkeypatch):
    from tests.support.fleet import Fleet  # it imports the reactor, which pytest has yet to install

    monkeypatch.chdir(tmp_path)
    return Fleet


@pytest.fixture
def fleet(fleets, redis_server):
    return fleets(redis_server.url)
