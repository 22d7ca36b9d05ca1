"""A history: the folder in which the runs of one spider are kept, each with its responses and its items.

`History` opens one. `keeper` and `responses` fill it during a crawl, and `changes` compares a run with the baseline.
"""

from crawlframe.history.database import HistoryError
from crawlframe.history.items import StoredItem
from crawlframe.history.pages import Page
from crawlframe.history.runs import History, Run

__all__ = ["History", "HistoryError", "Page", "Run", "StoredItem"]
