"""Checks a whole project without crawling, for `crawlframe doctor`."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

from crawlframe._internal.components import name_of
from crawlframe._internal.tracebacks import describe
from crawlframe.addons import AddonManager
from crawlframe.checks.components import ComponentCheck, check_orders
from crawlframe.checks.findings import Finding, Place, Report
from crawlframe.checks.imports import check_imports
from crawlframe.checks.settings import bad_values, review
from crawlframe.checks.sources import Sources, project_sources
from crawlframe.crawler import Crawler
from crawlframe.feeds.feed import misspelt_options, plan_feed
from crawlframe.redaction import redact
from crawlframe.sessions.declarations import read_entry
from crawlframe.settings import BaseSettings, Settings, iter_default_settings, source_of
from crawlframe.spiderloader import get_spider_loader
from crawlframe.spiders import Spider
from crawlframe.utils.conf import project_config_file, settings_module
from crawlframe.utils.project import get_project_settings
from crawlframe.utils.reactor import is_reactor_installed, verify_installed_reactor
from crawlframe.utils.spider import DefaultSpider, iter_spider_classes


def examine(
    roots: list[Path], settings: Settings | None, has_alias: Callable[[], bool], install_alias: Callable[[], object]
) -> Report:
    """Return the report on the files under `roots`. With the command line's `settings`, load their project too."""
    sources = Sources.under(roots)
    report = Report(sources.files)
    trees = _parsed(sources, report, named=roots)
    if settings is not None:
        _ProjectCheck(report, roots[0], sources).run(settings)
    # Last, since a project that is not Scrapy's has to load without the alias.
    check_imports(trees, report, install_alias, settings is not None and report.is_complete and not has_alias())
    return report


def _parsed(sources: Sources, report: Report, named: list[Path]) -> dict[Path, ast.Module]:
    """Return the files' trees. One that is not Python may be a template, and is an error only when it is imported."""
    trees = {}
    for file in sources.files:
        with report.guard(Place(file), "Cannot read the file"):
            try:
                trees[file] = sources.tree(file)
            except SyntaxError as error:
                if file in named:
                    raise
                report.add(Place(file, error.lineno or 0), f"It is not checked: {describe(error)}", is_error=False)
    return trees


class _ProjectCheck:
    """Loads the settings, spiders and components one by one, so that a broken one hides no other."""

    def __init__(self, report: Report, root: Path, sources: Sources) -> None:
        self.report = report
        self.root = root
        self.sources = sources
        self.components = ComponentCheck(report)
        self.spiders: dict[type[Spider], Place] = {}
        self.settings = Settings()
        self._place = Place(Path(project_config_file() or root))

    def run(self, from_command_line: Settings) -> None:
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
        self.report.checked |= {"spider": len(self.spiders), "component": len(self.components.loads)}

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
        """Return the settings that a crawl would have, as far as the spider's class and the add-ons get."""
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
        """Report what is wrong with the project's settings, which come first, and what each spider adds to that."""
        libraries = Sources.under(packages=self._libraries())
        shared = None
        for place, settings in views:
            with self.report.guard(place, "Cannot check the settings"):
                findings = list(self._findings_in(settings, libraries))
                for each in findings:
                    if shared is None or each not in shared:
                        self.report.add(place.find(str(each.setting)), each.message, is_error=each.is_error)
                shared = findings if shared is None else shared

    def _findings_in(self, settings: Settings, libraries: Sources) -> Iterator[Finding]:
        yield from (
            found := list(
                review(settings, thorough=True, is_read=lambda name: project_sources(settings).read_setting(name))
            )
        )
        known = {*dict(iter_default_settings()), *(each.setting for each in found)}
        for name in settings:
            if name not in known and not self._may_be_read(str(name), libraries):
                source = source_of(settings.getpriority(name))
                yield Finding(f"Unknown setting {name} (from {source}): no code in sight reads it.", setting=name)
        for check in (bad_values, check_orders, _check_feeds, _check_sessions):
            yield from check(settings)

    def _may_be_read(self, name: str, libraries: Sources) -> bool:
        # A subclass of the files or images pipeline reads their settings with its own name in front too.
        names = {name, re.sub(r"^[A-Z0-9]+_(?=(FILES|IMAGES|MEDIA)_)", "", name)}
        return any(self.sources.may_read_setting(each) or any(libraries.having(each)) for each in names)

    def _libraries(self) -> set[str]:
        """Return the packages outside the project that its spiders and components come from."""
        classes = [*self.spiders, *self.components.classes]
        packages = {base.__module__.partition(".")[0] for cls in classes for base in cls.__mro__}
        packages |= {name for name in sys.modules if "scrapy" in name and "." not in name}
        own = {each.stem for each in self.root.iterdir()} | {self._place.file.parent.name}
        return packages - own - sys.stdlib_module_names | {"crawlframe"}


def _place_of(cls: type) -> Place | None:
    with suppress(TypeError):
        return Place(Path(inspect.getfile(cls)).resolve()).find(f"class {cls.__name__}")
    return None


def _check_feeds(settings: BaseSettings) -> Iterator[Finding]:
    for uri, options in settings["FEEDS"].items():
        try:
            plan_feed(str(uri), options, settings)
        except ValueError as error:
            yield Finding(f"Cannot write the feed {redact(str(uri))}: {error}", True, "FEEDS")
        else:
            yield from (Finding(message, setting="FEEDS") for message in misspelt_options(str(uri), options))


def _check_sessions(settings: BaseSettings) -> Iterator[Finding]:
    for name, entry in settings.getdict("DOWNLOAD_SESSIONS").items():
        try:
            if entry is not None:
                read_entry(entry)
        except (ImportError, NameError, TypeError, ValueError) as error:
            yield Finding(f"Cannot set up the session {name!r}: {error}", True, "DOWNLOAD_SESSIONS")
