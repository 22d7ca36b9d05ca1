from base64 import b64encode

from crawlframe.http import HtmlResponse
from crawlframe.sessions import Session
from tests.support.crawling import fetch


async def fetch_in(sessions, *requests, lazy=(), **settings):
    """`fetch`, by a spider that adds these sessions in order."""

    def configure_sessions(manager):
        for name, session in sessions.items():
            manager.add(name, session, lazy=name in lazy)

    return await fetch(*requests, spider={"configure_sessions": configure_sessions}, **settings)


def sent(site, header):
    return [hit.headers.get(header) for hit in site.hits]


def basic(credentials):
    return f"Basic {b64encode(credentials.encode()).decode()}"


class Recorder(Session):
    """Answers by itself, and lists in `events` what is asked of it."""

    def __init__(self, failing=()):
        super().__init__()
        self.events, self.failing = [], failing

    def note(self, event):
        self.events.append(event)
        if event in self.failing:
            raise OSError(f"{event} went wrong")

    async def open(self):
        self.note("open")

    async def fetch(self, request):
        self.note("fetch")
        return HtmlResponse(request.url, body=self.name.encode())

    async def close(self):
        self.note("close")
