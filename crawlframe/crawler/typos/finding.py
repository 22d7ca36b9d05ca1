"""`Finding`: one typo."""

from __future__ import annotations

from typing import NamedTuple


class Finding(NamedTuple):
    message: str
    is_certain: bool = False  # the crawl would not do what its author asks for
    setting: str = ""  # the one that it is about
