"""Telling a site's menus from its content, by what a sample of its pages shares.

A *place* is where an element stands, as in `div>div>ul.menu`. *Furniture* is an element that has text which most pages
have at the same place, and next to none of its own: the rest is links, and titles that stand elsewhere too. A template
is the places that hold furniture on most pages, with their shared text. Each page is then held to it anew, so an
element that has something of its own to say stays, wherever it stands.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from turbohtml import Element, Text

from crawlframe.endless.content import hash_of

DEEPEST = 60  # of the elements that are looked at one by one

_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_CONTROLS = frozenset({"a", "button", "select", "label"})
_INLINE = frozenset({"a", "p", "span", "td", "button"})  # these are furniture only if they are all shared
_BOXES = _INLINE | {"aside", "center", "div", "footer", "form", "header", "nav", "ol", "section", "table", "ul"}
_MAIN = "main, [role=main]"
_DECLARED_FURNITURE = "nav, [role=navigation], [role=search], [role=banner], [role=contentinfo]"
_WORD = re.compile(r"\w")
_PUNCTUATION = " ,.:;|-/()[]·•«»"
_DIGIT = re.compile(r"\d")

_OWN_SHARE = 0.1  # of its text, that furniture may have for itself
_NEW_SHARE = 0.05  # of its text, that a page must add to the sample
_NEARLY_ALL = 0.8
_SENTENCE = 25  # characters. Less shared text with no link is a label, such as "Note"
_IMAGE_SIZE = 5  # the characters that an image counts as
_TITLES_READ = 2000  # characters
_LINKS_KEPT = 8  # for each place, to know it again by


class _Text(NamedTuple):
    key: int  # of the text and its tags
    words: str
    size: int
    is_link: bool
    is_heading: bool
    is_echo: bool


class _Known(NamedTuple):
    """The keys of the text that most pages share, and of the names of other pages."""

    shared: set[int]
    names: set[int]


@dataclass
class _Tally:
    """The characters of an element's text, by kind. A shared link counts as shared."""

    shared: int = 0
    borrowed: int = 0
    own: int = 0
    has_link: bool = False
    has_content: bool = False

    @property
    def is_furniture(self) -> bool:
        if self.has_content or self.own > _OWN_SHARE * (self.shared + self.borrowed + self.own):
            return False
        return self.shared >= (1 if self.has_link else _SENTENCE)

    @property
    def is_mostly_shared(self) -> bool:
        return self.shared >= self.borrowed + self.own


class Page:
    """A page's tree, without its scripts."""

    def __init__(self, root: Element) -> None:
        title = root.select_one("title")
        self.title = _spaced(title.text) if title else ""
        self.body = root.select_one("body") or root
        self._titles = f"{self.title} {_titles_in(root, 'link[title]')}"[:_TITLES_READ]

    def boxes(self, leading_to: Container[str] | None = None) -> Iterator[tuple[str, str, Element]]:
        """Yield the place, the tags and each element that could be furniture, the outer ones first."""
        waiting = [("", self.body)]
        while waiting:
            above, parent = waiting.pop()
            for child in parent.children:
                if isinstance(child, Element) and child.tag != "pre":
                    tags = above + child.tag
                    if leading_to is not None and tags not in leading_to:
                        continue
                    if child.tag in _BOXES:
                        yield f"{tags}.{_name_of(child)}", tags, child
                    if child.parent is not None and tags.count(">") < DEEPEST:
                        waiting.append((tags + ">", child))

    def texts(self, element: Element, tags: str = "") -> Iterator[_Text]:
        """Yield each piece of text in an element whose own tags are those."""
        above, titles = set(tags.split(">")), f"{self._titles} {_titles_in(element, 'a[title]')}"
        waiting = [(tags, element, not above.isdisjoint(_CONTROLS), not above.isdisjoint(_HEADINGS))]
        while waiting:
            tags, parent, is_link, is_heading = waiting.pop()
            for child in parent.children:
                if isinstance(child, Element):
                    below = f"{tags}>{child.tag}".lstrip(">") if tags.count(">") < DEEPEST else tags
                    links = child.tag in _CONTROLS and (child.tag != "a" or "href" in child.attrs)
                    waiting.append((below, child, is_link or links, is_heading or child.tag in _HEADINGS))
                    if child.tag == "img":
                        name = (child.attr("src") or "").rpartition("/")[2]
                        yield _Text(hash_of(f"{below} {name}"), name, _IMAGE_SIZE, is_link, False, False)
                elif isinstance(child, Text) and _WORD.search(text := _spaced(child.text)):
                    is_echo = not is_heading and text in titles
                    yield _Text(
                        hash_of(f"{tags} {text.strip(_PUNCTUATION)}"), text, len(text), is_link, is_heading, is_echo
                    )

    def tally(self, element: Element, tags: str, known: _Known) -> _Tally:
        tally = _Tally(has_content=element.matches(_MAIN) or element.select_one(f"pre, {_MAIN}") is not None)
        for text in () if tally.has_content else self.texts(element, tags):
            tally.has_link |= text.is_link
            if text.key in known.shared:
                tally.shared += text.size
            elif text.is_link or text.is_echo or text.key in known.names:
                tally.borrowed += text.size
            else:
                tally.own += text.size
                tally.has_content |= text.is_heading
                if tally.has_content:
                    break
        tally.has_content |= element.tag in _INLINE and bool(tally.own or tally.borrowed)
        return tally


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _titles_in(element: Element, css: str) -> str:
    return _spaced(" ".join(link.attr("title") or "" for link in element.select(css)))[:_TITLES_READ]


