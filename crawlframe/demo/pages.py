"""The demo site's content as pages, by path."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from crawlframe.demo.content import HOME, SECTIONS, Article, articles

_LINKS_A_PAGE = 3
_COMMENTS_A_PAGE = 10


class Page(NamedTuple):
    content_type: str
    body: bytes
    is_limited: bool = True  # it counts towards the rate limit


def all_pages() -> dict[str, Page]:
    pages = {
        "/robots.txt": Page("text/plain", f"User-agent: *\nDisallow: {HOME}drafts/\n".encode(), is_limited=False),
        f"{HOME}panel.js": Page("text/javascript", _read("panel.js").encode(), is_limited=False),
        HOME: _html("首页", _fill("home.html", links=_links(articles()[-2:]))),
    }
    for section in SECTIONS:
        pages.update(_index_pages(section))
    for article in articles():
        pages[article.path] = _article_page(article)
        pages[f"{HOME}panels/{article.number}"] = _panel(article)
        pages.update(_comment_pages(article))
    return pages


def _index_pages(section: str) -> Iterator[tuple[str, Page]]:
    members = [each for each in articles() if each.section == section]
    paths = _numbered(len(members), _LINKS_A_PAGE, f"{HOME}{section}/index.html", f"{HOME}{section}/index_{{}}.html")
    for path, part, following in paths:
        more = f'<a rel="next" href="{following}">下一页</a>' if following else ""
        heading = SECTIONS[section]
        yield path, _html(heading, _fill("index.html", heading=heading, links=_links(members[part]), more=more))


def _article_page(article: Article) -> Page:
    main = _fill(
        "article.html",
        title=escape(article.title),
        source=escape(article.source),
        time=f"{article.time:%Y}年{article.time:%m}月{article.time:%d}日 {article.time:%H:%M}",
        paragraphs="\n".join(f"<p>{escape(each)}</p>" for each in article.paragraphs),
        comment_path=article.comment_path,
        comment_count=len(article.comments),
        number=article.number,
    )
    # As on real sites, the encoding is declared in several ways, of which one is not quite true.
    return _html(article.title, main, *[("gbk", "gbk"), (None, "gb2312"), ("utf-8", "utf-8")][article.number % 3])


def _panel(article: Article) -> Page:
    titles = {each.path: each.title for each in articles()}
    also_liked = [{"url": path, "title": titles[path]} for path in article.also_liked]
    panel = _json({"likes": article.likes, "searches": article.related_searches, "also_liked": also_liked}, "utf-8")
    return panel._replace(is_limited=False)


def _comment_pages(article: Article) -> Iterator[tuple[str, Page]]:
    first, comments = article.comment_path, article.comments
    for path, part, following in _numbered(len(comments), _COMMENTS_A_PAGE, first, f"{first}?page={{}}"):
        listed = [asdict(each) | {"time": f"{each.time:%Y-%m-%d %H:%M:%S}"} for each in comments[part]]
        yield path, _json({"thread": article.thread, "comments": listed, "next": following}, "gbk")


def _numbered(count: int, size: int, first: str, later: str) -> Iterator[tuple[str, slice, str | None]]:
    """Return each page's path, its part of the list, and the next page's path."""
    starts = range(0, max(count, 1), size)
    paths = [first, *map(later.format, range(2, len(starts) + 1))]
    return zip(paths, (slice(start, start + size) for start in starts), [*paths[1:], None], strict=True)


def _links(listed: Iterable[Article]) -> str:
    return "\n".join(f'<li><a href="{each.path}">{escape(each.title)}</a></li>' for each in listed)


def _html(title: str, main: str, in_header: str | None = "gbk", in_markup: str = "gbk") -> Page:
    menu = " ".join(f'<a href="{HOME}{section}/index.html">{name}</a>' for section, name in SECTIONS.items())
    text = _fill("page.html", charset=in_markup, title=escape(title), menu=menu, main=main)
    return Page(f"text/html; charset={in_header}" if in_header else "text/html", text.encode(in_header or "gbk"))


def _json(value: Any, charset: str) -> Page:
    return Page(f"application/json; charset={charset}", json.dumps(value, ensure_ascii=False).encode(charset))


def _fill(name: str, /, **values: object) -> str:
    return Template(_read(name)).substitute(values, home=HOME)


def _read(name: str) -> str:
    return files(__package__).joinpath("markup").joinpath(name).read_text(encoding="utf-8")
