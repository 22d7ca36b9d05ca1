"""Items as rows in SQLite and PostgreSQL."""

import datetime
import json
import os
import random
import signal
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from crawlframe import signals
from crawlframe.pipelines.storage.server import StorageError
from tests.pipelines.databases import PASSWORD, Database, numbered
from tests.pipelines.test_files import logged
from tests.support.crawling import Yielder, crawl
from tests.support.jobs import grow_tree
from tests.support.ports import unused_port
from tests.support.postgres import PostgresServer

MOMENT = datetime.datetime(2024, 2, 29, 12, 30, 0, 123456)


class Sql(Database):
    title, setting = "SQL", "ITEMSTORE_SQL_URL"

    def __init__(self, url, connect, server=None):
        self.url, self.connect, self.server = url, connect, server
        self.settings = {self.setting: url}

    def run(self, statement):
        connection = self.connect()
        try:
            cursor = connection.execute(statement)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor] if names else None
        finally:
            connection.close()

    def read(self, collection="test"):
        return {row.pop("_key"): row for row in self.run(f'select * from "{collection}"')}

    def types(self):
        columns = self.run("select column_name, data_type from information_schema.columns where table_name = 'test'")
        return {each["column_name"]: each["data_type"] for each in columns if each["column_name"] != "_key"}


@pytest.fixture(scope="module")
def postgres_server():
    with PostgresServer(PASSWORD) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    name = f"db{uuid.uuid4().hex}"
    with postgres_server.connect() as connection:
        connection.execute(f"create database {name}")
    return Sql(f"{postgres_server.url}/{name}", lambda: postgres_server.connect(name), postgres_server)


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "shop.db"
    return Sql(f"sqlite:///{path}", lambda: sqlite3.connect(path, isolation_level=None))


@pytest.fixture(params=["sqlite", "postgres"])
def sql(request):
    return request.getfixturevalue(request.param)


async def test_an_item_replaces_the_row_of_its_key_and_a_new_field_gets_a_column(sql):
    await sql.store({"sku": "a", "old": "x", "none": None}, {"sku": "b", "old": "y"}, ITEMSTORE_KEY="sku")
    result = await sql.store(*({"sku": "a", "price": price} for price in range(50)), ITEMSTORE_KEY="sku")
    assert sql.read() == {
        "a": {"sku": "a", "old": None, "none": None, "price": 49},
        "b": {"sku": "b", "old": "y", "none": None, "price": None},
    }
    [output] = result.crawler.ending.outputs
    assert (output.kind, output.written, "cret" in output.place) == ("database", 50, False)


async def test_values_keep_their_meaning(sqlite, postgres):
    item = {"text": "007", "int": 2**62, "float": 0.1 + 0.2, "bool": True, "bytes": b"\0\xff", "huge": 2**70}
    item |= {"decimal": Decimal("1.10"), "naive": MOMENT, "aware": MOMENT.replace(tzinfo=datetime.UTC)}
    item |= {"date": MOMENT.date(), "nested": {"tags": ["a", 1]}, "nul": "a\0b", "nuls": ["\0", r"\u0000"]}
    await sqlite.store(item)
    await postgres.store(item)
    assert list(postgres.read().values()) == [item | {"nul": "a\ufffdb", "nuls": ["\ufffd", r"\u0000"]}]
    as_text = {name: item[name].isoformat() for name in ("naive", "aware", "date")}
    as_text |= {"huge": str(2**70), "decimal": "1.10", "nested": '{"tags":["a",1]}', "nuls": json.dumps(item["nuls"])}
    assert list(sqlite.read().values()) == [item | as_text | {"nuls": as_text["nuls"].replace(" ", "")}]


async def test_any_name_is_a_column_of_its_own_and_any_text_stays_text(sql):
    plain = ["order", 'a"; drop table test; --', "100%", "%s", ":name", "?", "a.b", "c1", "Größe", "price", "rowid"]
    odd = ["", "_key", "_KEY", "xmin", "Price", "%(c0)s", "__[POSTCOMPILE_c0]", "a\0", "é" * 40 + "1", "é" * 40 + "2"]
    item = {name: f"'); drop table test; -- %s {number}" for number, name in enumerate(plain + odd)}
    await sql.store(item, ITEMSTORE_COLLECTION="my test")
    result = await sql.store(dict(reversed(item.items())), ITEMSTORE_COLLECTION="my test")
    [row] = sql.read("my test").values()
    assert (sorted(row.values()), result.crawler.failed) == (sorted(item.values()), False)
    assert [row[name] for name in plain] == [item[name] for name in plain]


