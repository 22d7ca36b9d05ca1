"""Loading a project's settings, spiders and components one by one, so that a broken one hides no other."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

from crawlframe.addons import AddonManager
from crawlframe.commands.doctor.components import ComponentCheck
from crawlframe.commands.doctor.report import Place, Report
from crawlframe.commands.doctor.settings import names_in_packages, remarks_on
from crawlframe.components import name_of
from crawlframe.crawler import Crawler
from crawlframe.settings import Settings
from crawlframe.spiderloader import get_spider_loader
from crawlframe.spiders import Spider
from crawlframe.utils.conf import project_config_file, settings_module
from crawlframe.utils.project import get_project_settings
from crawlframe.utils.reactor import is_reactor_installed, verify_installed_reactor
from crawlframe.utils.spider import DefaultSpider, iter_spider_classes


class ProjectCheck:
    def __init__(self, report: Report, root: Path, read_names: set[str]) -> None:
        self.report = report
        self.root = root
        self.read_names = read_names
        self.components = ComponentCheck(report)
        self.spiders: dict[type[Spider], Place] = {}
        self.settings = Settings()
        self._place = Place(Path(project_config_file() or root))

    def run(self, from_command_line: Settings) -> dict[str, int]:
        """Fill in the report, and give the number of things checked."""
        self._load_settings(from_command_line)
        settings = self.settings
        self.components.check(settings, self._place)
        with self.report.guard(self._place.find("ADDONS"), "An add-on failed"):
            AddonManager.load_pre_crawler_settings(self._without_broken_addons(settings))
        self._load_spiders()
        views = [(self._place, self._settings_of(DefaultSpider, self._place))]
        views += [(place, self._settings_of(spider, place)) for spider, place in self.spiders.items()]
        self._review(views)
        if is_reactor_installed() and settings["TWISTED_REACTOR"]:
            with self.report.guard(self._place, ""):
                verify_installed_reactor(settings["TWISTED_REACTOR"])
        return {"spider": len(self.spiders), "component": len(self.components.loads)}

    def _load_settings(self, from_command_line: Settings) -> None:
        self.report.is_complete = False
        with self.report.guard(self._place, "Cannot load the project's settings"):
            if (module := settings_module()) and (spec := find_spec(module)) and spec.origin:
                self._place = Place(Path(spec.origin).resolve())
            self.settings = get_project_settings()
            self.report.is_complete = True
        for name in filter(from_command_line.getpriority, from_command_line):
            self.settings.set(name, from_command_line[name], from_command_line.getpriority(name) or 0)

    def _without_broken_addons(self, settings: Settings) -> Settings:
        """They are reported already, and would keep the add-ons after them from running."""
        for path in list(settings["ADDONS"]):
            if self.components.loads.get(("ADDONS", name_of(path))) is False:
                del settings["ADDONS"][path]
        return settings

    def _load_spiders(self) -> None:
        place = self._place.find("SPIDER_MODULES")
        if self.settings["COMMANDS_MODULE"]:
            list(self._spiders_below(self.settings["COMMANDS_MODULE"], self._place.find("COMMANDS_MODULE")))
        spiders: list[type[Spider]] = []
        with self.report.guard(place, "Cannot load the spiders"):
            spiders += [
                each for name in self.settings.getlist("SPIDER_MODULES") for each in self._spiders_below(name, place)
            ]
        if self.components.loads.get(("SPIDER_LOADER_CLASS", name_of(self.settings["SPIDER_LOADER_CLASS"]))):
            with self.report.guard(self._place.find("SPIDER_LOADER_CLASS"), "The spider loader failed"):
                loader = get_spider_loader(self.settings)
                spiders += map(loader.load, loader.list())
        by_name: dict[str, Place] = {}
        for spider in dict.fromkeys(spiders):
            self.spiders[spider] = here = _place_of(spider) or place
            if (first := by_name.setdefault(spider.name, here)) is not here:
                self.report.add(here, f"The spider at {first} is named {spider.name!r} too.", is_error=False)

    def _spiders_below(self, name: str, place: Place) -> Iterator[type[Spider]]:
        module = None
        with self.report.guard(place, f"Cannot import {name}"):
            module = import_module(name)
        if module is not None:
            yield from iter_spider_classes(module)
            for found in iter_modules(getattr(module, "__path__", [])):
                yield from self._spiders_below(f"{name}.{found.name}", place)

    def _settings_of(self, spider: type[Spider], place: Place) -> Settings:
        """Give the settings that a crawl would have, as far as the spider's class and the add-ons get."""
        settings = self.settings
        with self.report.guard(place.find("custom_settings"), f"Cannot apply the settings of {name_of(spider)}"):
            crawler = Crawler(spider, settings)
            settings = crawler.settings
            self.components.check(settings, place)
            with self.report.guard(self._place.find("ADDONS"), "An add-on failed"):
                crawler.addons.load_settings(self._without_broken_addons(settings))
            self.components.check(settings, place)
        return settings

    def _review(self, views: list[tuple[Place, Settings]]) -> None:
        read_names = self.read_names | names_in_packages(self._libraries())
        shared = None
        for place, settings in views:
            with self.report.guard(place, "Cannot check the settings"):
                remarks = list(remarks_on(settings, read_names))
                for remark in remarks:
                    if shared is None or remark not in shared:
                        self.report.add(place.find(str(remark.setting)), remark.message, is_error=remark.is_error)
                shared = remarks if shared is None else shared

    def _libraries(self) -> set[str]:
        """Give the packages outside the project that its spiders and components come from."""
        classes = [*self.spiders, *self.components.classes]
        packages = {base.__module__.partition(".")[0] for cls in classes for base in cls.__mro__}
        packages |= {name for name in sys.modules if "scrapy" in name and "." not in name}
        own = {each.stem for each in self.root.iterdir()} | {self._place.file.parent.name}
        return packages - own - sys.stdlib_module_names | {"crawlframe"}


def _place_of(cls: type) -> Place | None:
    with suppress(TypeError):
        return Place(Path(inspect.getfile(cls)).resolve()).find(f"class {cls.__name__}")
    return None
