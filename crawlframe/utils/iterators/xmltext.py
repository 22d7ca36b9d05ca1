"""The former place of `crawlframe.reading.xmltext`."""

from crawlframe.reading.xmltext import discard, local_name

__all__ = ["discard", "local_name"]
