"""Mails the final stats."""

from __future__ import annotations

from pprint import pformat
from typing import Any

from twisted.internet.defer import Deferred

from crawlframe import signals
from crawlframe.exceptions import NotConfigured
from crawlframe.mail import MailSender
from crawlframe.spiders import Spider


class StatsMailer:
    """Mails the final stats to STATSMAILER_RCPTS."""

    def __init__(self, stats: Any, recipients: list[str], mail: MailSender) -> None:
        self.stats = stats
        self.recipients = recipients
        self.mail = mail

    @classmethod
    def from_crawler(cls, crawler: Any) -> StatsMailer:
        recipients = crawler.settings.getlist("STATSMAILER_RCPTS")
        if not recipients:
            raise NotConfigured
        mailer = cls(crawler.stats, recipients, MailSender.from_crawler(crawler))
        crawler.signals.connect(mailer.spider_closed, signals.spider_closed)
        return mailer

    def spider_closed(self, spider: Spider) -> Deferred[None] | None:
        return self.mail.send(self.recipients, f"Scrapy stats for: {spider.name}", pformat(self.stats.get_stats()))
