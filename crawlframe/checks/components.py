"""Checks the components that the settings name against their contracts."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crawlframe import interfaces
from crawlframe._internal.components import accepts, bind_hook, check_contract, name_of, required_methods
from crawlframe.checks.findings import Finding, Place, Report
from crawlframe.checks.imports import left_out
from crawlframe.exceptions import ContractError
from crawlframe.settings import BaseSettings, default_settings
from crawlframe.utils.misc import load_object

# The settings that map components to their order.
_ORDERED = {
    "ADDONS": interfaces.IAddon,
    "DOWNLOADER_MIDDLEWARES": interfaces.IDownloaderMiddleware,
    "EXTENSIONS": interfaces.IExtension,
    "ITEM_PIPELINES": interfaces.IItemPipeline,
    "SPIDER_CONTRACTS": interfaces.ISpiderContract,
    "SPIDER_MIDDLEWARES": interfaces.ISpiderMiddleware,
}
# Those that map a scheme or a format to a component.
_KEYED = {
    "DOWNLOAD_HANDLERS": interfaces.IDownloadHandler,
    "FEED_EXPORTERS": interfaces.IItemExporter,
    "FEED_STORAGES": interfaces.IFeedStorage,
}
_SINGLE = {
    "DOWNLOADER": interfaces.IDownloader,
    "DUPEFILTER_CLASS": interfaces.IDupeFilter,
    "HTTPCACHE_POLICY": interfaces.ICachePolicy,
    "HTTPCACHE_STORAGE": interfaces.ICacheStorage,
    "ITEM_PROCESSOR": interfaces.IItemProcessor,
    "LOG_FORMATTER": interfaces.ILogFormatter,
    "REQUEST_FINGERPRINTER_CLASS": interfaces.IRequestFingerprinter,
    "ROBOTSTXT_PARSER": interfaces.IRobotParser,
    "SCHEDULER": interfaces.IScheduler,
    "SPIDER_LOADER_CLASS": interfaces.ISpiderLoader,
    "STATS_CLASS": interfaces.IStatsCollector,
    "TWISTED_DNS_RESOLVER": interfaces.IResolver,
}
_CONTRACTS: dict[str, Any] = _ORDERED | _KEYED | _SINGLE
# The hooks of these may take the spider as a further argument.
_WITH_HOOKS = ("DOWNLOADER_MIDDLEWARES", "DOWNLOAD_HANDLERS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES")
# These are given nothing but the crawler.
_BUILT_PLAINLY = (*_WITH_HOOKS, "ADDONS", "DUPEFILTER_CLASS", "EXTENSIONS", "LOG_FORMATTER", "SCHEDULER")


class ComponentCheck:
    """Checks each component once, however many spiders use it. `classes` are those that could be imported.

    None is built, since many open their output in `__init__` or `from_crawler`.
    """

    def __init__(self, report: Report) -> None:
        self.report = report
        self.classes: list[type] = []
        self.loads: dict[tuple[str, str], bool] = {}

    def check(self, settings: BaseSettings, place: Place) -> None:
        for setting in _CONTRACTS:
            for path in _entries(settings, setting):
                name = name_of(path)
                if (setting, name) not in self.loads:
                    self.loads[setting, name] = False
                    line = place.find(setting).find(name.rpartition(".")[2])
                    self._check_entry(setting, path, line, strict=settings.getbool("STRICT_COMPONENTS"))

    def _check_entry(self, setting: str, path: Any, place: Place, *, strict: bool) -> None:
        name = name_of(path)
        reason = left_out(name)
        with self.report.guard(place, f"Cannot load {name} (from {setting}){f', as {reason}' if reason else ''}"):
            cls = load_object(path)
            self.loads[setting, name] = True
            if reason:
                self.report.add(place, f"{name} (from {setting}) has no effect: {reason}.", is_error=False)
            elif isinstance(cls, type):  # what a function builds cannot be known without calling it
                self.classes.append(cls)
                self._check_class(setting, cls, place, strict=strict)

    def _check_class(self, setting: str, cls: type, place: Place, *, strict: bool) -> None:
        contract, blank = _CONTRACTS[setting], _blank_instance(cls)
        try:
            check_contract(cls if blank is None else blank, contract)
        except ContractError as error:
            self.report.add(place, str(error), is_error=strict or bool(required_methods(contract)))
        if setting in _BUILT_PLAINLY and (fault := _why_unbuildable(cls)):
            self.report.add(place, f"{name_of(cls)} cannot be built: {fault}")
        for hook in contract.names() if setting in _WITH_HOOKS and blank is not None else ():
            if callable(getattr(cls, hook, None)):
                try:
                    bind_hook(None, blank, hook, len(contract[hook].required))
                except ContractError as error:
                    self.report.add(place, str(error))


def _entries(settings: BaseSettings, setting: str) -> Iterator[Any]:
    """Yield the components that are switched on, without the built-in ones that are by default."""
    if setting in _SINGLE:
        if settings[setting] not in (None, getattr(default_settings, setting, None)):
            yield settings[setting]
        return
    built_in = getattr(default_settings, f"{setting}_BASE", {})
    for key, value in settings.getwithbase(setting).items():
        if value is not None and built_in.get(key) != value:
            yield key if setting in _ORDERED else value


def check_orders(settings: BaseSettings) -> Iterator[Finding]:
    """Yield an error for each table whose components cannot be put in order."""
    for setting in _ORDERED:
        try:
            settings.component_list(setting)
        except ValueError as error:
            yield Finding(str(error), True, setting)


def _why_unbuildable(cls: type) -> str | None:
    """Hold the signatures to the call that `components.build_component` will make."""
    factory = next((name for name in ("from_crawler", "from_settings") if hasattr(cls, name)), None)
    with suppress(TypeError, ValueError):  # it has no signature
        signature = inspect.signature(getattr(cls, factory) if factory else cls)
        if factory and not accepts(signature, None):
            return f"{factory}{signature} must take one argument. Is @classmethod missing?"
        if not factory and not accepts(signature):
            return f"its constructor needs {signature}, and it has no from_crawler to pass that."
    return None


def _blank_instance(cls: type) -> Any:
    """Return an instance that none of the class's code has run on, or None if some would."""
    if not (hasattr(cls, "__del__") or hasattr(cls, "__getattr__")):
        with suppress(TypeError):
            return object.__new__(cls)
    return None
