"""HTML forms as a browser submits them: which controls belong to a form, and what each sends."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from w3lib.encoding import resolve_encoding

from crawlframe.http.multipart import FormFile
from crawlframe.http.response.text import HTML_WHITESPACE, TextResponse
from crawlframe.http.urls import may_lead_to, wire_encoding
from crawlframe.selector import Selector, browser_tree_of
from crawlframe.selector.document import Tree
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.python import to_unicode

_NEVER_SENT = ("button", "image", "reset", "submit")  # unless clicked
_WITH_DIRECTION = ("", "email", "hidden", "password", "search", "tel", "text", "textarea", "url")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_CONTROLS = ("button", "input", "select", "textarea")
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<raw>script|style|textarea)[\s>].*?(?:</(?P=raw)|\Z)|<(?P<tag>/?[a-z]+)",
    re.DOTALL | re.IGNORECASE,
)
_NUMBER = re.compile(r"-?(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?", re.ASCII)
_COLOR = re.compile(r"#[0-9a-fA-F]{6}")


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
        """Choose the button that submits the form.

        A disabled button is clicked only if `clickdata` picks it, as scripts often enable one.
        """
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
        """Return the fields in the page's order. What is `typed` replaces those of its name, or comes last."""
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


Element = Any  # of lxml
Entry = tuple[Any, Any]

_SPACES = re.compile(f"[{HTML_WHITESPACE}]+")


def type_of(control: Element) -> str:
    declared = str(control.get("type", "")).lower()
    if control.tag == "button":
        return declared if declared in ("button", "reset") else "submit"
    return declared if control.tag == "input" else str(control.tag)


def is_disabled(control: Element) -> bool:
    """Return whether a control is disabled. A disabled fieldset disables all that it holds but its first legend."""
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


def controls_of(form: Element, page: Selector, markup: str) -> Iterator[Element]:
    """Return the controls inside the form, and those elsewhere whose `form` attribute names it.

    A form's element can end before its end tag, as in `<div><form></div><input></form>` or `<table><form><tr>`.
    Browsers give it every control up to `</form>` all the same, and ignore a `<form>` on the way.
    """
    # Unlike `iter`, XPath also reaches what libxml2 puts beside the root.
    elements = form.xpath("//*[self::form or self::button or self::input or self::select or self::textarea]")
    tree = browser_tree_of(page)
    written = _by_position(form, tree) if tree else _by_scan(form, elements, markup)
    inside = {*form.iter(*_CONTROLS), *written}
    for control in elements:
        owner = control.get("form")
        belongs = control in inside if owner is None else owner == form.get("id")
        if belongs and control.tag != "form" and next(control.iterancestors("datalist", "template"), None) is None:
            yield control


def _by_position(form: Element, tree: Tree) -> list[Element]:
    """Return the controls between the form's two tags, in a browser's tree, whose nodes know where they were."""
    from turbohtml import TokenType, tokenize

    document: Any = tree.document
    start = next(
        (node.position for node in document.elements(document.top, ["form"]) if tree.lxml_element(node) is form), None
    )
    if start is None:
        return []
    ends = (
        (token.line, token.col)
        for token in tokenize(document.markup)
        if token.type is TokenType.END_TAG and token.tag == "form"
    )
    end = next((end for end in ends if end > start), (float("inf"), 0))
    controls = document.elements(document.top, _CONTROLS)
    return [tree.lxml_element(node) for node in controls if start < _position_of(node) < end]


def _position_of(node: Any) -> tuple[int, int]:
    """Return the line and column of a control, or of the `<noscript>` that it is in."""
    while node.position is None and node.parent is not None:
        node = node.parent
    return node.position or (0, 0)


def _by_scan(form: Element, elements: list[Element], markup: str) -> list[Element]:
    """Return those of the page's forms and controls that are between the form's two tags, in libxml2's tree."""
    tags = [(found["raw"] or found["tag"] or "").lower() for found in _TAG.finditer(markup)]
    tags = [tag for tag in tags if tag in ("form", "/form", *_CONTROLS)]
    starts = [position for position, tag in enumerate(tags) if tag != "/form"]
    if form not in elements or [tags[position] for position in starts] != [element.tag for element in elements]:
        return []  # the scan and libxml2 disagree
    index = elements.index(form)
    length = len(list(takewhile("/form".__ne__, tags[starts[index] + 1 :])))
    return elements[index + 1 : index + 1 + length]


def input_value(kind: str, attributes: Mapping[str, str]) -> str:
    """Return the value that a browser gives an `<input>` of that type (the "value sanitization algorithm").

    A number or a date that is not one is left as it is, since scripts often make such a field plain text.
    """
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
