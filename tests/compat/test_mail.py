"""`scrapy.mail` and the stats mailer deliver to a real server."""

from io import BytesIO

import pytest

from crawlframe.extensions.statsmailer import StatsMailer
from crawlframe.mail import MailSender
from tests.support.crawling import fetch
from tests.support.smtp import MailServer


@pytest.fixture
def server():
    with MailServer() as server:
        yield server


async def test_a_mail_arrives_whole_and_scraped_text_adds_no_header(server):
    sender = MailSender(server.host, "bot@tea.test", "ada", "kettle", server.port)
    attachments = [("teas.csv", "text/csv", BytesIO(b"a,\xff"))]
    await sender.send("a@tea.test", "Thé\r\nBcc: x@tea.test", "<p>vért", ["b@tea.test"], attachments, "text/html")
    (message,) = server.messages
    assert (server.recipients, server.logins) == (["a@tea.test", "b@tea.test"], [["ada", "kettle"]])
    assert (message["From"], message["Subject"], message["Bcc"]) == ("bot@tea.test", "Thé Bcc: x@tea.test", None)
    assert message.get_body(["html"]).get_content().strip() == "<p>vért"
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in message.iter_attachments()] == [
        ("teas.csv", b"a,\xff")
    ]


@pytest.mark.parametrize("options", [{"smtptls": True}, {"smtpuser": "ada", "smtppass": "kettle"}])
async def test_a_server_without_tls_gets_neither_the_password_nor_a_mail_that_needs_it(options, caplog):
    with MailServer("127.0.0.2") as server:
        await MailSender(server.host, smtpport=server.port, **options).send("a@tea.test", "Tea", "assam")
    assert (server.messages, server.logins) == ([], [])
    assert "Cannot send the mail 'Tea' to ['a@tea.test']: SMTPNotSupportedError: STARTTLS" in caplog.text


def test_with_debug_on_a_mail_is_only_shown_to_the_callback():
    shown = {}
    assert MailSender(debug=True).send("a@tea.test", "Tea", "assam", _callback=shown.update) is None
    assert (shown["to"], shown["msg"]["Subject"]) == (["a@tea.test"], "Tea")


async def test_the_stats_are_mailed_before_the_crawl_ends(server):
    mail = {"MAIL_HOST": server.host, "MAIL_PORT": server.port, "STATSMAILER_RCPTS": ["a@tea.test"]}
    await fetch("data:,tea", EXTENSIONS={StatsMailer: 500}, **mail)
    (message,) = server.messages
    assert message["Subject"] == "Scrapy stats for: test"
    assert "'response_received_count': 1" in message.get_content()
