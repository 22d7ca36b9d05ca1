"""Finding the links on a page."""

from crawlframe.linkextractors.lxmlhtml import IGNORED_EXTENSIONS, LxmlLinkExtractor

LinkExtractor = LxmlLinkExtractor

__all__ = ["IGNORED_EXTENSIONS", "LinkExtractor"]
