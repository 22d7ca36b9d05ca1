"""A real PostgreSQL server on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.ports import unused_port
from tests.support.servers import Server


def _programs():
    """Return the folder of the server's programs, which Debian keeps off PATH."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")][0]
    return Path(found).parent if found else pytest.fail("initdb is not on PATH. On Debian: apt-get install postgresql")


class PostgresServer(Server):
    """It admits the user root. It refuses to run as the system's root, so it has a folder that `nobody` can reach."""

    def __init__(self, password):
        folder, port, programs = Path(tempfile.mkdtemp(prefix="postgres")), unused_port(), _programs()
        (folder / "password").write_text(password)
        user = []
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
            (folder / "password").chmod(0o644)
            user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        options = "-D data -U root -A password --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([*user, programs / "initdb", *options.split()], cwd=folder, check=True, capture_output=True)
        options = f"-D data -h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c timezone=UTC"
        super().__init__([*user, programs / "postgres", *options.split()], port, folder)
        self.url = f"postgresql://root:{quote(password, safe='')}@127.0.0.1:{port}"

    def __exit__(self, *error):
        self.kill()
        shutil.rmtree(self.folder)

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(f"{self.url}/{database}", autocommit=True)

    def kill(self):
        """End it with no checkpoint, as a crash does. SIGKILL would leave its other processes running."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def _answers(self):
        import psycopg

        try:
            with self.connect():
                return True
        except psycopg.OperationalError:
            return False
