"""The small bookshop that the manual's examples crawl. `python -m crawlframe.demo.bookshop` serves it."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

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
LOGIN = {"token": "7", "user": "ann", "password": "tea-4-two"}
_APP = """fetch("/api/books").then((answer) => answer.json()).then((books) => {
    document.querySelector("ul").innerHTML = books.map((book) => `<li>${book.title}</li>`).join("")
})"""


class Bookshop(LoopbackServer):
    """Serves the bookshop."""

    def __init__(self, port: int = DEFAULT_PORT) -> None:
        super().__init__(port, _Handler)
        self.pages = dict(_pages())
        self.member_cookie = f"member={secrets.token_hex(8)}"


def _pages() -> Iterator[tuple[str, str]]:
    yield "/robots.txt", "User-agent: *\nDisallow: /staff\n"
    for number, (title, author, price) in enumerate(BOOKS):
        yield f"/book/{number}", f'<h1>{title}</h1><p class="author">{author}</p><p class="price">{price}</p>'
    for first in range(0, len(BOOKS), PER_PAGE):
        books = "".join(f'<a class="book" href="/book/{n}">{BOOKS[n][0]}</a>' for n in range(first, first + PER_PAGE))
        more = f'<a class="next" href="/from/{first + PER_PAGE}">More</a>' if first + PER_PAGE < len(BOOKS) else ""
        yield f"/from/{first}" if first else "/", f"<title>Bookshop</title>{books}{more}"
    yield "/app", f"<ul></ul><script>{_APP}</script>"
    yield "/api/books", json.dumps([{"title": title, "price": price} for title, _, price in BOOKS])
    fields = f'<input type="hidden" name="token" value="{LOGIN["token"]}"><input name="user"><input name="password">'
    yield "/login", f'<form method="post">{fields}<button>Log in</button></form>'
    for number, (title, _, _) in enumerate(BOOKS):
        more = f'<a class="next" href="/orders/{number + 1}">Older</a>' if number + 1 < len(BOOKS) else ""
        yield f"/orders/{number}", f'<p class="order">{title}</p>{more}'


class _Handler(BaseHTTPRequestHandler):
    server: Bookshop

    def do_GET(self) -> None:
        if self.path.startswith("/orders/") and self.server.member_cookie not in self.headers.get("Cookie", ""):
            self._reply(HTTPStatus.FORBIDDEN, self.server.pages["/login"])
        elif page := self.server.pages.get(self.path):
            self._reply(HTTPStatus.OK, page)
        else:
            self._reply(HTTPStatus.NOT_FOUND, "Not found")

    def do_POST(self) -> None:
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        if dict(parse_qsl(form)) == LOGIN:
            self._reply(HTTPStatus.SEE_OTHER, "", {"Location": "/orders/0", "Set-Cookie": self.server.member_cookie})
        else:
            self._reply(HTTPStatus.OK, self.server.pages["/login"])  # as most sites answer a wrong password

    def _reply(self, status: HTTPStatus, page: str, headers: dict[str, str] | None = None) -> None:
        body = page.encode()
        self.send_response_only(status)
        self.send_header(
            "Content-Type", "application/json" if self.path.startswith("/api/") else "text/html; charset=utf-8"
        )
        self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    serve(Bookshop, DEFAULT_PORT, "the bookshop", module="crawlframe.demo.bookshop")
