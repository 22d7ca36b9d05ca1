"""Debian's tinyproxy and microsocks, on loopback."""

import shutil
import socket
import subprocess
import time

from tests.support.ports import unused_port

USER, PASSWORD = "ann", "s3cret-tea"


class RealProxies:
    """Each proxy connects onward from the address `source`, by which a site can tell them apart."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []

    def start(self, scheme, source, login=True):
        """Give the proxy's URL."""
        port = unused_port()
        if scheme == "http":
            config = self._folder / f"tinyproxy-{port}.conf"
            lines = [f"Port {port}", "Listen 127.0.0.1", f"Bind {source}", "LogLevel Critical", "Timeout 30"]
            config.write_text("\n".join([*lines, f"BasicAuth {USER} {PASSWORD}" * login, ""]))
            command = ["tinyproxy", "-d", "-c", config]
        else:
            command = ["microsocks", "-i", "127.0.0.1", "-p", port, "-b", source, *["-u", USER, "-P", PASSWORD] * login]
        assert shutil.which(command[0]), "These tests need the Debian packages tinyproxy-bin and microsocks"
        process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._processes.append(process)
        while not _listens(port):
            assert process.poll() is None, f"{command[0]} did not start"
            time.sleep(0.005)
        return f"{scheme}://{f'{USER}:{PASSWORD}@' * login}127.0.0.1:{port}"

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
