"""The job directory, for components that keep files of their own in it."""

from __future__ import annotations

from pathlib import Path

from crawlframe.settings import BaseSettings


def job_dir(settings: BaseSettings) -> str | None:
    """Give JOBDIR, and make the folder if it is not there."""
    if not settings["JOBDIR"]:
        return None
    Path(settings["JOBDIR"]).mkdir(parents=True, exist_ok=True)
    return str(settings["JOBDIR"])
