"""Reading Content-Type as the Fetch Standard does ("extract a MIME type")."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from w3lib.encoding import resolve_encoding

_COMMA = ord(",")  # bytes find a number several times faster than bytes
_VALUE = re.compile(rb'(?:[^",]|"[^"]*"?)+')
_ESSENCE = re.compile(rb"\s*([^\s;/]+/[^\s;]+)")
_LINK_ENCODING = b"; link-encoding="


def content_type_of(headers: Mapping[bytes, Any]) -> Any:
    """Return the Content-Type in the headers.

    Of several values, the last sound one counts. It keeps the charset of an earlier one of the same type.
    """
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


def link_encoding_parameter(encoding: str) -> bytes:
    """Return the parameter for the Content-Type of a page that came in this encoding and is now UTF-8.

    The page's links and forms still go by that encoding. As part of a header, it is kept by caches and recordings.
    """
    return b"" if encoding.lower() == "utf-8" else _LINK_ENCODING + encoding.encode()


def link_encoding_of(headers: Mapping[bytes, Any]) -> str | None:
    """Return the encoding that `link_encoding_parameter` has named, if any."""
    name = (content_type_of(headers) or b"").partition(_LINK_ENCODING)[2]
    return resolve_encoding(name.decode("latin-1")) if name else None
