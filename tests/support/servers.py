"""Real servers (Redis, MongoDB, carbon) on free loopback ports. A test module imports the fixtures that it uses."""

import select
import shutil
import socket
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import quote

import pytest

from tests.support.ports import unused_port

CLUSTER_SLOTS = 16384
TOOLS = Path(__file__).parents[2] / ".tools/mongodb/bin"


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH. On Debian: apt-get install {name}")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Server:
    """A process that listens on `port` and keeps its data in `folder`. After `stop`, `start` brings back both."""

    def __init__(self, command, port, folder):
        self.command, self.port, self.folder = command, port, folder
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()

    def start(self):
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        try:
            eventually(self._is_up)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self._answers()

    def _answers(self):
        return True


class RedisServer(Server):
    """`client` is connected to it. Its data outlives `stop` and `kill`, unless `arguments` has --appendonly no."""

    def __init__(self, folder, *arguments, password=None):
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        port = unused_port()
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "no", *(["--requirepass", password] if password else [])]
        super().__init__([*command, *map(str, arguments)], port, folder)
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{port}"
        self.client = redis.Redis("127.0.0.1", port, password=password, retry=Retry(NoBackoff(), 1))

    def __exit__(self, *error):
        self.client.close()
        super().__exit__(*error)

    def has_replica(self):
        return self.client.info("replication").get("slave0", {}).get("state") == "online"

    def _answers(self):
        import redis

        try:
            return self.client.ping()
        except redis.BusyLoadingError:
            return False


class RedisCluster:
    """Joins the `nodes`, which were started with `RedisCluster.arguments()`, and shares the slots among them.

    A `replica` follows the first node.
    """

    def __init__(self, nodes, replica=None):
        import redis

        self.nodes, self.replica, self.url = nodes, replica, nodes[0].url
        bus_port = nodes[0].client.config_get("cluster-port")["cluster-port"]
        for number, node in enumerate(nodes):
            first, end = (CLUSTER_SLOTS * each // len(nodes) for each in (number, number + 1))
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", first, end - 1)
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
            if number:
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, bus_port)
        if replica is not None:
            replica.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, bus_port)
            first_id = nodes[0].client.execute_command("CLUSTER", "MYID")
            eventually(lambda: first_id in replica.client.execute_command("CLUSTER", "NODES"))
            replica.client.execute_command("CLUSTER", "REPLICATE", first_id)
            eventually(nodes[0].has_replica)
        eventually(self.is_whole)
        self.client = redis.RedisCluster.from_url(self.url)

    @staticmethod
    def arguments():
        return ["--cluster-enabled", "yes", "--cluster-port", unused_port()]

    def is_whole(self):
        return all(node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for node in self.nodes)


class ManagedRedis(ThreadingTCPServer):
    """A primary and its replica behind one `url`. As with a DNS name, a connection stays where it was first led."""

    daemon_threads = True

    def __init__(self, primary, replica):
        super().__init__(("127.0.0.1", 0), None)
        self.primary, self.replica, self.url = primary, replica, f"redis://127.0.0.1:{self.server_address[1]}"
        replica.client.replicaof("127.0.0.1", primary.port)
        eventually(primary.has_replica)

    def fail_over(self):
        self.primary.client.execute_command("FAILOVER")
        eventually(lambda: self.primary.client.info("replication").get("master_link_status") == "up")
        self.primary, self.replica = self.replica, self.primary

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.primary.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)


class MongoServer(Server):
    """`client` is connected to it. With a `password`, it admits only the user root, of the database admin."""

    def __init__(self, folder, *arguments, password=None):
        import pymongo

        mongod = shutil.which("mongod") or shutil.which("mongod", path=TOOLS)
        port = unused_port()
        command = [mongod or pytest.skip("there is no mongod on PATH"), "--dbpath", ".", "--nounixsocket"]
        command += ["--bind_ip", "127.0.0.1", "--port", str(port), "--wiredTigerCacheSizeGB", "0.25"]
        command += ["--setParameter", "enableTestCommands=1", *(["--auth"] if password else [])]
        super().__init__([*command, *arguments], port, folder)
        self.url = f"mongodb://root:{quote(password, safe='')}@127.0.0.1:{port}" if password else self.address
        self.client = pymongo.MongoClient(self.url, connect=False)
        self._password = password

    @property
    def address(self):
        """The URL without a login."""
        return f"mongodb://127.0.0.1:{self.port}"

    def __enter__(self):
        import pymongo

        self.start()
        if self._password:
            with pymongo.MongoClient(self.address) as first:
                first.admin.command("createUser", "root", pwd=self._password, roles=["root"])
        return self

    def __exit__(self, *error):
        self.client.close()
        super().__exit__(*error)


