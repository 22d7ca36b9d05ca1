"""What is known about one kind of page, and so whether its plain response can be trusted. There is no I/O here."""

from __future__ import annotations

import re
from collections.abc import Hashable

from crawlframe.http import Response, TextResponse
from crawlframe.http.shapes import shape_of

# Pages whose two forms must have agreed before any plain one is trusted.
AGREEMENTS_NEEDED = 3
# After this many trusted pages, the next is checked.
TRUSTED_BETWEEN_CHECKS = 20
# Checks in a row that may settle nothing, before the browser gets all pages.
MAX_OPEN_CHECKS = 3
MAX_FEATURES = 5000

Features = frozenset[Hashable]

_SCRIPT = re.compile(r"<script\b([^<>]*)>(.*?)(?:</script|\Z)", re.IGNORECASE | re.DOTALL)
_IS_DATA = re.compile(r"""type\s*=\s*["']?[\w/+]*json""", re.IGNORECASE).search
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")
_NAME = re.compile(r"[A-Za-z_$]+")
_ELEMENT = re.compile(r"<([a-zA-Z][^\s<>/]*+)([^<>]*)>([^<]*)")
_ATTRIBUTE = re.compile(r"""([^\s="']+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s"']*))?""")
_DIGITS = re.compile(r"\d+")


def is_page(response: Response) -> bool:
    """Return whether a browser would render the response. It passes on the bytes of any other."""
    return b"html" in (response.headers.get(b"Content-Type") or b"").lower()


def features_of(response: Response) -> Features:
    """Return how a plain response is built, without what it says.

    That is its status and type, the names in its scripts, and each kind of element: its tag, attribute names and
    classes, and whether it begins with a number, other text or neither. A placeholder thus differs from a value.
    """
    features: set[Hashable] = {response.status, "page" if is_page(response) else "file"}
    if location := response.headers.get(b"Location"):
        features.add(shape_of(location.decode("latin-1")))
    if response.status != 200 or not (is_page(response) and isinstance(response, TextResponse)):
        return frozenset(features)
    for attributes, code in _SCRIPT.findall(response.text):
        if not _IS_DATA(attributes):
            features.add(hash(frozenset(_NAME.findall(_LITERAL.sub("", code)))))
    elements = _ELEMENT.findall(_SCRIPT.sub(r"<script\1>", response.text))
    for tag, attributes, text in {(tag, attributes, _sort_of(text)) for tag, attributes, text in elements}:
        values = dict(_ATTRIBUTE.findall(attributes))
        telling = values.get("src", "").partition("?")[0] if tag.lower() == "script" else values.get("class", "")
        features.add(hash((tag, frozenset(values), _DIGITS.sub("", telling), text)))
    return frozenset(features)


def _sort_of(text: str) -> str:
    return "number" if _DIGITS.search(text) else "words" if text.strip() else ""


class Evidence:
    """The checks of the pages that have one shape of URL and one callback.

    A check fetches a page both ways. The two *agree* if the callback does the same with both.
    """

    def __init__(self) -> None:
        self.needs_browser = False
        self.agreements = 0
        self.trusted = 0  # pages so far that got no check
        self.open_checks = 0
        self._until_check = TRUSTED_BETWEEN_CHECKS
        self._seen: set[Hashable] = set()
        self._always: Features | None = None  # of rendered pages, as opposed to redirects and files

    @property
    def is_learning(self) -> bool:
        return not self.needs_browser and self.agreements < AGREEMENTS_NEEDED

    def is_familiar(self, features: Features) -> bool:
        """Return whether a page has nothing that the agreeing pages lacked, and lacks nothing that all of them had."""
        if self.needs_browser or self.is_learning or not features <= self._seen:
            return False
        return not _has_markup(features) or self._always is None or self._always <= features

    def trust(self) -> bool:
        """Count a familiar page. Return False if it is the one of the sample."""
        if not self._until_check:
            self._until_check = TRUSTED_BETWEEN_CHECKS
            return False
        self._until_check -= 1
        self.trusted += 1
        return True

    def agreed(self, features: Features) -> None:
        self.agreements += 1
        self.open_checks = 0
        if len(self._seen) < MAX_FEATURES:
            self._seen |= features
        if _has_markup(features):
            self._always = features if self._always is None else self._always & features


def _has_markup(features: Features) -> bool:
    return {200, "page"} <= features
