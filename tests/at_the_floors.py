"""Holds only in the environment of `tox -e floors`, which names this file. pytest does not collect it by itself."""

from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from tests.test_packaging import CONFIG, EXTRAS


def test_each_library_is_installed_at_its_floor():
    """Otherwise the floor is not tested: it was never released, or another library rules it out."""
    lines = [*CONFIG["project"]["dependencies"], *(line for extra in EXTRAS.values() for line in extra)]
    needed = [each for each in map(Requirement, lines) if each.marker is None or each.marker.evaluate()]
    floors = {each.name: Version(str(each.specifier).removeprefix(">=")) for each in needed}
    assert {name: Version(version(name)) for name in floors} == floors
