"""Records the sample caches of one program: `python record.py scrapy|crawlframe FOLDER`.

Add a folder for each new version of the format, and never record an old one again.
"""

import gzip
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        body = gzip.compress("<p>thé</p>".encode("latin-1"), mtime=0) if self.path == "/tea" else b""
        self.send_response_only(200 if body else 302)
        self.send_header("Content-Length", len(body))
        if body:
            self.send_header("Content-Type", "text/html; charset=iso-8859-1")
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Set-Cookie", "a=1")
            self.send_header("Set-Cookie", "b=2")
        else:
            self.send_header("Location", "/tea")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    program, folder = sys.argv[1:]
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 18765), Shop).serve_forever, daemon=True).start()
    off = dict.fromkeys(["COOKIES_ENABLED", "REMOTE_CONTROL_ENABLED", "TELNETCONSOLE_ENABLED"], False)
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(Path(folder).resolve())}
    process = import_module(f"{program}.crawler").CrawlerProcess({"LOG_LEVEL": "WARNING", **off, **cache})
    for name, settings in {
        "files": {},
        "gzip": {"HTTPCACHE_GZIP": True},
        "dbm": {"HTTPCACHE_STORAGE": f"{program}.extensions.httpcache.DbmCacheStorage"},
    }.items():
        members = {"name": name, "custom_settings": settings, "parse": lambda self, response: None}
        spider = type("Recorder", (import_module(program).Spider,), members)
        process.crawl(spider, start_urls=["http://127.0.0.1:18765/"])
    process.start()
