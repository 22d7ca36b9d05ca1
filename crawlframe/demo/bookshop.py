"""The small bookshop that the manual's examples crawl. `python -m crawlframe.demo.bookshop` serves it."""

from __future__ import annotations

from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from crawlframe.demo.loopback import LoopbackServer, serve

DEFAULT_PORT = 8765
BOOKS = [
    ("Pride and Prejudice", "Jane Austen", "7.99"),
    ("Les Misérables", "Victor Hugo", "12.50"),
    ("Moby-Dick", "Herman Melville", "9.00"),
    ("Frankenstein", "Mary Shelley", "6.49"),
    ("Don Quixote", "Miguel de Cervantes", "11.25"),
    ("Middlemarch", "George Eliot", "8.75"),
]
PER_PAGE = 2


class Bookshop(LoopbackServer):
    """Serves the bookshop."""

    def __init__(self, port: int = DEFAULT_PORT) -> None:
        super().__init__(port, _Handler)
        self.pages = dict(_pages())


def _pages() -> Iterator[tuple[str, str]]:
    yield "/robots.txt", "User-agent: *\nDisallow: /staff\n"
    for number, (title, author, price) in enumerate(BOOKS):
        yield f"/book/{number}", f'<h1>{title}</h1><p class="author">{author}</p><p class="price">{price}</p>'
    for first in range(0, len(BOOKS), PER_PAGE):
        books = "".join(f'<a class="book" href="/book/{n}">{BOOKS[n][0]}</a>' for n in range(first, first + PER_PAGE))
        more = f'<a class="next" href="/from/{first + PER_PAGE}">More</a>' if first + PER_PAGE < len(BOOKS) else ""
        yield f"/from/{first}" if first else "/", f"<title>Bookshop</title>{books}{more}"


class _Handler(BaseHTTPRequestHandler):
    server: Bookshop

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path)
        body = (page or "Not found").encode()
        self.send_response_only(HTTPStatus.OK if page else HTTPStatus.NOT_FOUND)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    serve(Bookshop, DEFAULT_PORT, "the bookshop", module="crawlframe.demo.bookshop")
