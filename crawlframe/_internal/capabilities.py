"""Capabilities: promises that a class makes about its methods, on which a shortcut may rely.

A promise is about the very functions that the class had when it declared it. An override, a patch or a wrapper voids
it, so such code is always called as if there were no shortcut.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_C = TypeVar("_C", bound=type)


class Capability:
    """A class decorator that takes the names of the methods it is about. Subclasses share it if it is `inherited`."""

    def __init__(self, *, inherited: bool) -> None:
        self._is_inherited = inherited
        self._declared: dict[type, dict[str, Any]] = {}

    def __call__(self, *methods: str) -> Callable[[_C], _C]:
        def declare(cls: _C) -> _C:
            self._declared[cls] = {name: getattr(cls, name) for name in methods}
            return cls

        return declare

    def holds_for(self, component: Any, *methods: str) -> bool:
        """Return whether the promise holds for an object or a class: for these methods, or else for all declared."""
        cls = component if isinstance(component, type) else type(component)
        for base in cls.__mro__ if self._is_inherited else (cls,):
            if (declared := self._declared.get(base)) is not None:
                return all(name in declared and _is(component, name, declared[name]) for name in methods or declared)
        return False


def _is(component: Any, name: str, function: Any) -> bool:
    method: Any = getattr(component, name, None)
    return method is function or (getattr(method, "__self__", None) is component and method.__func__ is function)


# The method does only what its docstring says, so a caller may do that itself, or count on the result.
predictable = Capability(inherited=True)
# The dupe filter remembers nothing, so a job has nothing of it to save.
stateless = Capability(inherited=True)
# It leaves no trace of a request that it passes, and treats alike a page's links to one origin, but for their length.
ignores_repeats = Capability(inherited=False)
# The exporter or plugin does nothing but write to its file, so a feed may try it out on a scratch file.
self_contained = Capability(inherited=False)
