"""A small bookshop to practise on. `python bookshop.py [PORT]` serves it on this machine only."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOOKS = [
    ("Pride and Prejudice", "Jane Austen", "7.99"),
    ("Les Misérables", "Victor Hugo", "12.50"),
    ("Moby-Dick", "Herman Melville", "9.00"),
    ("Frankenstein", "Mary Shelley", "6.49"),
    ("Don Quixote", "Miguel de Cervantes", "11.25"),
    ("Middlemarch", "George Eliot", "8.75"),
]
PER_PAGE = 2

PAGES = {"/robots.txt": "User-agent: *\nDisallow: /staff\n"}
for number, (title, author, price) in enumerate(BOOKS):
    PAGES[f"/book/{number}"] = f'<h1>{title}</h1><p class="author">{author}</p><p class="price">{price}</p>'
for first in range(0, len(BOOKS), PER_PAGE):
    books = "".join(f'<a class="book" href="/book/{n}">{BOOKS[n][0]}</a>' for n in range(first, first + PER_PAGE))
    more = f'<a class="next" href="/from/{first + PER_PAGE}">More</a>' if first + PER_PAGE < len(BOOKS) else ""
    PAGES[f"/from/{first}" if first else "/"] = f"<title>Bookshop</title>{books}{more}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = PAGES.get(self.path, "Not found").encode()
        self.send_response_only(200 if self.path in PAGES else 404)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def server(port=0):
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    shop = server(int(sys.argv[1]) if len(sys.argv) > 1 else 8765)
    print(f"Serving http://127.0.0.1:{shop.server_port}/ until Ctrl+C", flush=True)
    shop.serve_forever()
