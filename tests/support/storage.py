"""FTP, S3 and Google Cloud Storage on loopback. The cloud libraries get dummy credentials and no other address."""

import os
import threading
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Any

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from tests.support.ports import unused_port

FTP_PASSWORD = "s/e@cret"


@dataclass
class Remote:
    """A place to store things: its URI, the settings that reach it, and a function that gives what it holds."""

    uri: str
    settings: dict
    contents: Any
    client: Any = None
    bucket: str = ""


class _Folder(AbstractedFS):
    def chdir(self, path):  # the library's own changes the folder of the whole process for a moment
        os.listdir(path)
        self.cwd = self.fs2ftp(path)


class FtpServer:
    def __init__(self, root, permissions="elradfmw", certificate=None):
        root.mkdir()
        self.root = root
        self.commands = commands = []

        class Handler(TLS_FTPHandler if certificate else FTPHandler):
            authorizer = DummyAuthorizer()
            abstracted_fs = _Folder
            auth_failed_timeout = 0.01
            certfile = certificate
            ssl_context = None
            tls_control_required = tls_data_required = True

            def process_command(self, command, *args, **kwargs):
                commands.append(command)
                super().process_command(command, *args, **kwargs)

        Handler.authorizer.add_user("tea", FTP_PASSWORD, str(root), perm=permissions)
        self._server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
        self.address = f"127.0.0.1:{self._server.address[1]}"
        self.uri = f"{'ftps' if certificate else 'ftp'}://tea:s%2Fe%40cret@{self.address}"
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self._stopped.is_set():
            self._server.ioloop.loop(0.005, blocking=False)
        self._server.close_all()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def contents(self):
        return contents_of(self.root)


def contents_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def ftp_servers(tmp_path):
    started = []

    def start(**options):
        started.append(FtpServer(tmp_path / f"ftp{len(started)}", **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def ftp(ftp_servers):
    server = ftp_servers()
    return Remote(server.uri, {}, server.contents)


@cache
def _s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return f"http://127.0.0.1:{server.get_host_and_port()[1]}"


@pytest.fixture
def s3(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    import boto3

    endpoint, bucket = _s3_endpoint(), uuid.uuid4().hex
    settings = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy")
    client.create_bucket(Bucket=bucket)

    def contents():
        keys = [each["Key"] for each in client.list_objects_v2(Bucket=bucket).get("Contents", ())]
        return {key: client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}

    return Remote(f"s3://{bucket}", settings, contents, client, bucket)


@pytest.fixture
def gcs(monkeypatch):
    port = unused_port()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")  # this also makes the client anonymous
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    from gcp_storage_emulator.server import create_server
    from google.cloud.storage import Client

    with create_server("127.0.0.1", port, in_memory=True, default_bucket="teas"):
        client = Client(project="dummy")

        def contents():
            names = [blob.name for blob in client.list_blobs("teas")]  # the links in that list are not quoted
            return {name: client.bucket("teas").blob(name).download_as_bytes() for name in names}

        yield Remote("gs://teas", {"GCS_PROJECT_ID": "dummy"}, contents, client, "teas")


@pytest.fixture(params=["ftp", "s3", "gcs"])
def remote(request):
    return request.getfixturevalue(request.param)
