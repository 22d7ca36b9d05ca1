"""What became of each file of a feed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

State = Literal["stored", "failed", "spared", "waiting"]


@dataclass
class FeedReport:
    """A file is `spared` if a failed crawl left it as it was, and `waiting` while a job keeps its items."""

    uri: str
    format: str
    state: State
    items: int  # over all runs of a job
    unwritten: dict[str, int] = field(default_factory=dict)  # how many items were left out, for each cause
    left_out: list[str] = field(default_factory=list)  # the fields that a CSV file has no column for
    kept_at: str | None = None  # the local file that has the items, if they did not reach the destination
