"""Moved to `ending.tally` and `wording`."""

from crawlframe.ending.tally import ERRORS, EXAMPLE, PREFIX, keep_example
from crawlframe.wording import one_line

__all__ = ["ERRORS", "EXAMPLE", "PREFIX", "keep_example", "one_line"]
