"""The parsers that ROBOTSTXT_PARSER can name."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from crawlframe._internal.extras import require
from crawlframe.utils.python import to_unicode

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# The libraries also take the field with a space for its hyphen, with neither, and with no colon.
_AGENT_LINE = re.compile(r"(?<![^\r\n])([ \t]*user[- ]?agent(?:[ \t]*:|[ \t]))([^#\r\n]*)", re.IGNORECASE)
_NOBODY = "<another>"


class RobotParser(ABC):
    @classmethod
    @abstractmethod
    def from_crawler(cls, crawler: Crawler, robotstxt_body: bytes) -> RobotParser:
        """Parse one robots.txt."""

    @abstractmethod
    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        """Return whether that agent may fetch that URL."""

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        """Return the seconds that the site asks that agent to wait between requests."""
        return None

    def request_interval(self, user_agent: str | bytes) -> float | None:
        """Return the seconds between requests that follow from the site's Request-rate for that agent."""
        return None


def decode_robotstxt(robotstxt_body: bytes, spider: Spider | None = None, to_native_str_type: bool = False) -> str:
    """Return the text. A byte that is not UTF-8 is escaped, as it is in the URLs that its rule is for."""
    if robotstxt_body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return robotstxt_body.decode("utf-16", "ignore")
    text = robotstxt_body.decode("utf-8-sig", "surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:X}", text)


def _is_part_of_a_token(name: str, user_agent: str) -> bool:
    """Return whether the user agent has a group's name only inside a longer token, as "teabot" has "tea"."""
    if not name or name not in user_agent:
        return False
    end = r"(?![\w-])" if name[-1].isalnum() else ""
    return re.search(rf"(?<![\w-]){re.escape(name)}{end}", user_agent) is None


class _LibraryParser(RobotParser):
    def __init__(self, robotstxt_body: bytes, spider: Spider | None = None) -> None:
        self.spider = spider
        self._text = decode_robotstxt(robotstxt_body)
        self.rp = self._parse(self._text)
        self._groups = {line[2].strip().lower() for line in _AGENT_LINE.finditer(self._text)}
        self._false_matches: dict[str | bytes, frozenset[str]] = {}
        self._parsers_without: dict[frozenset[str], Any] = {}

    def _parser_for(self, user_agent: str | bytes) -> Any:
        """Return the library's parser, without the groups that it would wrongly take for that agent's.

        A group has to name a whole product token (RFC 9309 2.2.1), and each of the libraries accepts a part of one.
        """
        if (names := self._false_matches.get(user_agent)) is None:
            agent = to_unicode(user_agent).lower()
            names = frozenset(name for name in self._groups if _is_part_of_a_token(name, agent))
            self._false_matches = {user_agent: names}  # only the last, since each request may have another
        if not names:
            return self.rp
        if names not in self._parsers_without:
            self._parsers_without[names] = self._parse(
                _AGENT_LINE.sub(
                    lambda line: line[1] + _NOBODY if line[2].strip().lower() in names else line[0], self._text
                )
            )
        return self._parsers_without[names]

    @classmethod
    def from_crawler(cls, crawler: Crawler | None, robotstxt_body: bytes) -> RobotParser:
        return cls(robotstxt_body, crawler.spider if crawler else None)

    @abstractmethod
    def _parse(self, text: str) -> Any:
        """Return the library's parser."""

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        seconds = self._parser_for(user_agent).crawl_delay(to_unicode(user_agent))
        return None if seconds is None else float(seconds)

    def request_interval(self, user_agent: str | bytes) -> float | None:
        parser = self._parser_for(user_agent)
        rate = parser.request_rate(to_unicode(user_agent)) if hasattr(parser, "request_rate") else None
        return float(rate.seconds / rate.requests) if rate and rate.requests else None


class ProtegoRobotParser(_LibraryParser):
    """Knows wildcards, and lets the longest rule win."""

    def _parse(self, text: str) -> Any:
        from protego import Protego

        return Protego.parse(text)

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return bool(self._parser_for(user_agent).can_fetch(to_unicode(url), to_unicode(user_agent)))


class PythonRobotParser(_LibraryParser):
    """The standard library's parser, in which the first rule wins."""

    def _parse(self, text: str) -> Any:
        from urllib.robotparser import RobotFileParser

        parser = RobotFileParser()
        parser.parse(text.splitlines())
        return parser

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return bool(self._parser_for(user_agent).can_fetch(to_unicode(user_agent), to_unicode(url)))


class RerpRobotParser(_LibraryParser):
    """robotexclusionrulesparser, which knows wildcards and lets the first rule win."""

    def _parse(self, text: str) -> Any:
        parser = require("robotexclusionrulesparser", "rerp").RobotExclusionRulesParser()
        parser.parse(text)
        return parser

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return bool(self._parser_for(user_agent).is_allowed(to_unicode(user_agent), to_unicode(url)))

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        seconds = self._parser_for(user_agent).get_crawl_delay(to_unicode(user_agent))
        return None if seconds is None else float(seconds)
