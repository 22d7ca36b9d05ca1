"""Going through XML and CSV feeds one record at a time."""

from crawlframe.utils.iterators.nodes import xmliter_lxml
from crawlframe.utils.iterators.rows import csviter

__all__ = ["csviter", "xmliter_lxml"]
