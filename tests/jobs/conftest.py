import pytest


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    from tests.support.jobs import Jobs  # it imports the reactor, which pytest has yet to install

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Jobs(tmp_path / "work")
