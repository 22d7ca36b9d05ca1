"""Serves the demo site until Ctrl+C."""

import sys
from argparse import ArgumentParser
from contextlib import suppress

from crawlframe.demo.server import DEFAULT_PORT, NewsServer


def main() -> None:
    parser = ArgumentParser("python -m crawlframe.demo", description="Serve the demo news site on 127.0.0.1")
    parser.add_argument("port", type=int, nargs="?", default=DEFAULT_PORT, help="0 takes any that is free")
    port = parser.parse_args().port
    try:
        server = NewsServer(port)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot serve the demo site on port {port}: {error}")
    print(f"The demo site is at {server.url}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
