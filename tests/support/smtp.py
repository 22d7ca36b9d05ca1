"""A mail server on loopback that keeps what it is sent. It has no TLS."""

import threading
from base64 import b64decode
from email import message_from_bytes, policy
from socketserver import StreamRequestHandler, ThreadingTCPServer


class MailServer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.host, self.port = self.server_address
        self.messages, self.recipients, self.logins = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb, _, argument = line.decode().strip().partition(" ")
            self.wfile.write(self.answer(verb.upper(), argument).encode() + b"\r\n")

    def answer(self, verb, argument):
        if verb == "EHLO":
            return "250-hello\r\n250 AUTH PLAIN"
        if verb == "AUTH":
            self.server.logins.append(b64decode(argument.split()[1]).decode().split("\0")[1:])
            return "235 welcome"
        if verb == "RCPT":
            self.server.recipients.append(argument.partition(":")[2].strip("<>"))
        if verb == "DATA":
            self.wfile.write(b"354 go on\r\n")
            data = b"".join(line.removeprefix(b".") for line in iter(self.rfile.readline, b".\r\n"))
            self.server.messages.append(message_from_bytes(data, policy=policy.default))
        return "221 bye" if verb == "QUIT" else "250 done"
