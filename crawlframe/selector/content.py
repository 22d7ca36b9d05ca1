"""A page's content without selectors: as Markdown, and as the data that it declares. turbohtml reads both."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import turbohtml
from turbohtml import Element, Markdown, MicrodataItem

from crawlframe.http.navigation import get_base_url
from crawlframe.http.urls import link_resolver

if TYPE_CHECKING:
    from crawlframe.http import TextResponse

_STYLE = Markdown(tables=Markdown.Tables(cell_blocks="text"))
_NOT_TEXT = "script, style, template, svg, iframe, noembed, noframes"
# A cell of a Markdown table is one line, which these do not fit in.
_BLOCKS = "pre, table, h1, h2, h3, h4, h5, h6"
_TABLE_PARTS = ("table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th")
_FILLED_PER_CELL = 10
_WORD = re.compile(r"\w")
_CREDENTIALS = re.compile(r"\A([^/]*//)[^/?#]*@")
_NO_ADDRESS = ("data:", "javascript:", "vbscript:")


def own_tree(response: TextResponse) -> Element:
    """Return the `<html>` element of a new tree of the page, which the caller may change."""
    root = turbohtml.parse(response.text, allow_declarative_shadow_roots=False).root
    assert root is not None
    return root


def drop_unread(root: Element) -> None:
    """Remove the elements whose text is not for reading, such as scripts."""
    root.remove(_NOT_TEXT)


def without_credentials(url: str) -> str:
    """Return a URL without its user name and password."""
    return _CREDENTIALS.sub(r"\1", url)


def outermost(nodes: Sequence[Any]) -> list[int]:
    """Return the positions of those of a query's results that lie inside no other. They are turbohtml's or lxml's."""
    elements = {node for node in nodes if hasattr(node, "tag")}
    return [at for at, node in enumerate(nodes) if not hasattr(node, "tag") or elements.isdisjoint(_above(node))]


def _above(element: Any) -> Iterable[Any]:
    return element.ancestors if isinstance(element, Element) else element.iterancestors()


def markdown_of(response: TextResponse, css: str | None) -> str:
    """Return the page as Markdown, or only the elements that `css` matches."""
    root = own_tree(response)
    try:
        found = [root] if css is None else root.parent.select(css)  # type: ignore[union-attr]
    except ValueError as error:
        raise ValueError(f"markdown() takes a CSS selector of elements, which {css!r} is not: {error}") from None
    return render(response, [found[at] for at in outermost(found)])


def render(response: TextResponse, elements: Iterable[Element]) -> str:
    """Return elements of the response's `own_tree` as Markdown with absolute links. It changes them."""
    base, encoding = without_credentials(get_base_url(response)), response._link_encoding()
    texts = []
    for element in elements:
        whole = Element("div")
        whole.append(element)
        whole.remove("head")
        drop_unread(whole)
        _resolve_links(whole, base, encoding)
        _fit_tables(whole)
        _use_plain_spaces(whole)
        texts.append(whole.to_markdown(_STYLE))
    return "\n\n".join(filter(None, texts))


def _resolve_links(root: Element, base: str, encoding: str) -> None:
    """Make links and images absolute. One with no address becomes its text, and a heading's "¶" goes."""
    resolve = link_resolver(base, encoding)
    for element in root.select("a[href], img[src]"):
        name = "href" if element.tag == "a" else "src"
        target = (element.attr(name) or "").strip()
        is_mark = name == "href" and target.startswith("#") and not _WORD.search(element.text)
        if is_mark and len(element.text.strip()) < 2 and element.select_one("img") is None:
            element.extract()
            continue
        try:
            url = resolve(target)
        except ValueError:
            url = ""
        if url and not url.lower().startswith(_NO_ADDRESS):
            element.attrs[name] = url
            element.attrs.pop("title", None)
        elif name == "href":
            element.unwrap()
        else:
            element.replace_with(turbohtml.Text(element.attr("alt") or ""))


def _fit_tables(root: Element) -> None:
    """Make each table a full grid, as Markdown needs. One that is only layout becomes a run of blocks."""
    layout = {table for table in root.select("table") if table.select_one(_BLOCKS) is not None or not _fill(table)}
    if layout:
        for part in [each for each in root.iter_elements(_TABLE_PARTS) if each.closest("table") in layout]:
            part.tag = "div"


def _fill(table: Element) -> bool:
    """Put empty cells where a cell spans others and where a row is short. False: that would take far too many."""
    rows = table.select("tr")
    spare = _FILLED_PER_CELL * len(table.select("td, th")) + 100
    covered: Counter[int] = Counter()  # by column, the first row that no cell above reaches into
    widths = []
    for number, row in enumerate(rows):
        column = 0
        for cell in row.select("td, th"):
            start = column
            while covered[column] > number:
                column += 1
            across, down = _span(cell, "colspan"), _span(cell, "rowspan")
            if (spare := spare - (column - start) - (across - 1)) < 0:
                return False
            for _ in range(column - start):
                cell.insert_before(Element("td"))
            for _ in range(across - 1):
                cell.insert_after(Element("td"))
            for each in range(column, column := column + across):
                covered[each] = number + down
        widths.append(column)
    widest = max(widths, default=0)
    if widest * len(rows) - sum(widths) > spare:
        return False
    for row, width in zip(rows, widths, strict=True):
        row.extend([Element("td") for _ in range(widest - width)])
    return True


def _span(cell: Element, name: str) -> int:
    given = str(cell.attrs.pop(name, "")).strip()[:6]
    return max(int(given), 1) if given.isdecimal() else 1


def _use_plain_spaces(root: Element) -> None:
    """Replace no-break spaces, which would be written as entities."""
    for node in root.descendants if "\xa0" in root.text else ():
        if isinstance(node, turbohtml.Text) and "\xa0" in node.data:
            node.data = node.data.replace("\xa0", " ")


def structured_data_of(response: TextResponse) -> dict[str, Any]:
    """Return the page's JSON-LD, microdata and Open Graph properties as plain lists and dicts."""
    page = turbohtml.parse(response.text)
    url = without_credentials(response.url)
    base = url if url.startswith(("http://", "https://")) else None
    blocks = (block if isinstance(block, list) else [block] for block in page.json_ld())
    try:
        microdata = list(map(_plain, page.microdata(base)))
    except RecursionError as error:
        raise ValueError(f"The microdata of {url} cannot be read: {error}") from None
    return {
        "json-ld": [each for block in blocks for each in block if isinstance(each, dict)],
        "microdata": microdata,
        "opengraph": dict(page.opengraph(base)),
    }


def _plain(item: MicrodataItem) -> dict[str, Any]:
    """Return an item in the form of JSON-LD, where only a repeated property is a list."""
    plain: dict[str, Any] = {name: value for name, value in (("@type", item.type), ("@id", item.id)) if value}
    for name, given in item.properties.items():
        values = [_plain(each) if isinstance(each, MicrodataItem) else each for each in given]
        plain[name] = values[0] if len(values) == 1 else values
    return plain
