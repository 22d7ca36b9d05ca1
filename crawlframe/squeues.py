"""The orders in which requests of equal priority can leave the queue, as the SCHEDULER_*_QUEUE settings name them."""


class FifoMemoryQueue:
    """Oldest first: a breadth-first crawl."""

    newest_first = False


class LifoMemoryQueue:
    """Newest first: a depth-first crawl."""

    newest_first = True


class PickleFifoDiskQueue(FifoMemoryQueue):
    """Oldest first, in a job. How a job stores requests does not depend on the queue."""


class PickleLifoDiskQueue(LifoMemoryQueue):
    """Newest first, in a job."""


MarshalFifoDiskQueue = PickleFifoDiskQueue
MarshalLifoDiskQueue = PickleLifoDiskQueue
PickleFifoSQLiteQueue = MarshalFifoSQLiteQueue = PickleFifoDiskQueue
PickleLifoSQLiteQueue = MarshalLifoSQLiteQueue = PickleLifoDiskQueue
