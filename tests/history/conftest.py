import pytest


@pytest.fixture
def shop(site):
    from tests.support.nights import Shop  # it imports the reactor, which is not chosen yet when this file is read

    return Shop(site)


@pytest.fixture
def nights(shop, tmp_path, monkeypatch):
    from tests.support.nights import Nights

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Nights(shop)
