"""A real HTTP server on loopback, whose pages a test sets and whose log it reads."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Page:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    seconds: float = 0
    until: threading.Event | None = None  # the reply is held back until this is set


@dataclass
class Raw:
    """Bytes that are sent as they are. A function gives them piece by piece."""

    data: object
    close: bool = False


@dataclass
class Hit:
    method: str
    path: str
    headers: Message
    body: bytes
    client: tuple
    time: float


def redirect(location, status=302, **headers):
    return Page("", status, {"Location": location, **{name.replace("_", "-"): v for name, v in headers.items()}})


def links(*targets):
    return "<html><body>" + "".join(f'<a href="{target}">to {target}</a>' for target in targets) + "</body></html>"


class Site:
    """`site[path] = page`: text, a Page, a Raw, a list of them to give in turn, or a function of the Hit."""

    def __init__(self, host="127.0.0.1", port=0, tls=None, default=None):
        self.pages = {}
        self.default = default or Page("not found", 404)
        self.hits = []
        self.open_requests = self.most_at_once = 0
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        self._server = _Server((host, port), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def __setitem__(self, path, page):
        self.pages[path] = page

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    @property
    def paths(self):
        return [hit.path for hit in self.hits]

    def hit(self, path):
        return next(hit for hit in reversed(self.hits) if hit.path == path)

    def wait_for_hits(self, count):
        deadline = time.monotonic() + 30
        while len(self.hits) < count:
            assert time.monotonic() < deadline, f"only {self.paths} were requested"
            time.sleep(0.005)

    def stop(self):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *args):
        pass

    def answer(self):
        site = self.server.site
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.command, self.path, self.headers, body, self.client_address, time.monotonic())
        with site.lock:
            site.hits.append(hit)
            site.open_requests += 1
            site.most_at_once = max(site.most_at_once, site.open_requests)
            page = site.pages.get(self.path, site.default)
            if isinstance(page, list):
                page = page.pop(0) if len(page) > 1 else page[0]
        page = page(hit) if callable(page) else page
        page = Page(page) if isinstance(page, str | bytes) else page
        if isinstance(page, Page):
            site.stopped.wait(page.seconds)
            while page.until and not page.until.wait(0.01) and not site.stopped.is_set():
                pass
        with site.lock:
            site.open_requests -= 1
        self.send_raw(page) if isinstance(page, Raw) else self.send_page(page)

    def send_raw(self, raw):
        for piece in raw.data() if callable(raw.data) else [raw.data]:
            self.wfile.write(piece)
        self.close_connection = raw.close

    def send_page(self, page):
        body = page.body.encode() if isinstance(page.body, str) else page.body
        self.send_response_only(page.status)
        headers = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body), **page.headers}
        for name, values in headers.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer
