"""The names that SCHEDULER_PRIORITY_QUEUE can have. The frontier does the work of both, whichever is named."""


class ScrapyPriorityQueue:
    """The request of the highest priority leaves first."""


class DownloaderAwarePriorityQueue:
    """Hosts that are less busy are served first."""
