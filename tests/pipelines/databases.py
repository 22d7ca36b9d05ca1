"""MongoDB and Redis behind one face, for the tests of what both pipelines promise."""

import json
import uuid
from functools import partial

import pytest

from tests.support.servers import MongoServer

PASSWORD = "s/e@cret"


class Database:
    async def store(self, *items, receivers=None, **settings):
        from tests.support.crawling import Yielder, crawl  # it imports the reactor, which a conftest must not

        return await crawl(Yielder, self.settings | settings, outputs=items, receivers=receivers)

    def stat(self, result, name):
        return result.stats.get(f"itemstore/{self.title.lower()}/{name}")

    def values(self, field, collection="test"):
        return sorted(item[field] for item in self.read(collection).values())


class Mongo(Database):
    title, setting = "MongoDB", "ITEMSTORE_MONGO_URL"

    def __init__(self, server):
        self.server, self.name = server, f"db{uuid.uuid4().hex}"
        # Unless it polls, the client takes ten seconds to see that a simulated fault is over.
        self.url = f"{server.url}/{self.name}?authSource=admin&serverSelectionTimeoutMS=600&serverMonitoringMode=poll"
        self.settings = {self.setting: self.url}
        self.database = server.client[self.name]

    def read(self, collection="test"):
        return {document.pop("_id"): document for document in self.database[collection].find()}

    def fail(self, times, **fault):
        """Have the server answer that many writes with an error."""
        mode = {"times": times} if isinstance(times, int) else times
        data = {"failCommands": ["update", "insert"], **fault}
        self.server.client.admin.command("configureFailPoint", "failCommand", mode=mode, data=data)

    def go_away(self):
        self.fail("alwaysOn", errorCode=10107)  # as a primary that has stepped down

    def come_back(self):
        self.fail("off")


class Redis(Database):
    title, setting = "Redis", "ITEMSTORE_REDIS_URL"

    def __init__(self, server):
        self.server, self.url = server, server.url
        self.settings = {self.setting: self.url}

    def read(self, collection="test"):
        prefix, client = f"items:v1:{collection}:", self.server.client
        keys = client.scan_iter(f"{prefix}*", count=10_000)
        return {key.decode().removeprefix(prefix): json.loads(client.get(key)) for key in keys}

    def go_away(self):
        self.server.kill()

    def come_back(self):
        self.server.start()


@pytest.fixture(scope="session")
def mongo_server(tmp_path_factory):
    with MongoServer(tmp_path_factory.mktemp("mongo"), password=PASSWORD) as server:
        yield server


@pytest.fixture
def mongo(mongo_server):
    mongo = Mongo(mongo_server)
    yield mongo
    mongo.come_back()


@pytest.fixture
def redis(redis_servers):
    return Redis(redis_servers(password=PASSWORD))


@pytest.fixture(params=["mongo", "redis"])
def database(request):
    return request.getfixturevalue(request.param)


def numbered(count):
    return [{"number": number} for number in range(count)]


class OnLog:
    """Calls a function when a message that holds a text is first logged."""

    def __init__(self, caplog, text, function):
        self.text, self.function = text, function
        caplog.handler.addFilter(self)

    def filter(self, record):
        if self.function is not None and self.text in record.getMessage():
            function, self.function = self.function, None
            function()
        return True


@pytest.fixture
def on_log(caplog):
    yield partial(OnLog, caplog)
    caplog.handler.filters.clear()
