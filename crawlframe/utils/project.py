"""The project that the current folder belongs to."""

from __future__ import annotations

import os
import sys

from crawlframe.settings import Settings
from crawlframe.tracebacks import blame
from crawlframe.utils.conf import CONFIG_NAME, closest_crawlframe_cfg, get_config

MODULE_VARIABLE = "CRAWLFRAME_SETTINGS_MODULE"
PROJECT_VARIABLE = "CRAWLFRAME_PROJECT"


def inside_project() -> bool:
    return bool(os.environ.get(MODULE_VARIABLE) or closest_crawlframe_cfg())


def get_project_settings() -> Settings:
    """Give the project's settings over the defaults, and make its package importable."""
    config_file = closest_crawlframe_cfg()
    if config_file and (root := os.path.dirname(config_file)) not in sys.path:
        sys.path.append(root)
    settings = Settings()
    if module := os.environ.get(MODULE_VARIABLE) or _configured_module():
        with blame(f"Cannot load the project's settings, {module}"):
            settings.setmodule(module, "project")
    return settings


def _configured_module() -> str:
    project = os.environ.get(PROJECT_VARIABLE)
    with blame(f"Cannot read {CONFIG_NAME}"):
        module = get_config().get("settings", project or "default", fallback="").strip("'\"")
    if not module and (project or closest_crawlframe_cfg()):
        raise ValueError(f"{CONFIG_NAME} needs a line `{project or 'default'} = PACKAGE.settings` under [settings]")
    return module
