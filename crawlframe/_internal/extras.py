"""Importing the heavy libraries that are installed only on request."""

from __future__ import annotations

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module that one of crawlframe's extras brings, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"This needs the module {error.name or module}. Install it with: {_install_command(extra)}"
        raise ModuleNotFoundError(message, name=error.name) from None


def _install_command(extra: str) -> str:
    """Return a command that adds the extra to this copy of crawlframe, whichever environment the shell has active.

    No package index has crawlframe. Its bare name is right only for the environment that it is installed in, where the
    installer takes the extra's requirements from the installed copy. Any other `pip` would look the name up.
    """
    from importlib.metadata import distributions  # slow to import, and a sound crawl never gets here

    # The metadata that a build leaves in a checkout names no installer, and pip would not see it.
    installers = {name.strip() for each in distributions(name="crawlframe") if (name := each.read_text("INSTALLER"))}
    requirement = f"{'crawlframe' if installers else Path(__file__).parents[2]}[{extra}]"
    if "uv" in installers and not find_spec("pip"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])
    return shlex.join([sys.executable, "-m", "pip", "install", requirement])
