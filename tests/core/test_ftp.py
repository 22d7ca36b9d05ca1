"""The FTP handler, against pyftpdlib."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Request, signals
from crawlframe._internal.waiting import begin
from crawlframe.core.client.ftp.dialogue import MAX_REPLY_BYTES, Reply, ReplyReader
from crawlframe.core.downloader.handlers.ftp import FTPDownloadHandler
from crawlframe.exceptions import (
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
)
from crawlframe.http import HtmlResponse
from crawlframe.utils.test import get_crawler
from tests.support import crawling
from tests.support.ports import unused_port
from tests.support.storage import FtpServer

BIG = bytes(range(256)) * 4000


def fetch(*requests, **settings):
    return crawling.fetch(*requests, **{"RETRY_ENABLED": False, "HTTPERROR_ALLOW_ALL": True, **settings})


class Server(FtpServer):
    """`handler` is its own subclass of pyftpdlib's, for a test to change. `lines` lists what it was sent."""

    def __init__(self, root):
        super().__init__(root)
        self.handler, self.lines = self._server.handler, []
        self.handler.banner = "A greeting long enough to take two lines. " * 3
        self.handler.authorizer.add_anonymous(str(root))
        self.handler.authorizer.add_user("ann@shop", "p:ss wörd", str(root))
        process = self.handler.pre_process_command

        def record(handler, line, *parts):
            self.lines.append(line)
            process(handler, line, *parts)

        self.handler.pre_process_command = record

    def __truediv__(self, path):
        return f"ftp://{self.address}/{path}"


@pytest.fixture
def ftp(tmp_path):
    root = tmp_path / "served"
    server = Server(root)
    (root / "menu").mkdir()
    (root / "menu" / "thé vert.html").write_bytes(b"<p>tea</p>\r\n")
    (root / "big").write_bytes(BIG)
    (root / "empty").touch()
    yield server
    server.stop()


def break_off(ftp):
    """Have the server send the start of a file, and then report a failure."""

    def retrieve(handler, path):
        handler.respond("150 Here it comes.")
        handler.ioloop.call_later(0.05, give_up, handler)

    def give_up(handler):
        handler.data_channel.socket.sendall(b"start")
        handler.data_channel.close()
        handler.respond("451 The disk failed.")

    ftp.handler.ftp_RETR = retrieve


@pytest.mark.parametrize(("passive", "verb"), [(True, "PASV"), (False, "PORT")])
async def test_files_arrive_byte_for_byte_in_either_mode(ftp, passive, verb):
    result = await fetch(ftp / "menu/thé vert.html", ftp / "big;type=i", ftp / "empty", FTP_PASSIVE_MODE=passive)
    assert [response.body for response in result.responses] == [b"<p>tea</p>\r\n", BIG, b""]
    page = result.responses[0]
    assert (type(page), page.status, page.protocol, page.ip_address) == (
        HtmlResponse,
        200,
        None,
        ip_address("127.0.0.1"),
    )
    assert page.headers == {b"Local Filename": [b""], b"Size": [b"12"]}
    assert ftp.lines[:3] == ["USER anonymous", "PASS guest", "TYPE I"]
    assert (ftp.lines[3][:4], ftp.lines[4]) == (verb, "RETR /menu/thé vert.html")


async def test_many_downloads_at_once_all_arrive_and_each_logs_out(ftp):
    # Passive only: pyftpdlib loses sessions, whatever the client, when several are active at once.
    requests = [Request(ftp / "big", dont_filter=True) for _ in range(30)]
    result = await crawling.crawl(crawling.Yielder, {"RETRY_ENABLED": False, "DOWNLOAD_TIMEOUT": 20}, outputs=requests)
    assert (result.stats["downloader/response_status_count/200"], ftp.lines.count("QUIT")) == (30, 30)


async def test_a_server_that_ignores_quit_does_not_hold_the_file_back(ftp, monkeypatch):
    monkeypatch.setattr("crawlframe.core.client.ftp.retrieval.SECONDS_TO_QUIT", 0.01)
    ftp.handler.ftp_QUIT = lambda handler, line: None
    assert (await fetch(ftp / "big")).response.body == BIG


async def test_the_address_in_a_passive_reply_is_not_followed(ftp):
    ftp.handler.masquerade_address = "127.0.0.9"
    assert (await fetch(ftp / "big")).response.body == BIG


