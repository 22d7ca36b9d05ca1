"""Serves the demo news site until Ctrl+C."""

from crawlframe.demo.loopback import serve
from crawlframe.demo.server import DEFAULT_PORT, NewsServer

if __name__ == "__main__":
    serve(NewsServer, DEFAULT_PORT, "the demo site", module="crawlframe.demo")
