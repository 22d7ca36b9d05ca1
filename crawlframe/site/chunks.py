"""Splitting a page's Markdown into chunks for a search index."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

SMALLEST_CHUNK = 50

_HEADING = re.compile(r"(#{1,6}) +(.*)")
_FENCE = re.compile(r"((?:[ >]|[-*+] |\d+[.)] )*)(`{3,})[^`]*")
_LINK = re.compile(r"(?<!\\)!?\[((?:[^\[\]\\]|\\.)*)\]\((?:[^()\\]|\\.|\([^()]*\))*\)")
_MARKUP = re.compile(r"\\(.)|(`+)(.*?)\2|\*+")


class Chunk(NamedTuple):
    """A piece of a page, with the headings that it stands under, the outermost first."""

    headings: list[str]
    markdown: str


def chunks_of(markdown: str, size: int) -> Iterator[Chunk]:
    """Yield a chunk for each heading's text, or several if it has more than `size` characters.

    A heading with no text of its own goes with the one below it.
    """
    path: list[tuple[int, str]] = []
    blocks: list[str] = []
    has_text = False
    for block in _blocks(markdown):
        if heading := _HEADING.fullmatch(block):
            level = len(heading[1])
            if has_text or (path and path[-1][0] >= level):
                yield from _packed(path, blocks, size)
                blocks = []
            path = [*(each for each in path if each[0] < level), (level, _plain(heading[2]))]
        has_text = heading is None
        blocks.append(block)
    yield from _packed(path, blocks, size)


def _plain(heading: str) -> str:
    return _MARKUP.sub(lambda found: found[1] or found[3] or "", _LINK.sub(r"\1", heading)).strip()


def _blocks(markdown: str) -> Iterator[str]:
    """Yield what stands between blank lines. A block of code is one, whatever it holds."""
    lines: list[str] = []
    fence = ""
    for line in [*markdown.split("\n"), None]:
        if line is None or not (fence or line.strip()):
            if lines:
                yield "\n".join(lines)
            lines = []
            continue
        lines.append(line)
        fence = _fence_after(line, fence)


def _fence_after(line: str, fence: str) -> str:
    """Return the backticks of the block of code that is open after a line, given those before it."""
    if fence:
        return "" if line.lstrip(" >").rstrip() == fence else fence
    return found[2] if (found := _FENCE.fullmatch(line)) else ""


def _packed(path: list[tuple[int, str]], blocks: list[str], size: int) -> Iterator[Chunk]:
    text = ""
    for piece in (piece for block in blocks for piece in ([block] if len(block) <= size else _split(block, size))):
        if text and len(text) + 2 + len(piece) > size:
            yield Chunk([name for _, name in path], text)
            text = ""
        text = f"{text}\n\n{piece}" if text else piece
    if text:
        yield Chunk([name for _, name in path], text)


def _split(block: str, size: int) -> Iterator[str]:
    """Yield a long block in pieces of whole lines, or else words. Code that is cut gets a fence in each piece."""
    text = fence = ""
    for line in block.split("\n"):
        after = _fence_after(line, fence)
        # The fences must leave room for text, however long a run of backticks the code has.
        before, after_it = (each if len(each) <= size // 4 else "" for each in (fence, after))
        opening, closing = (f"{before}\n", f"\n{before}") if before else ("", "")
        reserve = len(after_it) + 1 if after_it else 0
        for at, part in enumerate(_parts(line, size - len(opening) - max(reserve, len(closing)))):
            if text and (at or len(text) + 1 + len(part) + reserve > size):
                yield text + closing
                text = opening + part
            else:
                text = f"{text}\n{part}" if text else part
        fence = after
    if text:
        yield text


def _parts(line: str, size: int) -> Iterator[str]:
    start = 0
    while len(line) - start > size:
        space = line.rfind(" ", start + 1, start + size + 1)
        yield line[start : space if space > 0 else start + size]
        start = space + 1 if space > 0 else start + size
    yield line[start:]