def _name_of(element: Element) -> str:
    """Return an element's first class or its id, unless that is numbered as those of single pages are."""
    names = [*(element.attr("class") or "").split()[:1], element.attr("id") or ""]
    return next((name for name in names if not _DIGIT.search(name)), "")


class Sample:
    """The pages that a template is learnt from."""

    def __init__(self) -> None:
        self._pages: list[tuple[Page, list[_Text]]] = []
        self._pages_with = Counter[int]()

    def __len__(self) -> int:
        return len(self._pages)

    def add(self, page: Page) -> None:
        """Take in a page, unless it is nearly a copy, whose content would then pass for furniture."""
        texts = list(page.texts(page.body))
        prose = [text for text in texts if not text.is_link] or texts
        new = sum(text.size for text in prose if text.key not in self._pages_with)
        if new > _NEW_SHARE * sum(text.size for text in prose):
            self._pages.append((page, texts))
            self._pages_with.update({text.key for text in texts})

    def template(self) -> str:
        """Return the template as a short text, which each request can carry."""
        most = max(min(len(self), 3), (len(self) + 1) // 2, 2)
        shared = {key for key, pages in self._pages_with.items() if pages >= most}
        # A name that another page links to, as that of a manual's part, stands in a menu as a link would.
        linked = {text.words for _, texts in self._pages for text in texts if text.is_link}
        names = {
            text.key
            for _, texts in self._pages
            for text in texts
            if text.words in linked and not (text.is_link or text.is_heading)
        }
        boxes = [list(page.boxes()) for page, _ in self._pages]
        pages_with = Counter(place for found in boxes for place in {place for place, _, _ in found})
        found: dict[str, list[tuple[int, str, Element]]] = {}
        for number, of_page in enumerate(boxes):
            for place, tags, element in of_page:
                if pages_with[place] >= most:
                    found.setdefault(place, []).append((number, tags, element))
        known = _Known(shared, names - shared)
        places = {place: keys for place, each in found.items() if (keys := self._furniture(each, known, most))}
        used = set().union(*places.values())
        return json.dumps([sorted(places), *(sorted(used & keys) for keys in known)], separators=(",", ":"))

    def _furniture(self, found: Sequence[tuple[int, str, Element]], known: _Known, most: int) -> set[int]:
        """Return the shared text of the elements at one place, or nothing if that is no place of furniture.

        A box of links that differ from page to page may be a chapter's contents, so it must be on nearly all pages.
        """
        if len(found) > 8 * len({number for number, _, _ in found}):  # such as the paragraphs of the content
            return set()
        tallies = [(each, self._pages[each[0]][0].tally(each[2], each[1], known)) for each in found]
        furniture = [(each, tally) for each, tally in tallies if tally.is_furniture]
        with_any = {number for (number, _, _), _ in furniture}
        with_same = {number for (number, _, _), tally in furniture if tally.is_mostly_shared}
        if len(with_same) < most and len(with_any) < max(most, _NEARLY_ALL * len(self)):
            return set()
        texts = [
            text
            for (number, tags, element), _ in furniture
            for text in self._pages[number][0].texts(element, tags)
            if text.key in known.shared or text.key in known.names
        ]
        links = sorted({text.key for text in texts if text.is_link}, key=lambda key: (-self._pages_with[key], key))
        return {text.key for text in texts if not text.is_link}.union(links[:_LINKS_KEPT])


@lru_cache(maxsize=64)
def _read(template: str) -> tuple[set[str], set[str], _Known]:
    """Return a template's places, the tags on the way to them, and its shared text."""
    places, shared, names = json.loads(template or "[[], [], []]")
    ways = [place.partition(".")[0].split(">") for place in places]
    on_the_way = {">".join(way[:end]) for way in ways for end in range(1, len(way) + 1)}
    return set(places), on_the_way, _Known(set(shared), set(names))


def content_of(page: Page, template: str) -> list[Element]:
    """Return the elements with a page's content, once its furniture is taken out of them."""
    places, ways, known = _read(template)
    body = page.body
    headline = next((each for each in body.select("h1") if _is_headline(page, each)), None)
    spine = set() if headline is None else {headline, *headline.ancestors}
    for place, tags, element in page.boxes(ways):
        if place in places and element not in spine and page.tally(element, tags, known).is_furniture:
            element.extract()
    for element in body.select(_DECLARED_FURNITURE):
        if element not in spine and not element.closest(f"article, section, {_MAIN}") and not element.select(_MAIN):
            element.extract()
    mains = body.select(_MAIN)
    if not mains or 2 * _prose_in(mains[0]) <= _prose_in(body):
        return [body]
    return [mains[0]] if headline is None or mains[0] in spine else [headline, mains[0]]


def _is_headline(page: Page, heading: Element) -> bool:
    """Return whether a heading begins the page's title, which a site's name seldom does."""
    text = _spaced(heading.text).rstrip("¶#§ ")
    return bool(text) and page.title.startswith(text) and heading.select_one("a[href]:not([href^='#'])") is None


def _prose_in(element: Element) -> int:
    """Return the characters of an element's text that are in no link."""
    return len("".join(element.text.split())) - sum(len("".join(a.text.split())) for a in element.select("a[href]"))
