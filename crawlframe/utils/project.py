"""The project that the current folder belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import NotConfigured
from crawlframe.settings import Settings
from crawlframe.utils.conf import (
    CRAWLFRAME,
    KINDS,
    SCRAPY,
    add_project_to_path,
    enclosing_project_kind,
    get_config,
    project_config_file,
    project_kind,
    settings_module,
)

ENVVAR = SCRAPY.variable("SETTINGS_MODULE")
DATADIR_CFG_SECTION = "datadir"
MODULE_VARIABLE = CRAWLFRAME.variable("SETTINGS_MODULE")
PROJECT_VARIABLE = CRAWLFRAME.variable("PROJECT")

# Each of these environment variables, without its prefix, is a setting too.
_VARIABLES_AS_SETTINGS = ("CHECK", "PROJECT", "PYTHON_SHELL", "SETTINGS_MODULE")


def inside_project() -> bool:
    return enclosing_project_kind() is not None


def get_project_settings() -> Settings:
    """Return the project's settings over the defaults, and make its package importable."""
    add_project_to_path()
    settings = Settings()
    if module := settings_module():
        with blame(f"Cannot load the project's settings, {module}{_source_of(module)}"):
            settings.setmodule(module, "project")
    kind = project_kind()
    settings.update({name: value for name in _VARIABLES_AS_SETTINGS if (value := kind.getenv(name))}, "project")
    return settings


def _source_of(module: str) -> str:
    """The variable may only repeat the config file, since `init_env` sets it."""
    config, variable = get_config(), project_kind().variable("SETTINGS_MODULE")
    listed = [name for _, name in config.items("settings", raw=True)] if config.has_section("settings") else []
    return f" (from the environment variable {variable})" if variable in os.environ and module not in listed else ""


def project_data_dir(project: str = "default") -> str:
    """Return the folder for the project's caches and the like, and create it. `[datadir]` in its config can name it."""
    if not inside_project():
        raise NotConfigured("Not inside a project")
    folder = _data_folder(project)
    if folder is None:
        raise NotConfigured(f"There is no {project_kind().config_name} to tell where the project's data belongs")
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


def _data_folder(project: str = "default") -> Path | None:
    if named := get_config().get(DATADIR_CFG_SECTION, project, fallback=""):
        return Path(named)
    config_file = project_config_file()
    return Path(config_file).parent / project_kind().data_folder if config_file else None


def data_path(path: str | os.PathLike[str], createdir: bool = False) -> str:
    """Place a relative path in the project's data folder, or with no project in such a folder below the current one."""
    whole = Path(path)
    if not whole.is_absolute():
        folder = _data_folder() if inside_project() else None
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        whole = Path(folder or project_kind().data_folder, whole)
    if createdir:
        whole.mkdir(parents=True, exist_ok=True)
    return str(whole)


def find_projects(
    path: str | os.PathLike[str] = ".", *, max_depth: int | None = None, ignored_dirs: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield the root of each project in or below a folder. Hidden folders and virtual environments are left out."""
    ignored = set(ignored_dirs)
    for folder, subfolders, files in os.walk(path):
        is_project = any(kind.config_name in files for kind in KINDS)
        if is_project:
            yield Path(folder)
        if is_project or "pyvenv.cfg" in files or len(Path(folder).relative_to(path).parts) == max_depth:
            subfolders.clear()
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in ignored)
