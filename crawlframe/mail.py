"""Sending mail through an SMTP server."""

from __future__ import annotations

import logging
import smtplib
import ssl
from collections.abc import Callable, Iterable
from email.message import EmailMessage
from email.utils import formatdate
from typing import IO, Any

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from crawlframe._internal.tracebacks import describe
from crawlframe.utils.misc import arg_to_iter
from crawlframe.utils.python import to_bytes, to_unicode

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60

_Attachment = tuple[str, str, IO[Any]]  # a file's name, its media type and its content


class MailSender:
    """`smtpssl` speaks TLS from the start. `smtptls` insists on STARTTLS, as does a password for another host."""

    def __init__(
        self,
        smtphost: str = "localhost",
        mailfrom: str = "scrapy@localhost",
        smtpuser: str | None = None,
        smtppass: str | None = None,
        smtpport: int = 25,
        smtptls: bool = False,
        smtpssl: bool = False,
        debug: bool = False,
    ) -> None:
        self.smtphost, self.smtpport = smtphost, int(smtpport)
        self.smtpuser, self.smtppass = smtpuser, smtppass
        self.smtptls, self.smtpssl = smtptls, smtpssl
        self.mailfrom = mailfrom
        self.debug = debug

    @classmethod
    def from_crawler(cls, crawler: Any) -> MailSender:
        return cls.from_settings(crawler.settings)

    @classmethod
    def from_settings(cls, settings: Any) -> MailSender:
        return cls(
            settings.get("MAIL_HOST", "localhost"),
            settings.get("MAIL_FROM", "scrapy@localhost"),
            settings["MAIL_USER"],
            settings["MAIL_PASS"],
            settings.getint("MAIL_PORT", 25),
            settings.getbool("MAIL_TLS"),
            settings.getbool("MAIL_SSL"),
        )

    def send(
        self,
        to: str | list[str],
        subject: str,
        body: str | bytes,
        cc: str | list[str] | None = None,
        attachs: Iterable[_Attachment] = (),
        mimetype: str = "text/plain",
        charset: str | None = None,
        _callback: Callable[..., Any] | None = None,
    ) -> Deferred[None] | None:
        """Send from a thread. The Deferred fires when that is over, and a failure is logged. `debug` sends nothing."""
        to, cc = list(arg_to_iter(to)), list(arg_to_iter(cc))
        message = EmailMessage()
        headers = {"From": self.mailfrom, "To": ", ".join(to), "Cc": ", ".join(cc), "Subject": subject}
        for name, value in {**headers, "Date": formatdate(localtime=True)}.items():
            if value:
                message[name] = _one_line(value)
        subtype = mimetype.partition("/")[2]
        message.set_content(to_unicode(body, charset), subtype, charset or "utf-8", "quoted-printable")
        for name, media_type, file in attachs:
            message.add_attachment(to_bytes(file.read()), *media_type.split("/", 1), filename=_one_line(name))
        if _callback is not None:
            _callback(to=to, subject=subject, body=body, cc=cc, attach=attachs, msg=message)
        if self.debug:
            logger.debug("Not sending the mail %r to %s: debug is on", subject, to + cc)
            return None
        sent: Deferred[None] = deferToThread(self._deliver, message)
        return sent.addCallbacks(
            lambda _: logger.info("Sent the mail %r to %s", subject, to + cc),
            lambda failure: logger.error(
                "Cannot send the mail %r to %s: %s", subject, to + cc, describe(failure.value)
            ),
        )

    def _deliver(self, message: EmailMessage) -> None:
        context = ssl.create_default_context()
        server = (
            smtplib.SMTP_SSL(self.smtphost, self.smtpport, timeout=_TIMEOUT_SECONDS, context=context)
            if self.smtpssl
            else smtplib.SMTP(self.smtphost, self.smtpport, timeout=_TIMEOUT_SECONDS)
        )
        with server:
            exposes_password = self.smtppass and self.smtphost not in ("localhost", "127.0.0.1", "::1")
            if not self.smtpssl and (self.smtptls or exposes_password):
                server.starttls(context=context)
            if self.smtpuser:
                server.login(to_unicode(self.smtpuser), to_unicode(self.smtppass or ""))
            if refused := server.send_message(message):
                logger.error("The mail server refused some recipients: %s", refused)


def _one_line(text: object) -> str:
    return " ".join(str(text).splitlines())
