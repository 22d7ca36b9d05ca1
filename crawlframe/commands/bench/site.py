"""A site of pages that link to each other, on loopback. It prints its port, and serves until its input closes.

It runs as a script in a process of its own, so that its work does not count as the crawler's.
"""

import asyncio
import random
import sys
from contextlib import suppress

PAGES = 100_000
LINKS_PER_PAGE = 20


def _reply() -> bytes:
    numbers = random.choices(range(PAGES), k=LINKS_PER_PAGE)
    body = b"<html><body>%s</body></html>" % b"".join(b'<a href="/%d">Page %d</a>' % (n, n) for n in numbers)
    return b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(_reply())
    writer.close()


async def _serve() -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve())
