"""Reading Content-Type as the Fetch Standard does ("extract a MIME type")."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_COMMA = ord(",")  # bytes find a number several times faster than bytes
_VALUE = re.compile(rb'(?:[^",]|"[^"]*"?)+')
_ESSENCE = re.compile(rb"\s*([^\s;/]+/[^\s;]+)")


def content_type_of(headers: Mapping[bytes, Any]) -> Any:
    """Of several values, the last sound one counts. It keeps the charset of an earlier one of the same type."""
    values = dict.get(headers, b"Content-Type") if isinstance(headers, dict) else None
    if not values or not isinstance(values, list):
        return headers.get(b"Content-Type")
    if len(values) == 1 and _COMMA not in values[0]:
        return values[0]
    chosen, chosen_essence = values[-1], None
    for value in _VALUE.findall(b",".join(values)):
        found = _ESSENCE.match(value.lower())
        if found and found[1] != b"*/*" and (found[1] != chosen_essence or b"charset=" in value.lower()):
            chosen, chosen_essence = value.strip(), found[1]
    return chosen
