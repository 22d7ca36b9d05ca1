"""A real HTTP proxy on loopback: it forwards plain requests and opens CONNECT tunnels, to loopback only."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, tls=None):
        self.heads = []
        self.required_credentials = None
        self._server = ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads = True
        self._server.proxy = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.relay()

    def relay(self):
        proxy, client, head = self.server.proxy, self.request, b""
        while b"\r\n\r\n" not in head:
            if not (data := client.recv(65536)):
                return
            head += data
        proxy.heads.append(head.decode("latin-1"))
        method, target, rest = head.split(b" ", 2)
        if proxy.required_credentials and proxy.required_credentials.encode() not in head:
            challenge = b'Proxy-Authenticate: Basic realm="proxy"\r\nContent-Length: 0\r\n\r\n'
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n" + challenge)
            return
        url = urlsplit(("//" if method == b"CONNECT" else "") + target.decode())
        assert url.hostname == "localhost" or url.hostname.startswith("127.")
        with socket.create_connection((url.hostname, url.port)) as server:
            if method == b"CONNECT":
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # One request a connection, so that each passes through here.
                rest = rest.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                server.sendall(b" ".join([method, url.path.encode(), rest]))
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (server if source is client else client).sendall(data)
