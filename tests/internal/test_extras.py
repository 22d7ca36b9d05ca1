"""A missing extra names a command that adds it to this copy of crawlframe, and never asks an index for crawlframe."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from crawlframe._internal import extras

PYTHON = os.path.abspath(sys.executable)


def advised(cli):
    """The command that is advised where nothing is installed but what lies in the current folder."""
    code = f"import runpy; runpy.run_path({extras.__file__!r})['require']('openpyxl.cell', 'xlsx')"
    error = cli.python("-S", "-E", "-c", code).stderr.splitlines()[-1]
    problem, _, command = error.partition(". Install it with: ")
    assert problem == "ModuleNotFoundError: This needs the module openpyxl"
    return shlex.split(command)


@pytest.mark.parametrize(
    ("installer", "has_pip", "command"),
    [
        ("pip", True, [PYTHON, "-m", "pip", "install"]),
        ("uv", True, [PYTHON, "-m", "pip", "install"]),
        ("uv", False, ["uv", "pip", "install", "--python", PYTHON]),
    ],
)
def test_an_installed_copy_names_its_own_environment(cli, installer, has_pip, command):
    cli.write("crawlframe-1.0.dist-info/METADATA", "Name: crawlframe\nVersion: 1.0\n")
    cli.write("crawlframe-1.0.dist-info/INSTALLER", f"{installer}\n")
    if has_pip:
        cli.write("pip.py", "")
    assert advised(cli) == [*command, "crawlframe[xlsx]"]


def test_a_checkout_that_is_not_installed_names_its_folder(cli):
    cli.write("crawlframe.egg-info/PKG-INFO", "Name: crawlframe\nVersion: 1.0\n")  # left by a build
    checkout = Path(extras.__file__).parents[2]
    assert advised(cli) == [PYTHON, "-m", "pip", "install", f"{checkout}[xlsx]"]
