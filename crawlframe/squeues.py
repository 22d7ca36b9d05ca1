"""The orders in which requests of equal priority can leave the queue, as the SCHEDULER_*_QUEUE settings name them."""


class FifoMemoryQueue:
    """Oldest first: a breadth-first crawl."""

    newest_first = False


class LifoMemoryQueue:
    """Newest first: a depth-first crawl."""

    newest_first = True
