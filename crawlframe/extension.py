"""The manager of a crawl's extensions."""

from crawlframe.interfaces import IExtension
from crawlframe.middleware import MiddlewareManager


class ExtensionManager(MiddlewareManager):
    component_name = "extension"
    setting = "EXTENSIONS"
    contract = IExtension
