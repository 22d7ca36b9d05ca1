"""The built-in actions on a WebDriver's element. They block, and run in a thread."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crawlframe.extras import require
from crawlframe.sessions.browser.errors import PageActionError

_FILL = Path(__file__).with_name("fill.js").read_text(encoding="utf-8")


def _fill(element: Any, text: str) -> None:
    """WebDriver takes a tab, a line break and some private characters for keys, and a file's name for an upload."""
    if element.get_property("type") == "file":
        raise PageActionError("A field for files cannot be filled. Use a function as the action")
    element.clear()
    if not element.parent.execute_script(_FILL, element, text, not text.isprintable()):
        element.send_keys(text)


def _hover(element: Any) -> None:
    require("selenium.webdriver", "selenium").ActionChains(element.parent, 0).move_to_element(element).perform()


def _press(element: Any, combination: str) -> None:
    """Keys have their names in the DOM, such as "ArrowDown" or "Control+a"."""
    keys = require("selenium.webdriver", "selenium").Keys
    pressed = []
    for name in re.split(r"\+(?=.)", combination):
        key = name if len(name) == 1 else getattr(keys, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper(), None)
        if key is None:
            raise PageActionError(f"Unknown key: {name!r}")
        pressed.append(key)
    element.send_keys(*pressed)


def _select(element: Any, value: str) -> None:
    """The option is named by its value or by its label."""
    menu = require("selenium.webdriver.support.select", "selenium").Select(element)
    errors = require("selenium.common.exceptions", "selenium")
    try:
        try:
            menu.select_by_value(value)
        except errors.NoSuchElementException:
            menu.select_by_visible_text(value)
    except NotImplementedError:  # the option is disabled, perhaps only for now
        raise errors.ElementNotInteractableException from None


ACTIONS: dict[str, Callable[..., None]] = {
    "click": lambda element: element.click(),
    "fill": _fill,
    "hover": _hover,
    "press": _press,
    "select": _select,
}