async def test_a_server_without_pasv_is_asked_for_epsv(ftp):
    ftp.handler.ftp_PASV = lambda handler, line: handler.respond("502 No.")
    assert ((await fetch(ftp / "big")).response.body, ftp.lines[3:5]) == (BIG, ["PASV", "EPSV"])


async def test_the_login_comes_from_meta_then_the_url_then_the_settings(ftp):
    login = {"ftp_user": "ann@shop", "ftp_password": "p:ss wörd"}
    result = await fetch(
        Request(f"ftp://wrong:wrong@{ftp.address}/empty", meta=login),
        f"ftp://ann%40shop:p%3Ass%20wörd@{ftp.address}/empty",
        ftp / "empty",
        FTP_USER="nobody",
        FTP_PASSWORD="secret",
    )
    assert [response.status for response in result.responses] == [200, 200]
    assert "refused the login: 530" in str(result.errors[0])
    assert (ftp.lines.count("USER nobody"), "secret" in str(result.errors[0])) == (1, False)


@pytest.mark.parametrize(("allowed", "user"), [([], "anonymous"), (["127.0.0.1", "127.0.0.2"], "ann@shop")])
async def test_the_login_in_the_settings_goes_only_to_a_host_that_the_spider_names(ftp, other_site, allowed, user):
    other_site["/"] = "tea"
    login = {"FTP_USER": "ann@shop", "FTP_PASSWORD": "p:ss wörd"}
    result = await fetch(other_site.url, ftp / "empty", spider={"allowed_domains": allowed}, **login)
    assert (len(result.responses), ftp.lines[0], "PASS p:ss wörd" in ftp.lines) == (2, f"USER {user}", bool(allowed))


async def test_a_login_in_meta_does_not_go_along_with_a_copy_of_it(ftp, other_site):
    other_site["/"] = "tea"

    class Copier(crawling.Yielder):
        def parse(self, response):
            yield Request(ftp / "empty", meta=response.meta)

    start = Request(other_site.url, meta={"ftp_user": "ann@shop", "ftp_password": "p:ss wörd"})
    await crawling.crawl(Copier, outputs=[start])
    assert ftp.lines[:2] == ["USER anonymous", "PASS guest"]


async def test_a_missing_file_is_a_404_and_a_busy_server_a_503(ftp):
    missing = (await fetch(ftp / "missing")).response
    assert (missing.status, missing.body) == (404, b"['550 No such file or directory.']")
    ftp.handler.ftp_USER = lambda handler, line: handler.respond("421 Too many users.")
    assert (await fetch(ftp / "big")).response.status == 503


@pytest.mark.parametrize(
    ("path", "meta", "message"),
    [
        ("big%0D%0ADELE%20big", {}, "path holds a line break"),
        ("big%0ADELE%20big", {}, "path holds a line break"),
        ("big%00", {}, "path holds a line break or a null byte"),
        ("a" * 1001, {}, "path is longer than 1000 bytes"),
        ("big", {"ftp_user": "a\rDELE big"}, "user holds a line break"),
        ("big", {"ftp_password": "a\nDELE big"}, "password holds a line break"),
    ],
    ids=["crlf", "lf", "null", "long", "user", "password"],
)
async def test_no_value_can_split_a_command(ftp, path, meta, message):
    error = (await fetch(Request(ftp / path, meta=meta))).error
    assert (type(error), message in str(error), "DELE" in str(error), ftp.lines) == (ValueError, True, False, [])


@pytest.mark.parametrize("kind", [bytes, str])
async def test_a_local_file_takes_the_body_whatever_its_size(ftp, tmp_path, kind):
    target = tmp_path / "copy"
    request = Request(ftp / "big", meta={"ftp_local_filename": kind(target)})
    response = (await fetch(request, DOWNLOAD_MAXSIZE=10)).response
    assert (target.read_bytes(), response.body) == (BIG, bytes(target))
    assert response.headers == {b"Local Filename": [bytes(target)], b"Size": [b"1024000"]}


