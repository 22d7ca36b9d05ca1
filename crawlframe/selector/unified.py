"""The module in which Scrapy defines its selectors."""

from crawlframe.selector import Selector, SelectorList

__all__ = ["Selector", "SelectorList"]