async def test_a_column_is_widened_for_a_value_that_it_cannot_hold(postgres, caplog):
    first = {"n": 1, "late": None, "price": 4, "id": 2**60 + 1, "exact": 0.1 + 0.2, "stock": 3, "day": MOMENT.date()}
    second = {
        "n": 2,
        "late": 5,
        "price": 4.5,
        "id": 0.5,
        "exact": Decimal("1.10"),
        "stock": "many",
        "day": MOMENT.date(),
    }
    for item in (first, second):
        await postgres.store(item, ITEMSTORE_KEY="n")
    exact = {"exact": Decimal("0.30000000000000004"), "stock": "3"}
    assert postgres.read() == {"1": first | exact, "2": second}
    assert postgres.types() == {
        "n": "bigint",
        "late": "bigint",
        "price": "double precision",
        "id": "numeric",
        "exact": "numeric",
        "stock": "text",
        "day": "date",
    }
    assert logged(caplog, "WARNING") == [
        "The column 'stock' of test becomes text, since not all its values are integer"
    ]


async def test_no_order_of_types_loses_a_value(sql):
    rng = random.Random(19)
    values = [None, 7, -(2**60) - 1, 2**80, 0.1 + 0.2, Decimal("1.25"), "007"]
    choices = {f"f{number}": rng.sample(values, 3) for number in range(25)}
    items = [{"n": n} | {name: rng.choice(each) for name, each in choices.items()} for n in range(12)]
    for start in range(0, 12, 2):
        await sql.store(*items[start : start + 2], ITEMSTORE_KEY="n")

    def meaning(value):
        return value if value in (None, "007") else Decimal(str(value))

    for item in items:
        assert {name: meaning(each) for name, each in sql.read()[str(item["n"])].items()} == {
            name: meaning(each) for name, each in item.items()
        }


async def test_a_table_of_the_users_keeps_its_types_and_its_own_columns(postgres, caplog):
    postgres.run("create table test (_key text unique, id serial, n integer not null, day date)")
    await postgres.store({"n": "1", "day": "2024-02-28"}, ITEMSTORE_KEY="n")
    own = postgres.read()["1"]["id"]
    result = await postgres.store({"n": "1", "day": "2024-02-29"}, {"n": 2, "day": "soon"}, ITEMSTORE_KEY="n")
    assert postgres.read() == {"1": {"id": own, "n": 1, "day": MOMENT.date()}}
    assert ('type date: "soon"' in logged(caplog, "ERROR")[0], result.crawler.failed) == (True, True)


async def test_a_refused_item_is_named_and_the_rest_of_its_batch_is_stored(sql, caplog):
    sql.run("create table test (_key text primary key, number integer check (number <> 13))")
    result = await sql.store(*numbered(20), {"number": 20, "odd": 1j}, ITEMSTORE_KEY="number")
    assert sql.values("number") == [number for number in range(20) if number != 13]
    odd, unlucky = logged(caplog, "ERROR")
    assert ("type complex" in odd, unlucky.startswith("The item '13' of test is not stored in SQL: ")) == (True, True)
    assert (result.crawler.ending.exit_status, result.crawler.ending.errors) == (1, 2)


async def test_a_table_that_is_not_for_items_is_left_alone(sql):
    sql.run("create table test (name text)")
    with pytest.raises(StorageError, match="the table test has no column _key"):
        await sql.store({"name": "a"})
    assert sql.run("select * from test") == []


