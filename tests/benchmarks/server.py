"""The benchmark's site: generated pages, served from memory by a process of its own. Prints its port.

Its arguments are the number of pages, and then any of tls, gzip, cookies and etag.
With tls, it writes the certificate of its CA to the file that BENCH_CA_FILE names.
"""

import asyncio
import gzip
import os
import random
import ssl
import sys

PER_LISTING = 25
ROBOTS = b"User-agent: *\nDisallow: /basket\nDisallow: /*?sort=\n"
UNCHANGED = b"HTTP/1.1 304 Not Modified\r\n\r\n"


def pages(count):
    words = random.Random(0)

    def text(length):
        return " ".join(f"w{words.randrange(5000)}" for _ in range(length))

    menu = "".join(f'<li><a href="/listing/{n}">{text(2)}</a></li>' for n in range(min(30, count // PER_LISTING)))
    reviews = "".join(f"<section><h3>{text(3)}</h3><p>{text(150)}</p></section>" for _ in range(15))
    for n in range(count):
        related = "".join(f'<a href="{(n * 7 + k) % count}#reviews">{text(3)}</a>' for k in range(20))
        yield f"/item/{n}", f'<ul>{menu}</ul><h1>Item {n}</h1><b class="price">{n}.50</b>{reviews}{related}'
    for n in range(count // PER_LISTING):
        items = "".join(f'<a class="item" href="/item/{n * PER_LISTING + k}">{text(3)}</a>' for k in range(PER_LISTING))
        more = f'<a class="next" href="{n + 1}">more</a>' if n + 1 < count // PER_LISTING else ""
        yield f"/listing/{n}", f"<ul>{menu}</ul>{items}{more}"


def reply(main, number, conditions):
    body = f"<!doctype html><html><head><title>Shop</title></head><body>{main}</body></html>".encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n"
    if "gzip" in conditions:
        body, head = gzip.compress(body), head + b"Content-Encoding: gzip\r\n"
    if "etag" in conditions:
        head += b'ETag: "%d"\r\n' % number
    if "cookies" in conditions:
        head += b"Set-Cookie: session=5f3a9c0e7b1d4a68; Path=/; HttpOnly\r\n"
        head += b"Set-Cookie: seen%d=%d; Path=/; Expires=Fri, 01 Jan 2100 00:00:00 GMT\r\n" % (number % 5, number)
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def tls_context():
    import trustme

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(os.environ["BENCH_CA_FILE"])
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


class Server(asyncio.Protocol):
    def __init__(self, replies):
        self.replies = replies
        self.received = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *heads, self.received = (self.received + data).split(b"\r\n\r\n")
        for head in heads:
            self.transport.write(
                UNCHANGED if b"If-None-Match" in head else self.replies[head.split(b" ", 2)[1].decode()]
            )


async def main(count, conditions):
    replies = {path: reply(main, number, conditions) for number, (path, main) in enumerate(pages(count))}
    replies["/robots.txt"] = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(ROBOTS), ROBOTS)
    context = tls_context() if "tls" in conditions else None
    server = await asyncio.get_running_loop().create_server(
        lambda: Server(replies), "127.0.0.1", 0, ssl=context, backlog=1024
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2:]))
