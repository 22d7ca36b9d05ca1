"""The controls of a form: what kind each is, and what it sends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from crawlframe.http.response.text import HTML_WHITESPACE

Element = Any  # of lxml
Entry = tuple[Any, Any]

_SPACES = re.compile(f"[{HTML_WHITESPACE}]+")


def type_of(control: Element) -> str:
    declared = str(control.get("type", "")).lower()
    if control.tag == "button":
        return declared if declared in ("button", "reset") else "submit"
    return declared if control.tag == "input" else str(control.tag)


def is_disabled(control: Element) -> bool:
    """A disabled fieldset disables all that it holds but its first legend."""
    if "disabled" in control.attrib:
        return True
    legends = list(control.iterancestors("legend"))
    return any(
        "disabled" in box.attrib and box.find("legend") not in legends for box in control.iterancestors("fieldset")
    )


def button_entries(button: Element) -> Iterator[Entry]:
    name = button.get("name")
    if type_of(button) == "image" and not (name and button.get("value")):
        yield from ((f"{name}.{axis}" if name else axis, "0") for axis in "xy")
    elif name:
        yield name, button.get("value", "")


def selected_values(select: Element) -> Iterator[str]:
    options = list(select.iter("option"))
    enabled = [one for one in options if not one.xpath("@disabled | parent::optgroup/@disabled")]
    selected = [option for option in options if "selected" in option.attrib]
    if "multiple" not in select.attrib:
        is_list_box = re.match(r"\s*0*(?:[2-9]|1\d)", select.get("size", ""))
        selected = selected[-1:] or ([] if is_list_box else enabled[:1])
    for option in selected:
        if option in enabled:
            yield option.get("value", _SPACES.sub(" ", option.text_content()).strip(" "))
