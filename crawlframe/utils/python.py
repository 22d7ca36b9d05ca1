"""Text, bytes and object names."""

from __future__ import annotations

from typing import Any


def to_unicode(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> str:
    if isinstance(text, bytes):
        return text.decode(encoding or "utf-8", errors)
    return _require_str(text)


def to_bytes(text: str | bytes, encoding: str | None = None, errors: str = "strict") -> bytes:
    return text if isinstance(text, bytes) else _require_str(text).encode(encoding or "utf-8", errors)


def _require_str(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"Expected str or bytes, not {type(text).__name__}")
    return text


def global_object_name(obj: Any) -> str:
    """Give the dotted path of a class or function."""
    return f"{obj.__module__}.{obj.__qualname__}"
