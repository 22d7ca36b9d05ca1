"""HTTP/2 servers on loopback: Hypercorn, and one that sends the very frames that a test asks for."""

import asyncio
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived, StreamReset
from h2.settings import SettingCodes, Settings
from hypercorn.asyncio import serve
from hypercorn.config import Config
from hyperframe.frame import GoAwayFrame


class Hypercorn:
    """Serves an ASGI application. Keywords are Hypercorn's options."""

    def __init__(self, app, pem, **options):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        bind = [f"fd://{listener.detach()}"]
        config = Config.from_mapping(bind=bind, certfile=pem, keyfile=pem, errorlog=None, graceful_timeout=0, **options)
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()
        serving = serve(app, config, shutdown_trigger=self._stopped.wait, mode="asgi")
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(serving,), daemon=True)
        self._thread.start()

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    def stop(self):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()
        self._loop.close()


class Scripted:
    """Calls `script(peer, stream_id)` for each request. `requests` holds (number of the connection, headers).

    A client that does not ask for HTTP/2 gets a 204.
    """

    def __init__(self, script, pem, max_streams=100):
        self.script, self.max_streams = script, max_streams
        self.requests, self.resets, self.peers = [], [], []
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(pem)
        self.tls.set_alpn_protocols(["h2"])
        self._server = ThreadingTCPServer(("127.0.0.1", 0), _Peer)
        self._server.daemon_threads = True
        self._server.site = self
        self.url = f"https://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    @property
    def visits(self):
        return [(number, dict(headers)[":path"]) for number, headers in self.requests]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Peer(BaseRequestHandler):
    """One connection. `h2` is its state, and `path` that of the latest request."""

    def handle(self):
        site = self.server.site
        self.number = len(site.peers)
        site.peers.append(self)
        self.h2 = H2Connection(
            H2Configuration(False, "utf-8", validate_outbound_headers=False, normalize_outbound_headers=False)
        )
        self.h2.local_settings = Settings(False, {SettingCodes.MAX_CONCURRENT_STREAMS: site.max_streams})
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), site.tls.wrap_socket(self.request, server_side=True) as self.socket:
            if self.socket.selected_alpn_protocol() != "h2":
                self.socket.recv(65536)
                self.socket.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                return
            self.h2.initiate_connection()
            self.send()
            while data := self.socket.recv(65536):
                events = self.h2.receive_data(data)
                self.send()
                for event in events:
                    if isinstance(event, StreamReset):
                        site.resets.append(event.stream_id)
                    elif isinstance(event, RequestReceived):
                        site.requests.append((self.number, event.headers))
                        self.path = dict(event.headers)[":path"]
                        site.script(self, event.stream_id)
                self.send()

    def send(self, raw=b""):
        self.socket.sendall(self.h2.data_to_send() + raw)

    def reply(self, stream_id, body=b"tea", status="200", end=True, **headers):
        fields = [(name.replace("_", "-"), value) for name, value in headers.items()]
        self.h2.send_headers(stream_id, [(":status", status), *fields])
        self.h2.send_data(stream_id, body, end_stream=end)

    def go_away(self, last_stream_id, error_code=0):
        """Unlike h2's own, this lets the streams up to the last one go on."""
        self.send(GoAwayFrame(last_stream_id=last_stream_id, error_code=error_code).serialize())

    def hang_up(self):
        self.send()
        self.socket.shutdown(socket.SHUT_WR)
        while self.socket.recv(65536):
            pass
        raise OSError("hung up")
