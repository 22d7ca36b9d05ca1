"""What a history keeps of responses, what it asks the site, and crawling what it has kept."""

import errno
import gzip
import io
import os
from pathlib import Path

import pytest
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawlframe import FormRequest, Request, Spider
from crawlframe.history import History, HistoryError
from tests.support.nights import Teas, by_sku
from tests.support.site import Page, links, redirect

MONDAY, TUESDAY = "Mon, 01 Jun 2026 08:00:00 GMT", "Tue, 02 Jun 2026 08:00:00 GMT"


def warcs():
    return sorted(Path("history/warc").iterdir())


def records():
    """The type and payload of each record, as warcio reads and checks them."""
    found = []
    for path in warcs():
        with path.open("rb") as file:
            found += [
                (each.rec_type, each.content_stream().read()) for each in ArchiveIterator(file, check_digests="raise")
            ]
    return found


class Footers(Teas):
    def item(self, response, sku, price):
        return {"sku": sku, "day": response.css("footer::text").get()}


async def test_a_quiet_night_downloads_no_body_and_gives_every_item(nights, shop):
    first = await nights.run()
    stored = records()
    second = await nights.run()
    assert (shop.statuses, second.stats["history/not_modified"]) == ([304] * 11, 11)
    assert (len(first.items), by_sku(second.items), records()) == (8, by_sku(first.items), stored)


async def test_an_unchanged_body_is_stored_once(nights, shop):
    shop.has_tags = False
    await nights.run()
    await nights.run()
    shop.has_tags = True
    await nights.run()
    assert sum("Thé 7".encode() in body for _, body in records()) == 1
    assert sum(kind == "revisit" for kind, _ in records()) == 11
    assert len((await nights.offline()).items) == 8


@pytest.mark.parametrize(
    ("headers", "condition"),
    [
        ({"Last-Modified": MONDAY, "Date": TUESDAY}, MONDAY),
        ({"Last-Modified": MONDAY, "Date": MONDAY}, None),
        ({"ETag": '"1"', "Vary": "Accept"}, '"1"'),
        ({"ETag": '"1"', "Vary": "User-Agent"}, None),
        ({"ETag": '"1"', "Cache-Control": "no-store"}, None),
        ({"ETag": '"1"', "Set-Cookie": "visit=1"}, None),
    ],
)
async def test_the_site_is_asked_only_where_its_304_can_be_trusted(nights, shop, headers, condition):
    shop.pages["/1"] = Page("<b>1</b>", headers=headers)
    await nights.run(USER_AGENT="one")
    await nights.run(USER_AGENT="other")
    sent = shop.site.hit("/1").headers
    assert (sent["If-None-Match"] or sent["If-Modified-Since"]) == condition


async def test_a_redirect_does_not_inherit_the_condition(nights, shop):
    await nights.run()
    shop.pages |= {"/1": redirect("/moved"), "/moved": Page("<b>1</b>")}
    await nights.run()
    assert [bool(shop.site.hit(path).headers["If-None-Match"]) for path in ("/1", "/moved")] == [True, False]


async def test_credentials_are_not_archived_and_a_login_still_replays(nights, shop):
    secrets = ["hunter2-and-more", "k9Xw2mQ7pL4vZ8rT", "s3ss10n-0f-t0day", "tK3n7Yh2Lq9Bv5Xc1Zr8"]
    password, key, session, token = secrets

    class Member(Spider):
        async def start(self):
            yield FormRequest(shop.site / f"login?api_key={key}", formdata={"user": "me", "password": password})

        def parse(self, response):
            headers = {"Authorization": f"Bearer {response.json()['access_token']}"}
            yield Request(shop.site / "me", self.page, headers=headers)

        def page(self, response):
            yield {"sku": "me", "shows_token": token in response.text}

    headers = {"Set-Cookie": f"id={session}", "Content-Type": "application/json"}
    shop.pages[f"/login?api_key={key}"] = Page(f'{{"access_token": "{token}"}}', headers=headers)
    shop.pages["/me"] = Page(f"{token} {session} {password}", headers={"ETag": '"1"'})
    for _ in range(2):
        assert (await nights.run(Member)).items == [{"sku": "me", "shows_token": True}]
    assert shop.site.hit("/me").headers["If-None-Match"] is None
    kept = (
        b"".join(gzip.decompress(path.read_bytes()) for path in warcs()) + Path("history/history.sqlite").read_bytes()
    )
    assert [each for each in secrets if each.encode() in kept] == []
    assert b"user=me&password=REDACTED" in kept
    assert [path for path in (Path("history"), *Path("history").rglob("*")) if path.stat().st_mode & 0o077] == []
    password = "another-password"
    assert (await nights.offline(Member)).items == [{"sku": "me", "shows_token": False}]


