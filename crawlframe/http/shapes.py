"""The shape of a URL: the URL with its variable parts left out, which the pages of one kind tend to share."""

from __future__ import annotations

import re
from functools import lru_cache

_PARTS = re.compile(r"((?:[^:/?#]+:)?)(?://(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?")
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}\Z")
_IS_VARIABLE = re.compile(r"\d|-[^-]*-").search
_NUMBER = re.compile(r"(?<=/)\d+")  # which number it is makes no difference to a shape
_NAMED_FOLDERS = 2
_DEEPEST = 6


def shape_of(url: str) -> str:
    """Return the host, path and query names of a URL, such as `club.example/calendar/{n}/{n}?view`.

    A number is `{n}`, and a name with a digit or two hyphens is `{*}`. So is every segment after the first two, and
    the last one of a path that has a folder. An extension is kept, and a path of more than six segments ends in `...`.
    Query names are sorted, and each is given once. The scheme, a password and the fragment are left out.
    """
    _, host, path, query = _PARTS.match(url).groups("")  # type: ignore[union-attr]
    names = [pair.partition("=")[0] for pair in query.split("&") if pair] if query else ()
    return host + _shape_of_path(_NUMBER.sub("0", path), *names)


@lru_cache(maxsize=256)
def _shape_of_path(path: str, *query_names: str) -> str:
    segments = path.partition(";")[0].split("/")[1:]
    end = "/" if len(segments) > 1 and not segments[-1] else ""
    if end:
        segments.pop()
    named = min(_NAMED_FOLDERS, max(1, len(segments) - 1))
    parts = [_shape_of_segment(segment, index < named) for index, segment in enumerate(segments[:_DEEPEST])]
    if len(segments) > _DEEPEST:
        end = "/..."
    names = sorted({_shape_of_segment(name, True) for name in query_names})
    return f"/{'/'.join(parts)}{end}{'?' if names else ''}{'&'.join(names)}"


@lru_cache(maxsize=1024)
def _shape_of_segment(segment: str, may_be_named: bool) -> str:
    extension = found.group() if (found := _EXTENSION.search(segment)) else ""
    stem = segment.removesuffix(extension)
    if stem.isdecimal():
        return "{n}" + extension
    return segment if may_be_named and not _IS_VARIABLE(stem) else "{*}" + extension
