"""Keeping the garbage collector away from objects that last as long as the process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Collect nothing in a block that imports the framework's modules, and count what it has made as old.

    It is not for a user's module, which may make any amount of garbage.
    """
    if not gc.isenabled() or gc.get_freeze_count():  # the program manages the collector itself
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # into the oldest generation, with no scan
        gc.enable()
