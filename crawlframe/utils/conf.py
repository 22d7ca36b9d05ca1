"""Finding and reading `crawlframe.cfg`."""

from __future__ import annotations

import os
from configparser import ConfigParser
from pathlib import Path

CONFIG_NAME = "crawlframe.cfg"


def closest_crawlframe_cfg(path: str | os.PathLike[str] = ".") -> str:
    """Give the path of the nearest config file in or above a folder, or an empty string."""
    folder = Path(path).resolve()
    return next((str(file) for parent in (folder, *folder.parents) if (file := parent / CONFIG_NAME).is_file()), "")


def get_sources(use_closest: bool = True) -> list[str]:
    """Give the config files to read. A later one overrides an earlier one."""
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    sources = [f"/etc/{CONFIG_NAME}", os.path.join(user_folder, CONFIG_NAME), os.path.expanduser(f"~/.{CONFIG_NAME}")]
    return [*sources, closest_crawlframe_cfg()] if use_closest else sources


def get_config(use_closest: bool = True) -> ConfigParser:
    config = ConfigParser(inline_comment_prefixes=("#", ";"))
    config.read(get_sources(use_closest), encoding="utf-8-sig")
    return config
