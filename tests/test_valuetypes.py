"""Each type that JSON lacks is treated alike by Redis, recordings, feeds and item stores."""

import enum
import json
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from crawlframe import Spider
from crawlframe.frontier.safecodec import SafeCodec
from crawlframe.link import Link
from crawlframe.pipelines.storage.values import as_json, plain_fields
from crawlframe.replay.values import Values
from tests.extensions.test_feeds import export
from tests.support.feeds import filled_file


class Colour(enum.Enum):
    RED = "red"


class Size(enum.IntEnum):
    BIG = 3


ID = "12345678-1234-5678-1234-567812345678"
PLAIN = [
    (Colour.RED, "red"),
    (Size.BIG, 3),
    (UUID(ID), ID),
    (Path("a/b"), "a/b"),
    (Decimal("1.10"), "1.10"),
    (timedelta(minutes=1), 60.0),
    (date(2030, 1, 2), "2030-01-02"),
    (time(3, 4), "03:04:00"),
    (datetime(2030, 1, 2, 3, tzinfo=timezone.utc), "2030-01-02T03:00:00+00:00"),
    ({1}, [1]),
]
VALUES, AS_PLAIN = map(list, zip(*PLAIN, strict=True))


def test_redis_and_recordings_give_each_value_back():
    codec, recording = SafeCodec(None), Values(Spider("s"))
    assert repr(codec.loads(codec.dumps(VALUES))) == repr(VALUES)
    assert repr(recording.restore(json.loads(json.dumps(recording.store(VALUES))))) == repr(VALUES)


@pytest.mark.parametrize("job", [None, "job"])
async def test_feeds_and_stores_write_the_same_json(tmp_path, job):
    item, settings = {"values": VALUES}, {"JOBDIR": job and str(tmp_path / job)}
    await export(tmp_path / "items.json", [item], settings)
    await export(tmp_path / "items.csv", [item])
    assert filled_file(tmp_path / "items.json") == [{"values": AS_PLAIN}]
    assert json.loads(filled_file(tmp_path / "items.csv")[0]["values"]) == AS_PLAIN
    assert json.loads(as_json(plain_fields(item))) == {"values": AS_PLAIN}


def test_what_the_first_release_stored_still_reads():
    stored = json.loads(Path(__file__).with_name("valuetypes-2039e5a.json").read_text())
    values = [UUID(ID), b"\xff", (1,), {1: 2}, frozenset([1]), Link("http://a/"), *VALUES[4:]]
    assert repr(SafeCodec(None).loads(stored["redis"].encode())) == repr(values)
    assert repr(Values(Spider("s")).restore(stored["recording"])) == repr([*values, Colour.RED, Path("a/b")])
