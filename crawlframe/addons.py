"""Add-ons: components that set up other components by changing the settings."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe._internal.components import load_component, name_of
from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import NotConfigured
from crawlframe.interfaces import IAddon
from crawlframe.settings import BaseSettings
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class AddonManager:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.addons: list[Any] = []

    def load_settings(self, settings: BaseSettings) -> None:
        for path in settings.component_list("ADDONS"):
            try:
                addon = load_component(self.crawler, "ADDONS", IAddon, path)
                if hasattr(addon, "update_settings"):
                    with blame(f"The add-on {name_of(path)} failed"):
                        addon.update_settings(settings)
            except NotConfigured as reason:
                if reason.args:
                    logger.warning("Disabled %s: %s", name_of(path), reason.args[0], extra={"crawler": self.crawler})
            else:
                self.addons.append(addon)
        logger.info("Enabled addons:\n%s", [name_of(each) for each in self.addons], extra={"crawler": self.crawler})

    @classmethod
    def load_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        for path in settings.component_list("ADDONS"):
            with blame(f"Cannot load {name_of(path)} (from ADDONS)"):
                addon = load_object(path)
                if hasattr(addon, "update_pre_crawler_settings"):
                    addon.update_pre_crawler_settings(settings)
