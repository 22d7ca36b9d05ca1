"""`LinkExtractor`, on the tree that the response's selector has already parsed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlparse

from crawlframe.http import TextResponse
from crawlframe.http.navigation import get_base_url
from crawlframe.http.response.text import HTML_WHITESPACE
from crawlframe.http.urls import canonical_url, join_url, link_resolver
from crawlframe.link import Link
from crawlframe.utils.misc import arg_to_iter
from crawlframe.utils.url import url_is_from_any_domain

if TYPE_CHECKING:
    from crawlframe.selector.document import Document, Node

# Files that are not pages. A link to one is passed over unless `deny_extensions` says otherwise.
IGNORED_EXTENSIONS = """
    3gp 7z 7zip aac ai aiff apk asf asx au avi bat bin bmp bz2 cdr cpl css dmg doc docb docm docx dotm dotx drw dxf eps
    exe flv gif hta ico iso jar jpeg jpg js m4a m4v mid mng mov mp3 mp4 mpg msi msp odg odp ods odt ogg pct pdf png potm
    potx pps ppt pptm pptx ps psp pst py qt ra rar rb rm rss sh svg swf tar tar.gz tif tiff wav webm webp wma wmv xls
    xlsm xlsx xltm xltx xz zip
""".split()  # noqa: SIM905

_SCHEMES = ("http://", "https://", "file://", "ftp://")
_XHTML = "{http://www.w3.org/1999/xhtml}"
_Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
_Names = str | Iterable[str]


class LxmlLinkExtractor:
    """Returns the links of a page, as absolute URLs in page order. `"*"` in `tags` or `attrs` stands for any."""

    def __init__(
        self,
        allow: _Patterns = (),
        deny: _Patterns = (),
        allow_domains: _Names = (),
        deny_domains: _Names = (),
        restrict_xpaths: _Names = (),
        tags: _Names = ("a", "area"),
        attrs: _Names = ("href",),
        canonicalize: bool = False,
        unique: bool = True,
        process_value: Callable[[str], str | None] | None = None,
        deny_extensions: _Names | None = None,
        restrict_css: _Names = (),
        strip: bool = True,
        restrict_text: _Patterns = None,
        deny_tags: _Names = (),
        deny_attrs: _Names = (),
    ) -> None:
        self.allow_res, self.deny_res, self.restrict_text = (
            [re.compile(pattern) for pattern in arg_to_iter(patterns)] for patterns in (allow, deny, restrict_text)
        )
        self.allow_domains = set(arg_to_iter(allow_domains))
        self.deny_domains = set(arg_to_iter(deny_domains))
        self.restrict_xpaths = tuple(arg_to_iter(restrict_xpaths))
        if restrict_css:
            from crawlframe.selector.css import css_to_xpath

            self.restrict_xpaths += tuple(map(css_to_xpath, arg_to_iter(restrict_css)))
        extensions = IGNORED_EXTENSIONS if deny_extensions is None else arg_to_iter(deny_extensions)
        self.deny_extensions = {"." + extension for extension in extensions}
        self.canonicalize = canonicalize
        self.unique = unique
        self.strip = strip
        self.process_value = process_value
        self._tags = list(arg_to_iter(tags))
        self._denied_tags = list(arg_to_iter(deny_tags))
        self._attrs = set(arg_to_iter(attrs))
        self._denied_attrs = set(arg_to_iter(deny_attrs))

    def extract_links(self, response: TextResponse) -> list[Link]:
        if self.restrict_xpaths:
            regions = [region for xpath in self.restrict_xpaths for region in response.xpath(xpath)]
        else:
            regions = [response.selector]
        base_url, encoding = get_base_url(response), response._link_encoding()
        links: list[Link] = []
        for region in regions:
            links += self._process_links(self._extract_links(region, response.url, encoding, base_url))
        if self.unique and (self.canonicalize or len(regions) > 1):
            first: dict[str, Link] = {}
            return [link for link in links if first.setdefault(link.url, link) is link]
        return links

    def _extract_links(self, selector: Any, response_url: str, response_encoding: str, base_url: str) -> list[Link]:
        from crawlframe.selector import readable

        root, library = readable(selector)
        attribute, text_of, strip, unique = library.attribute, library.text_of, self.strip, self.unique
        resolve = link_resolver(response_url if self.process_value else base_url, response_encoding)
        links = []
        urls: set[str] = set()
        for element, value in self._candidates(root, library, is_xml=getattr(selector, "type", None) != "html"):
            reference: Any = value.strip(HTML_WHITESPACE) if strip else value
            if self.process_value and (reference := self._processed(base_url, reference)) is None:
                continue
            try:
                url = resolve(reference)
            except ValueError:  # it is malformed
                continue
            if unique:
                if url in urls:
                    continue
                urls.add(url)
            rel = attribute(element, "rel")
            nofollow = rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
            links.append(Link(url, text_of(element), "", nofollow))
        return links

    def _candidates(self, root: Node, library: type[Document], *, is_xml: bool) -> Iterable[tuple[Node, str]]:
        """Return each element that may be a link, with each value that may be its URL."""
        if not self._tags or not hasattr(root, "tag"):
            return ()
        elements: Iterable[Node] = library.elements(root, _with_xhtml(self._tags) if is_xml else self._tags)
        if denied := _with_xhtml(self._denied_tags):
            elements = [element for element in elements if element.tag not in denied]
        names, any_name = self._attrs - self._denied_attrs, "*" in self._attrs
        if len(names) == 1 and not any_name:  # the usual case, in which the other attributes need not be read
            [name], attribute = names, library.attribute
            if not self.unique or self.process_value:
                return ((element, value) for element in elements if (value := attribute(element, name)) is not None)
            first: dict[Any, Node] = {}  # a value that comes again would give the same link
            for element in elements:
                first.setdefault(attribute(element, name), element)
            first.pop(None, None)
            return zip(first.values(), first, strict=True)
        return (
            (element, value)
            for element in elements
            for name, value in library.attributes(element).items()
            if name in names or (any_name and name not in self._denied_attrs)
        )

    def _processed(self, base_url: str, reference: str) -> str | None:
        """Return what `process_value` makes of a link, or None for one that is malformed."""
        assert self.process_value is not None
        try:
            url = join_url(base_url, reference)
        except ValueError:
            return None
        return self.process_value(url)

    def _process_links(self, links: list[Link]) -> list[Link]:
        kept = list(filter(self._link_allowed, links))
        if self.canonicalize:
            for link in kept:
                link.url = canonical_url(link.url)
        return kept

    def _link_allowed(self, link: Link) -> bool:
        url = link.url
        return (
            url.startswith(_SCHEMES)
            and self.matches(url)
            and _extensions_of(url.partition("#")[0]).isdisjoint(self.deny_extensions)
            and (not self.restrict_text or _any_matches(self.restrict_text, link.text))
        )

    def matches(self, url: str) -> bool:
        """Return whether a URL passes the patterns and the domains."""
        return not (
            (self.allow_res and not _any_matches(self.allow_res, url))
            or (self.deny_res and _any_matches(self.deny_res, url))
            or (self.allow_domains and not url_is_from_any_domain(url, self.allow_domains))
            or (self.deny_domains and url_is_from_any_domain(url, self.deny_domains))
        )


def _with_xhtml(tags: list[str]) -> list[str]:
    return [prefix + tag for tag in tags for prefix in ("", _XHTML)]


def _any_matches(patterns: list[re.Pattern[str]], text: str) -> bool:
    for pattern in patterns:  # noqa: SIM110 - any() with a generator costs twice as much, for every link
        if pattern.search(text):
            return True
    return False


@lru_cache(maxsize=2048)
def _extensions_of(url: str) -> frozenset[str]:
    """Return ".tar.gz" and ".gz" for a path that ends in "a.tar.gz"."""
    name = urlparse(url).path.rpartition("/")[2].lower()
    return frozenset(name[at:] for at, letter in enumerate(name) if letter == ".")
