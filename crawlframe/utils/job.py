"""The job directory, for components that keep files of their own in it."""

from __future__ import annotations

from pathlib import Path

from crawlframe._internal.files.private import private_folder
from crawlframe.settings import BaseSettings


def job_dir(settings: BaseSettings) -> str | None:
    """Return JOBDIR, and make the folder, private to its owner, if it is not there."""
    if not settings["JOBDIR"]:
        return None
    private_folder(Path(settings["JOBDIR"]))
    return str(settings["JOBDIR"])
