"""Finding and reading a project's config file: `crawlframe.cfg`, or `scrapy.cfg` in a Scrapy project."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.tracebacks import blame
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from configparser import ConfigParser


class ProjectKind(NamedTuple):
    """The framework that a project is written for. Its files and environment variables are named after that."""

    package: str
    needs_settings: bool  # whether its config file must name a settings module

    @property
    def config_name(self) -> str:
        return f"{self.package}.cfg"

    @property
    def data_folder(self) -> str:
        return f".{self.package}"

    def variable(self, name: str) -> str:
        return f"{self.package.upper()}_{name}"

    def getenv(self, name: str) -> str:
        return os.environ.get(self.variable(name), "")


CRAWLFRAME = ProjectKind("crawlframe", needs_settings=True)
SCRAPY = ProjectKind("scrapy", needs_settings=False)
KINDS = (CRAWLFRAME, SCRAPY)
CONFIG_NAME = CRAWLFRAME.config_name


def enclosing_project_kind() -> ProjectKind | None:
    """Return what the closest config file or the environment stands for. Where there are signs of both, ours count."""
    closest = os.path.basename(_closest(".", *KINDS))
    return next((kind for kind in KINDS if closest == kind.config_name or kind.getenv("SETTINGS_MODULE")), None)


def project_kind() -> ProjectKind:
    """Like `enclosing_project_kind`. Outside a project, a program that uses the `scrapy` alias is written for it."""
    module = sys.modules.get(SCRAPY.package)
    # itemadapter imports the real Scrapy wherever it is installed. Only that one comes from a file.
    uses_alias = module is not None and "__file__" not in vars(module)
    return enclosing_project_kind() or (SCRAPY if uses_alias else CRAWLFRAME)


def _closest(path: str | os.PathLike[str], *kinds: ProjectKind) -> str:
    folder = Path(path).resolve()
    files = (os.path.join(parent, kind.config_name) for parent in (folder, *folder.parents) for kind in kinds)
    return next(filter(os.path.isfile, files), "")


def closest_crawlframe_cfg(path: str | os.PathLike[str] = ".") -> str:
    """Return the path of the nearest `crawlframe.cfg` in or above a folder, or an empty string."""
    return _closest(path, CRAWLFRAME)


def closest_scrapy_cfg(path: str | os.PathLike[str] = ".") -> str:
    """Return the path of the nearest config file of either kind, since plugins find the project's root by it."""
    return _closest(path, SCRAPY, CRAWLFRAME)


def project_config_file() -> str:
    """Return the path of the current project's config file, or an empty string."""
    kind = project_kind()
    return _closest(".", kind) or _closest(".", *KINDS)


def get_sources(use_closest: bool = True) -> list[str]:
    """Return the config files to read. A later one overrides an earlier one."""
    kind = project_kind()
    name = kind.config_name
    system_folder = rf"c:\{kind.package}" if sys.platform == "win32" else "/etc"
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    sources = [os.path.join(system_folder, name), os.path.join(user_folder, name), os.path.expanduser(f"~/.{name}")]
    return [*sources, project_config_file()] if use_closest else sources


def get_config(use_closest: bool = True) -> ConfigParser:
    from configparser import ConfigParser

    config = ConfigParser(inline_comment_prefixes=("#", ";"))
    with blame(f"Cannot read {project_kind().config_name}"):
        config.read(get_sources(use_closest), encoding="utf-8-sig")
    return config


def settings_module(project: str = "") -> str:
    """Return the settings module that the environment or else the config file names, or an empty string."""
    kind = project_kind()
    if module := kind.getenv("SETTINGS_MODULE"):
        return module
    project = project or kind.getenv("PROJECT")
    if any(map(os.path.isfile, get_sources())):  # or else its parser need not be imported
        module = get_config().get("settings", project or "default", fallback="", raw=True).strip("'\"")
    if not module and (project or project_config_file()):
        lack = f"{kind.config_name} needs a line `{project or 'default'} = PACKAGE.settings` under [settings]"
        if kind.needs_settings:
            raise ValueError(lack)
        if project:
            warnings.warn(f"{lack}. The default settings are used", stacklevel=1)
    return module


def add_project_to_path() -> None:
    """Make the packages beside the project's config file importable."""
    if (root := os.path.dirname(project_config_file())) and root not in sys.path:
        sys.path.append(root)


def init_env(project: str = "", set_syspath: bool = True) -> None:
    """Name the project's settings module in the environment, where plugins and child processes look for it."""
    if module := settings_module(project):
        os.environ[project_kind().variable("SETTINGS_MODULE")] = module
    if set_syspath:
        add_project_to_path()


def arglist_to_dict(arglist: Iterable[str]) -> dict[str, str]:
    """Turn `["a=1", "b=2"]` into a dict."""
    pairs = {}
    for pair in arglist:
        name, equals, value = pair.partition("=")
        if not (name.strip() and equals):
            raise ValueError(pair)
        pairs[name.strip()] = value
    return pairs


def build_component_list(compdict: Mapping[Any, Any], *, convert: Callable[[Any], Any] | None = None) -> list[Any]:
    """Return the keys of a component table in the order of their numbers, without those that are set to None.

    Of two keys that `convert` makes equal, the one that was set at the higher priority counts.
    """
    chosen: dict[Any, tuple[int, Any]] = {}
    for key, order in compdict.items():
        if order is not None and not isinstance(order, int | float):
            raise ValueError(f"The component {key} has the order {order!r}. Give a number, or None to switch it off")
        priority = (compdict.getpriority(key) or 0) if isinstance(compdict, BaseSettings) else 0
        component = convert(key) if convert else key
        if component in chosen and chosen[component][0] == priority:
            raise ValueError(f"Two entries of {list(compdict)} stand for {component}")
        if component not in chosen or chosen[component][0] < priority:
            chosen[component] = priority, order
    orders = {component: order for component, (_, order) in chosen.items() if order is not None}
    return sorted(orders, key=orders.__getitem__)
