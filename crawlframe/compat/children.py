"""Passing the alias on to child processes, through the environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_STANDINS = Path(__file__).resolve().with_name("standins")


def pass_alias_to_children() -> None:
    """Make `import scrapy` and the program `scrapy` give crawlframe in every process that starts from now on."""
    os.environ["CRAWLFRAME_PYTHON"] = sys.executable
    _put_first("PYTHONPATH", _STANDINS / "modules", "")
    _put_first("PATH", _STANDINS / "bin", os.defpath)


def _put_first(variable: str, folder: Path, default: str) -> None:
    listed = os.environ.get(variable, default)
    others = [each for each in listed.split(os.pathsep) if each != str(folder)] if listed else []
    os.environ[variable] = os.pathsep.join([str(folder), *others])