@pytest.mark.parametrize(
    ("mistype", "cause"),
    [
        (lambda url: url.replace("s%2Fe%40", "wrong"), "password authentication failed"),
        (lambda url: url.replace("%2F", "/"), "as %2F"),
        (lambda url: url.replace("%40", "@"), "as %40"),
        (lambda url: url.replace("postgresql", "mysql"), "must start with"),
        (lambda url: url.replace(url.rpartition(":")[2][:5], str(unused_port())), "Connection refused"),
        (lambda url: f"{url}?options=-cdefault_transaction_read_only%3Don", "read-only"),
        (lambda url: "sqlite://shop.db", "sqlite:///shop.db"),
        (lambda url: f"sqlite:///{__file__}", "not a database"),
    ],
)
async def test_a_wrong_url_is_refused_at_the_start_with_the_password_hidden(postgres, caplog, mistype, cause):
    caplog.set_level("INFO")
    with pytest.raises(StorageError, match=cause) as raised:
        await crawl(Yielder, {postgres.setting: mistype(postgres.url)}, outputs=[{}])
    assert "cret" not in str(raised.value) + caplog.text


async def test_a_server_that_crashes_and_restarts_ends_up_with_every_item(postgres, on_log):
    def kill(item):
        if item["number"] == 300:
            postgres.server.kill()

    on_log("Waiting for it", postgres.server.start)
    result = await postgres.store(*numbered(600), ITEMSTORE_BATCH_SIZE=10, receivers={signals.item_scraped: kill})
    assert (postgres.values("number"), postgres.stat(result, "outages")) == (list(range(600)), 1)


async def test_a_server_that_takes_a_write_and_never_answers_is_given_another_connection(postgres):
    frozen = []

    def freeze():
        others = "select pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
        frozen.extend(row["pid"] for row in postgres.run(others))
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)

    try:
        await postgres.store(*numbered(5), ITEMSTORE_OUTAGE_TIMEOUT=2, receivers={signals.spider_opened: freeze})
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    assert (len(frozen), postgres.values("number")) == (1, list(range(5)))


async def test_a_locked_file_is_waited_for(sqlite, on_log):
    other = sqlite.connect()
    on_log("Waiting for it", other.close)
    receivers = {signals.spider_opened: lambda: other.execute("begin exclusive") and None}
    result = await sqlite.store(*numbered(5), ITEMSTORE_SQL_URL=f"{sqlite.url}?timeout=0.01", receivers=receivers)
    assert (sqlite.values("number"), sqlite.stat(result, "outages")) == (list(range(5)), 1)


def test_processes_can_make_the_same_table_and_columns_at_once(sql):
    from crawlframe.pipelines.sql.postgresql import PostgresTables
    from crawlframe.pipelines.sql.sqlite import SqliteTables
    from crawlframe.pipelines.sql.tables import sqlalchemy

    def write(writer):
        tables = (PostgresTables if sql.server else SqliteTables)(sqlalchemy.make_url(sql.url))
        for number in range(5):
            with tables.engine.begin() as connection:
                tables.write(connection, "test", [tables.row(f"{writer} {number}", {f"f{number}": writer})])
        tables.engine.dispose()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert [row[f"f{key[2]}"] for key, row in sorted(sql.read().items())] == [0] * 5 + [1] * 5 + [2] * 5


def test_a_job_that_is_killed_and_resumed_by_workers_stores_each_item_once(sqlite, site, cli):
    pages = grow_tree(site, 60)
    cli.spider(
        f"""
        start_urls = [{site / "0"!r}]
        custom_settings = {sqlite.settings!r} | dict(
            JOBDIR="job", JOBDIR_CHECKPOINT_PAGES=10, ITEMSTORE_BATCH_SECONDS=3600, CONCURRENT_REQUESTS=4
        )
        _left = -1
        local_attributes = ["_left"]

        def parse(self, response):
            import os
            self._left = int(self._left) - 1
            if not self._left:
                os.kill(os.getpid(), 9)
            yield {{"path": "/" + response.url.rpartition("/")[2]}}
            yield from response.follow_all(css="a")
        """,
        "tea.py",
    )
    assert cli("runspider", "tea.py", "-a", "_left=37").returncode == -signal.SIGKILL
    assert 0 < len(sqlite.read("tea")) < 37
    done = cli("runspider", "tea.py", "--workers", "2")
    assert done.returncode == 0, done.stderr
    assert sqlite.values("path", "tea") == pages
