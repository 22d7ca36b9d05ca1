"""The value that a browser gives an `<input>` whose type restricts it (the "value sanitization algorithm")."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from decimal import Decimal

from crawlframe.http.response.text import HTML_WHITESPACE

_NUMBER = re.compile(r"-?(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?", re.ASCII)
_COLOR = re.compile(r"#[0-9a-fA-F]{6}")


def input_value(kind: str, attributes: Mapping[str, str]) -> str:
    """A number or a date that is not one is left as it is, since scripts often make such a field plain text."""
    value = attributes.get("value", "").replace("\r", "").replace("\n", "")
    if kind in ("email", "url"):
        return value.strip(HTML_WHITESPACE)
    if kind == "color":
        return value.lower() if _COLOR.fullmatch(value) else "#000000"
    return _slider_value(attributes) if kind == "range" else value


def _slider_value(attributes: Mapping[str, str]) -> str:
    def number(name: str, default: Decimal | int) -> Decimal:
        text = attributes.get(name, "")
        return Decimal(text if _NUMBER.fullmatch(text) else default)

    least = number("min", 0)
    most = max(number("max", 100), least)
    value = min(max(number("value", (least + most) / 2), least), most)
    if attributes.get("step", "").lower() != "any":
        step, start = max(number("step", 1), Decimal(0)) or Decimal(1), number("min", number("value", 0))
        value = start + step * math.floor((value - start) / step + Decimal("0.5"))
        value += step * ((value < least) - (value > most))
    return f"{value.normalize():f}"
