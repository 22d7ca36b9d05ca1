"""What the practice sites share: a server on 127.0.0.1, and the command that runs one."""

from __future__ import annotations

import sys
import threading
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

HOST = "127.0.0.1"


class LoopbackServer(ThreadingHTTPServer):
    """An HTTP server on loopback. As a context manager it serves from a thread. `url` is its first page."""

    request_queue_size = 64

    def __init__(self, port: int, handler: type[BaseHTTPRequestHandler], home: str = "/") -> None:
        super().__init__((HOST, port), handler)
        self.origin = f"http://{HOST}:{self.server_port}"
        self.url = self.origin + home

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), name="crawlframe-demo", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(ConnectionError):  # the client has gone
            super().finish_request(request, client_address)


def serve(kind: Callable[[int], LoopbackServer], default_port: int, site: str, *, module: str) -> None:
    """Run the command `python -m MODULE [PORT]`, which serves until Ctrl+C."""
    parser = ArgumentParser(f"python -m {module}", description=f"Serve {site} on {HOST}")
    parser.add_argument("port", type=int, nargs="?", default=default_port, help="0 takes any that is free")
    port = parser.parse_args().port
    try:
        server = kind(port)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot serve {site} on port {port}: {error}. Name another, as in: {parser.prog} 9000")
    with suppress(KeyboardInterrupt):
        print(f"Serving {site} until Ctrl+C, at {server.url}", flush=True)
        server.serve_forever()
