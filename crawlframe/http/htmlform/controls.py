"""The controls of a form: which belong to it, what kind each is, and what it sends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from crawlframe.http.response.text import HTML_WHITESPACE

Element = Any  # of lxml
Entry = tuple[Any, Any]

_CONTROLS = ("button", "input", "select", "textarea")
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<raw>script|style|textarea)[\s>].*?(?:</(?P=raw)|\Z)|<(?P<tag>/?[a-z]+)",
    re.DOTALL | re.IGNORECASE,
)
_SPACES = re.compile(f"[{HTML_WHITESPACE}]+")


def controls_of(form: Element, markup: str) -> Iterator[Element]:
    """Give the controls inside the form, and those elsewhere whose `form` attribute names it."""
    # Unlike `iter`, XPath also reaches what follows a stray </html>.
    elements = form.xpath("//*[self::form or self::button or self::input or self::select or self::textarea]")
    inside = {*form.iter(*_CONTROLS), *_up_to_end_tag(form, elements, markup)}
    for control in elements:
        owner = control.get("form")
        belongs = control in inside if owner is None else owner == form.get("id")
        if belongs and control.tag != "form" and next(control.iterancestors("datalist", "template"), None) is None:
            yield control


def _up_to_end_tag(form: Element, elements: list[Element], markup: str) -> list[Element]:
    """Give those of the page's forms and controls that are written between the form's own two tags.

    lxml ends a form with the element around it, as in `<div><form></div><input></form>`. Browsers go on to `</form>`,
    and ignore a `<form>` on the way.
    """
    tags = [(found["raw"] or found["tag"] or "").lower() for found in _TAG.finditer(markup)]
    tags = [tag for tag in tags if tag in ("form", "/form", *_CONTROLS)]
    starts = [position for position, tag in enumerate(tags) if tag != "/form"]
    if form not in elements or [tags[position] for position in starts] != [element.tag for element in elements]:
        return []  # the scan and lxml disagree
    index = elements.index(form)
    length = len(list(takewhile("/form".__ne__, tags[starts[index] + 1 :])))
    return elements[index + 1 : index + 1 + length]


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
