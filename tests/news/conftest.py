import pytest

from crawlframe.demo import NewsServer


@pytest.fixture
def paper(cli):
    """The command line, inside a new project `paper` from the template."""
    assert cli("startproject", "paper", ".", "--template", "news").returncode == 0
    return cli


@pytest.fixture
def demo():
    with NewsServer(0) as server:
        yield server
