"""How long to wait before trying again."""

from __future__ import annotations

import math
import random

from crawlframe.settings import BaseSettings

_MOST_DOUBLINGS = 64


def seconds_setting(settings: BaseSettings, name: str) -> float:
    seconds = settings.getfloat(name)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {settings[name]!r}")
    return seconds


def doubled(first: float, times: int, longest: float) -> float:
    """Give the wait after that many failures in a row."""
    return min(first * 2.0 ** min(times - 1, _MOST_DOUBLINGS), longest)


def retry_wait(settings: BaseSettings, failures: int) -> float:
    """Up to a quarter is taken off at random, so that requests which failed together do not come back together."""
    first, longest = seconds_setting(settings, "RETRY_FIRST_WAIT"), seconds_setting(settings, "RETRY_LONGEST_WAIT")
    return doubled(first, failures, longest) * random.uniform(0.75, 1)
