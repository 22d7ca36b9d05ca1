import pytest

from crawlframe.replay.pytest_plugin import pytest_pyfunc_call, replay  # noqa: F401 - the plugin's hook and fixture


@pytest.fixture
def tape(tmp_path, replay):  # noqa: F811
    from tests.support.tape import Tape  # not before pytest-twisted has installed its reactor

    return Tape(tmp_path / "recording", replay)
