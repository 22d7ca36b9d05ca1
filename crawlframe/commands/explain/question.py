"""What was asked on the command line."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from crawlframe.http.urls import canonical_url


@dataclass(frozen=True)
class Question:
    url: str
    origin: str | None = None
    search: int = 20
    supposes: bool = False  # the next four describe the request, so none is looked for
    callback: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    cb_kwargs: dict[str, Any] = field(default_factory=dict)
    depth: int = 1
    pipelines: str = "safe"
    extensions: bool = False
    verbose: bool = False


def is_same_page(url: str, wanted: str) -> bool:
    """A fragment counts only if the wanted URL has one."""
    fragment = wanted.partition("#")[2]
    try:
        return canonical_url(url) == canonical_url(wanted) and fragment in ("", url.partition("#")[2])
    except ValueError:
        return url == wanted
