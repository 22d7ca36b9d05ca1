"""What a page says, reduced to hashes that can be compared with those of other pages."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote
from zlib import crc32

from turbohtml import PlainText

from crawlframe.http import HtmlResponse, Response, TextResponse
from crawlframe.selector.content import drop_unread, own_tree

_LINES = PlainText(layout="strict")
_AROUND_CONTENT = "nav, footer, [role=navigation], [role=contentinfo]"
_NUMBER = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)[^\W_]+")  # a word with a digit
_HAS_DIGIT = re.compile(r"\d").search
_DATE = re.compile(
    r"""(?<![\d.,]) (?:
        \d{1,4}([-/.])\d\d?\1\d{1,4} | \d{4}[-/]\d\d? | \d\d?:\d\d(?::\d\d)?
        | (?:\d\d?(?:st|nd|rd|th)?[^\d]{1,16}){0,2} (?:19|2[01])\d\d
    ) (?![.,]?\d)""",
    re.VERBOSE,
)


def hash_of(text: str) -> int:
    """Return a hash that is the same in every process."""
    return crc32(text.encode(errors="replace"))


class Content(NamedTuple):
    """`digest` is equal for pages that say the same in the same order.

    `lines` has two hashes of each line: as it stands, and without its dates and the numbers that its URL has too. So
    "March 2031" on a calendar's page is nothing new after "March 2030", while another price is.
    """

    digest: int
    lines: list[tuple[int, int]]


def content_of(response: Response) -> Content:
    """Return the content of a page. That of HTML is its text, its images and its JSON, but for menus and footers."""
    if not isinstance(response, TextResponse):
        digest = crc32(response.body)
        return Content(digest, [(digest, digest)])
    texts, targets = _read(response) if isinstance(response, HtmlResponse) else (response.text.splitlines(), [])
    lines = [line for text in texts if (line := " ".join(text.split()))]
    echoes = set(_NUMBER.findall(unquote(response.url.split("/", 3)[-1])))
    hashes = [(hash_of(line), hash_of(_undated(line, echoes))) for line in lines]
    return Content(hash_of("\n".join(lines + targets)), hashes)


def _read(response: HtmlResponse) -> tuple[list[str], list[str]]:
    """Return a page's lines, and what it links to."""
    root = own_tree(response)
    data = [script.text for script in root.select("script[type*=json]")]
    drop_unread(root)
    root.remove(_AROUND_CONTENT)
    images = [image.attr("src") or "" for image in root.select("img[src]")]
    own = {name for name, _ in _parameters_of(response.url)}
    targets = [_target(link.attr("href") or "", own) for link in root.select("a[href]")]
    return [*root.to_text(_LINES).splitlines(), *images, *data], targets


def _target(link: str, left_out: set[str]) -> str:
    """Return a link without the parameters that its page has too, since a session id is handed on in that way."""
    kept = [f"{name}={value}" for name, value in _parameters_of(link) if name not in left_out]
    return "&".join([link.partition("?")[0].partition(";")[0], *kept])


def _parameters_of(url: str) -> list[tuple[str, str]]:
    return parse_qsl(url.partition("#")[0].partition("?")[2], keep_blank_values=True)


def _undated(line: str, echoes: set[str]) -> str:
    if not _HAS_DIGIT(line):
        return line
    line = _DATE.sub(lambda date: _NUMBER.sub("#", date[0]), line)
    return _NUMBER.sub(lambda number: "#" if number[0] in echoes else number[0], line) if echoes else line