class CarbonServer(Server):
    """carbon-cache, which keeps a point a second for ten minutes. `settings` has a crawl report to it.

    It writes its whisper files a second or so after it gets the lines: `eventually(lambda: carbon.last(path) == 3)`.
    """

    def __init__(self, folder):
        port = unused_port()
        options = {
            **dict.fromkeys(("STORAGE_DIR", "CONF_DIR", "LOG_DIR", "PID_DIR"), folder),
            **dict.fromkeys(("LINE_RECEIVER_INTERFACE", "CACHE_QUERY_INTERFACE"), "127.0.0.1"),
            **dict.fromkeys(("MAX_UPDATES_PER_SECOND", "MAX_CREATES_PER_MINUTE"), "inf"),
            **dict.fromkeys(("PICKLE_RECEIVER_PORT", "CACHE_QUERY_PORT", "CARBON_METRIC_INTERVAL"), 0),
            "LOCAL_DATA_DIR": folder / "whisper",
            "LINE_RECEIVER_PORT": port,
            "ENABLE_TAGS": False,  # it would tell graphite-web of each series
        }
        (folder / "carbon.conf").write_text("[cache]\n" + "".join(f"{k} = {v}\n" for k, v in options.items()))
        (folder / "storage-schemas.conf").write_text("[all]\npattern = .*\nretentions = 1s:10m\n")
        super().__init__([program("carbon-cache"), f"--config={folder}/carbon.conf", "--debug", "start"], port, folder)
        self.settings = {
            "STATS_CLASS": "crawlframe.monitor.graphite.GraphiteStatsCollector",
            "GRAPHITE_HOST": "127.0.0.1",
            "GRAPHITE_PORT": port,
        }

    def paths(self, below=""):
        """Give the paths that have a whisper file and begin so."""
        root = self.folder / "whisper"
        paths = (".".join(file.relative_to(root).with_suffix("").parts) for file in root.rglob("*.wsp"))
        return sorted(path for path in paths if path.startswith(below))

    def values(self, path):
        """Give the values in a path's whisper file, the oldest first."""
        import whisper

        try:
            _, values = whisper.fetch(str(self.folder / "whisper" / f"{path.replace('.', '/')}.wsp"), 0)
        except (FileNotFoundError, struct.error, whisper.CorruptWhisperFile):  # it is not, or not wholly, made yet
            return []
        return [value for value in values if value is not None]

    def last(self, path):
        return next(reversed(self.values(path)), None)


@pytest.fixture
def carbon(tmp_path_factory):
    with CarbonServer(tmp_path_factory.mktemp("carbon")) as server:
        yield server


@pytest.fixture
def redis_servers(tmp_path_factory):
    """Starts Redis servers: `redis_servers("--maxmemory", "2mb", password="s/e@cret")`."""
    with ExitStack() as started:
        yield lambda *arguments, **options: started.enter_context(
            RedisServer(tmp_path_factory.mktemp("redis"), *arguments, **options)
        )


@pytest.fixture
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def managed_redis(tmp_path_factory):
    first, second = (RedisServer(tmp_path_factory.mktemp("redis"), "--repl-diskless-sync-delay", 0) for _ in range(2))
    with first, second, ManagedRedis(first, second) as managed:
        threading.Thread(target=managed.serve_forever, args=(0.02,), daemon=True).start()
        yield managed
        managed.shutdown()


@pytest.fixture(scope="module")
def redis_cluster(tmp_path_factory):
    """Three masters. A module's tests share them, since a cluster takes two seconds to form."""
    with ExitStack() as started:
        nodes = [RedisServer(tmp_path_factory.mktemp("node"), *RedisCluster.arguments()) for _ in range(3)]
        cluster = RedisCluster([started.enter_context(node) for node in nodes])
        with cluster.client:
            yield cluster
