"""Gives requests the agents of ROTATED_USER_AGENTS in turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

_HEADER = b"User-Agent"
# In meta: its agent's place in the list, and the number of redirects until then.
_LAST = "_rotated_agent"


class UserAgentPoolMiddleware:
    """An agent that a request or its session names comes first. A redirect keeps its agent; a retry gets another."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        agents = settings["ROTATED_USER_AGENTS"]
        if isinstance(agents, str):  # agents have commas in them, so text is not split at those
            agents = settings.getdictorlist("ROTATED_USER_AGENTS") if agents.startswith("[") else agents.splitlines()
        if not agents:
            raise NotConfigured
        if not isinstance(agents, list | tuple) or not all(isinstance(agent, str) and agent for agent in agents):
            raise ValueError(f"ROTATED_USER_AGENTS must be a list of strings, none of them empty, not {agents!r}")
        self.crawler = crawler
        self._agents = [agent.encode() for agent in agents]
        self._turn = -1

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> UserAgentPoolMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        headers, count = request.headers, len(self._agents)
        place, earlier_hops = request.meta.pop(_LAST, (count, 0))
        had_one = place < count and headers.get(_HEADER) == self._agents[place]
        if had_one:
            del headers[_HEADER]
            if self.crawler.has_sessions and _HEADER in (own := self.crawler.sessions.session_for(request).headers):
                headers[_HEADER] = own.getlist(_HEADER)
        if _HEADER in headers:
            return
        hops = len(request.meta.get("redirect_urls", ()))
        if not had_one:
            place = self._turn = (self._turn + 1) % count
        elif hops == earlier_hops:
            place = (place + 1) % count
        headers[_HEADER] = self._agents[place]
        request.meta[_LAST] = place, hops
