"""A guard around the parsers that are written in Rust."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


def without_panics(parse: Callable[_P, _T]) -> Callable[_P, _T]:
    """Return the function, raising ValueError for a panic. A panic is no `Exception`, so it would end the crawl."""

    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return parse(*args, **kwargs)
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            raise ValueError(f"The parser failed on this markup: {error}") from None

    return guarded