async def test_a_failure_leaves_the_local_file_as_it_was(ftp, tmp_path):
    target = tmp_path / "copy"
    target.write_text("yesterday's")
    meta = {"ftp_local_filename": target}
    assert (await fetch(Request(ftp / "missing", meta=meta))).response.status == 404
    error = (await fetch(Request(ftp / "big", meta={"ftp_local_filename": tmp_path / "no" / "copy"}))).error
    assert "its folder does not exist" in str(error)
    break_off(ftp)
    assert isinstance((await fetch(Request(ftp / "big", meta=meta))).error, ResponseDataLossError)
    assert (target.read_text(), sorted(each.name for each in tmp_path.iterdir())) == ("yesterday's", ["copy", "served"])


async def test_a_transfer_that_breaks_off_is_a_loss_of_data(ftp):
    break_off(ftp)
    result = await fetch(ftp / "big", Request(ftp / "empty", meta={"download_fail_on_dataloss": False}))
    assert [type(error) for error in result.errors] == [ResponseDataLossError]
    assert [(each.body, each.flags) for each in result.responses] == [(b"start", ["dataloss"])]


async def test_a_server_that_cannot_connect_back_ends_the_download(ftp):
    ftp.handler.ftp_PORT = lambda handler, line: handler.respond("200 Noted.")
    ftp.handler.ftp_RETR = lambda handler, path: handler.respond("150 Connecting.\r\n425 No way through.")
    assert isinstance((await fetch(Request(ftp / "big", meta={"ftp_passive": False}))).error, ResponseDataLossError)


async def test_the_size_limit_and_a_receiver_stop_a_download(ftp):
    def stop(data):
        raise StopDownload(fail=False)

    assert isinstance((await fetch(ftp / "big", DOWNLOAD_MAXSIZE=1000)).error, DownloadCancelledError)
    response = (await fetch(ftp / "big", receivers={signals.bytes_received: stop})).response
    assert (response.flags, 0 < len(response.body) < len(BIG)) == (["download_stopped"], True)


async def test_a_server_that_is_absent_silent_rude_or_not_ftp_gives_the_matching_error(ftp):
    assert isinstance((await fetch(f"ftp://127.0.0.1:{unused_port()}/")).error, DownloadConnectionRefusedError)
    for behaviour, kind, message in [
        (lambda handler, line: None, DownloadTimeoutError, "No data came from the FTP server for 0.5 s"),
        (lambda handler, line: handler.close(), DownloadFailedError, "closed the connection"),
        (lambda handler, line: handler.respond("SSH-2.0"), DownloadFailedError, "not FTP"),
        (lambda handler, line: handler.respond("227 Guess."), DownloadFailedError, "named no port"),
    ]:
        ftp.handler.ftp_PASV = behaviour
        error = (await fetch(ftp / "big", DOWNLOAD_TIMEOUT=0.5 if kind is DownloadTimeoutError else 20)).error
        assert (type(error), message in str(error)) == (kind, True)


async def test_closing_the_handler_cancels_what_is_under_way(ftp):
    handler = FTPDownloadHandler(get_crawler())
    download = begin(handler.download_request(Request(ftp / "big")))
    await handler.close()
    with pytest.raises(DownloadCancelledError):
        await download


TEXT = st.text("a2 -é", max_size=6)


@st.composite
def replies(draw):
    code = draw(st.integers(100, 599))
    inner = st.one_of(TEXT.map(lambda text: f" {text}"), st.sampled_from([f"{code}-more", "999 other", ""]))
    opening = [f"{code}-{draw(TEXT)}", *draw(st.lists(inner, max_size=3))] if draw(st.booleans()) else []
    return Reply(code, [*opening, f"{code} {draw(TEXT)}"])


@given(st.lists(replies(), max_size=4), st.sampled_from(["\r\n", "\n"]), st.integers(1, 40))
def test_replies_come_out_whole_however_the_bytes_are_cut(sent, ending, step):
    data, reader = "".join(line + ending for reply in sent for line in reply.lines).encode(), ReplyReader()
    assert [reply for at in range(0, len(data), step) for reply in reader.feed(data[at : at + step])] == sent


@pytest.mark.parametrize("filler", [b"x", b"x\r\n"])
def test_an_endless_reply_is_refused(filler):
    with pytest.raises(DownloadFailedError, match="exceeds the limit"):
        ReplyReader().feed(b"220-" + filler * MAX_REPLY_BYTES)
