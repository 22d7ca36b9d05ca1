"""Reading a form off a page, by the HTML standard's "form submission algorithm"."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from w3lib.encoding import resolve_encoding

from crawlframe.http.htmlform.controls import (
    Element,
    Entry,
    button_entries,
    is_disabled,
    selected_values,
    type_of,
)
from crawlframe.http.htmlform.owners import controls_of
from crawlframe.http.htmlform.values import input_value
from crawlframe.http.multipart import FormFile
from crawlframe.http.response.text import HTML_WHITESPACE, TextResponse
from crawlframe.http.urls import may_lead_to, wire_encoding
from crawlframe.selector import Selector, browser_tree_of
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.python import to_unicode

_NEVER_SENT = ("button", "image", "reset", "submit")  # unless clicked
_WITH_DIRECTION = ("", "email", "hidden", "password", "search", "tel", "text", "textarea", "url")
_LINE_BREAK = re.compile(r"\r\n?|\n")


def find_form(
    response: TextResponse, name: str | None, form_id: str | None, number: int, xpath: str | None, css: str | None
) -> HtmlForm:
    """Return the form with the name, the id, a match of the query (or a part that is one) or else the number."""
    if not isinstance(response, TextResponse):
        raise ValueError(f"{response!r} is not text, so it has no form")
    page = response.selector if response.selector.type == "html" else Selector(response, type="html")
    forms = [form.root for form in page.xpath("//form[not(ancestor::template)]")]
    if not forms:
        raise ValueError(f"{response!r} has no <form>")
    wanted = [(key, value) for key, value in (("name", name), ("id", form_id)) if value is not None]
    for key, value in wanted:
        for form in forms:
            if form.get(key) == value:
                return HtmlForm(response, page, form)
    if query := css or xpath:
        matches = [match.root for match in (page.css(query) if css else page.xpath(query))]
        for element in matches:
            if not isinstance(element, str) and (owners := element.xpath("ancestor-or-self::form")):
                return HtmlForm(response, page, owners[-1])
        for form in forms:
            if not set(matches).isdisjoint(controls_of(form, page, response.text)):
                return HtmlForm(response, page, form)
        raise ValueError(f"{query} matches no <form> of {response!r}, and nothing inside one")
    if not -len(forms) <= number < len(forms):
        raise IndexError(f"There is no form number {number}: {response!r} has {len(forms)}, counted from 0")
    for key, value in wanted:
        hint = did_you_mean(value, [form.get(key) for form in forms if form.get(key)])
        warnings.warn(f"No form has the {key} {value!r}, so form number {number} is used.{hint}", stacklevel=3)
    return HtmlForm(response, page, forms[number])


class HtmlForm:
    """A form in its initial state, and the button that submits it."""

    def __init__(self, response: TextResponse, page: Selector, form: Element) -> None:
        self._response = response
        self._form = form
        self._controls = list(controls_of(form, page, response.text))
        self._has_browser_tree = browser_tree_of(page) is not None
        self._clicked: Element | None = None

    def click(self, clickdata: Mapping[str, Any] | None) -> None:
        """A disabled button is clicked only if `clickdata` picks it, as scripts often enable one."""
        buttons = [control for control in self._controls if type_of(control) in ("image", "submit")]
        if not clickdata:
            self._clicked = next((button for button in buttons if not is_disabled(button)), None)
            return
        if "nr" in clickdata:
            chosen = buttons[clickdata["nr"] :][:1]
        else:
            wanted = [(key, str(value)) for key, value in clickdata.items()]
            chosen = [control for control in self._controls if all(control.get(key) == value for key, value in wanted)]
        if len(chosen) != 1:
            known = [dict(button.attrib) for button in buttons]
            raise ValueError(f"clickdata={clickdata!r} must match one button, not {len(chosen)}. The form has {known}")
        self._clicked = chosen[0]

    def _attribute(self, name: str) -> str:
        """The clicked button's `formaction` overrides the form's `action`, and so on."""
        own = None if self._clicked is None else self._clicked.get("form" + name)
        return str(self._form.get(name, "") if own is None else own).strip(HTML_WHITESPACE)

    @property
    def method(self) -> str:
        return self._attribute("method").upper()

    @property
    def enctype(self) -> str:
        return self._attribute("enctype").lower()

    @property
    def encoding(self) -> str:
        accepted = map(resolve_encoding, self._form.get("accept-charset", "").replace(",", " ").split())
        return wire_encoding(next(filter(None, accepted), self._response._link_encoding()))

    def target(self, *, keep_query: bool) -> str:
        action = self._attribute("action")
        url = self._response.urljoin(action) if action else self._response.url
        if not may_lead_to(self._response.url, url):
            raise ValueError(f"The form's action {action!r} is not a web address. Pass the right one as url=")
        return url if keep_query else urlsplit(url)._replace(query="").geturl()

    def entries(self, typed: list[Entry], encoding: str, *, with_files: bool) -> list[Entry]:
        """Give the fields in the page's order. What is `typed` takes the place of those of its name, or comes last."""
        overrides: dict[str, list[Entry]] = {}
        keyed = [(to_unicode(name, encoding, "replace"), (name, value)) for name, value in typed]
        for key, entry in keyed:
            overrides.setdefault(key, []).append(entry)
        entries: list[Entry] = []
        placed: set[str] = set()
        for name, value in self._own_entries(encoding, FormFile("", b"") if with_files else ""):
            if name not in overrides:
                entries.append((_with_crlf(name), _with_crlf(value)))
            elif name not in placed:
                placed.add(name)
                entries += overrides[name]
        entries += [entry for key, entry in keyed if key not in placed]
        return [(name, value) for name, value in entries if value is not None]

    def _own_entries(self, encoding: str, no_file: FormFile | str) -> Iterator[Entry]:
        checked = [control for control in self._controls if "checked" in control.attrib]
        chosen_radios = {control.get("name"): control for control in checked if type_of(control) == "radio"}
        for control in self._controls:
            name, kind = control.get("name"), type_of(control)
            if control is self._clicked:
                yield from button_entries(control)
            elif not name or kind in _NEVER_SENT or is_disabled(control):
                continue
            elif kind == "select":
                yield from ((name, value) for value in selected_values(control))
            elif kind == "textarea":
                text = control.text_content()  # libxml2 keeps a line break that follows the start tag
                yield name, text if self._has_browser_tree else text.removeprefix("\r").removeprefix("\n")
            elif kind in ("checkbox", "radio"):
                if "checked" in control.attrib and (kind == "checkbox" or chosen_radios[name] is control):
                    yield name, control.get("value", "on")
            elif kind == "file":
                yield name, no_file
            elif kind == "hidden":
                yield name, _charset_label(encoding) if name.lower() == "_charset_" else control.get("value", "")
            else:
                yield name, input_value(kind, control.attrib)
            if (dirname := control.get("dirname")) and kind in _WITH_DIRECTION:
                yield dirname, "rtl" if control.xpath("ancestor-or-self::*[@dir][1]/@dir") == ["rtl"] else "ltr"


def _with_crlf(text: Any) -> Any:
    return _LINE_BREAK.sub("\r\n", text) if isinstance(text, str) else text


def _charset_label(encoding: str) -> str:
    return re.sub(r"^CP(?=125\d)", "windows-", encoding.upper())