async def test_a_damaged_file_is_downloaded_again_but_fails_a_replay(nights, shop, caplog):
    items = (await nights.run()).items
    [path] = warcs()
    path.write_bytes(path.read_bytes()[:-600] + bytes(300))
    ending = (await nights.offline()).crawler.ending
    assert (ending.exit_status, f"{path.name} is damaged" in ending.problem) == (1, True)
    caplog.clear()
    assert await nights.changes() == []
    assert (caplog.text.count("is damaged"), set(shop.statuses)) == (1, {200, 304})
    assert by_sku((await nights.offline()).items) == by_sku(items)


async def test_a_full_disk_fails_the_run_and_leaves_the_history_whole(nights, shop, monkeypatch, caplog):
    def half_a_record(file, *rest):
        file.write(b"\x1f\x8b\x08")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    await nights.run()
    stored, shop.prices["1"] = records(), "2.00"
    with monkeypatch.context() as patch:
        patch.setattr("crawlframe.history.warc.write_record", half_a_record)
        ending = (await nights.run()).crawler.ending
    assert (ending.exit_status, "No space left" in ending.problem) == (1, True)
    assert [each.levelname for each in caplog.records if each.name.startswith("crawlframe.history")] == ["ERROR"]
    History("history", write=True).close()
    assert records() == stored
    assert await nights.changes() == ["changed 1"]


async def test_new_code_runs_over_each_stored_run_also_after_pruning(nights, shop):
    shop.pages["/b"] = redirect("/list")
    shop.pages["/list"] = Page(links(2, 4, 6, 8))
    for shop.footer in ("Monday", "Tuesday", "Tuesday"):
        await nights.run()
    for run, day in [(1, "Monday"), (3, "Tuesday"), (None, "Tuesday")]:
        assert [item["day"] for item in (await nights.offline(Footers, REPLAY_RUN=run)).items] == [day] * 8
    with History("history", write=True) as history:
        assert history.prune(1) == [1, 2]
    assert [body for _, body in records() if b"Monday" in body] == []
    assert len((await nights.offline(Footers)).items) == 8
    with pytest.raises(HistoryError, match="has no run 1"):
        await nights.offline(REPLAY_RUN=1)
    assert await nights.changes() == []
    assert set(shop.statuses) == {304}


async def test_several_responses_to_one_request_are_replayed_in_turn(nights, shop):
    class Poller(Spider):
        def parse(self, response):
            yield {"sku": response.text}
            if response.text != "done":
                yield response.request.replace(dont_filter=True)

    shop.site["/"] = ["waiting", Page("busy", 500), "working", "done"]
    items = (await nights.run(Poller, RETRY_TIMES=1)).items
    assert (await nights.offline(Poller)).items == items == [{"sku": "waiting"}, {"sku": "working"}, {"sku": "done"}]


async def test_a_request_that_was_never_stored_fails_like_a_download(nights, shop):
    await nights.run()
    nights.arguments["start_urls"] = [shop.site / "elsewhere"]
    ending = (await nights.offline(ROBOTSTXT_OBEY=True)).crawler.ending
    assert ending.exit_status == 5
    assert "A replay downloads nothing" in ending.failures[0].example


async def test_a_recording_is_an_archive_too(nights, shop):
    shop.pages["/b"] = redirect("/list")
    shop.pages["/list"] = Page(links(2, 4, 6, 8))
    items = (await nights.run(REPLAY_RECORD_DIR="recording")).items
    assert by_sku((await nights.offline(archive="recording")).items) == by_sku(items)


@pytest.mark.parametrize("name", ["other.warc", "other.warc.gz"])
async def test_another_tools_warc_is_an_archive_too(nights, shop, name):
    def response(path, body, *headers):
        head = StatusAndHeaders("200 OK", [("Content-Type", "text/html"), *headers], "HTTP/1.1")
        return writer.create_warc_record(shop.site / path, "response", io.BytesIO(body), http_headers=head)

    with open(name, "wb") as file:
        writer = WARCWriter(file, gzip=name.endswith(".gz"))
        writer.write_record(response("", links(1, 2, 3).encode()))
        writer.write_record(first := response("1", gzip.compress(b"<b>1.00</b>"), ("Content-Encoding", "gzip")))
        writer.write_record(response("2", b"8\r\n<b>2</b>\r\n0\r\n\r\n", ("Transfer-Encoding", "chunked")))
        post = writer.create_warc_record(shop.site / "2", "request", io.BytesIO(b"POST /2 HTTP/1.1\r\n\r\nbuy=1"))
        writer.write_request_response_pair(post, response("2", b"<b>sold</b>"))
        digest, head = first.rec_headers["WARC-Payload-Digest"], first.http_headers
        writer.write_record(writer.create_revisit_record(shop.site / "3", digest, shop.site / "1", "2026", head))
    assert [item["price"] for item in by_sku((await nights.offline(archive=".")).items)] == ["1.00", "2", "1.00"]
    Path(name).write_bytes(Path(name).read_bytes()[:470])
    with pytest.raises(HistoryError, match=f"{name} is damaged"):
        await nights.offline(archive=name)
