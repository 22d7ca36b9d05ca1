"""Logging in again when a job resumes. The callbacks of the login run, and what else they yield is dropped."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from crawlframe._internal.outputs import iterate
from crawlframe._internal.tracebacks import describe, user_exc_info
from crawlframe._internal.waiting import spawn, taskless, wait_for
from crawlframe.core.spidermw import OutputChain
from crawlframe.exceptions import USER_ERRORS, CloseSpider
from crawlframe.frontier.codec import Codec
from crawlframe.http import Request, Response
from crawlframe.jobs.logins import Hop, Logins, hop_of
from crawlframe.jobs.outcome import Outcome
from crawlframe.jobs.statecopy import StateCopy, without
from crawlframe.jobs.units import within
from crawlframe.redaction.names import may_be_secret

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine

logger = logging.getLogger("crawlframe.jobs")


class Relogin:
    def __init__(self, engine: ExecutionEngine, logins: Logins, request: Request, hops: tuple[Hop, ...]) -> None:
        self._engine = engine
        self._logins = logins
        self._request = request
        self._hops = hops

    @taskless
    async def run(self) -> None:
        """Log in again. If a login with a form fails, close the crawl: the queue would give the pages of a visitor."""
        engine, request = self._engine, self._request
        extra = {"spider": engine.spider}
        logger.info("Sending %s again, since it opened a session", request, extra=extra)
        recorder: Any = engine.recorder
        step = recorder.begin(outcome := Outcome())
        try:
            await within(step, self._keeping_state())
        except CloseSpider as close:
            spawn(engine.stop_async(close.reason))
        except USER_ERRORS as error:
            if all(method == "GET" for _, method in self._hops) and not isinstance(error, SystemExit):
                logger.warning("%s failed, so the job keeps its old session: %s", request, describe(error), extra=extra)
                return
            engine.crawler.verdict.fail()
            message = (
                "Cannot log in again with %s: %s\nThe job is left as it was. To go on with its old session, "
                "have start() leave that request out if self.crawler.resuming"
            )
            logger.error(message, request, describe(error), exc_info=user_exc_info(error), extra=extra)
            spawn(engine.stop_async("start_error"))
        finally:
            outcome.children.clear()  # from `engine.crawl`
            recorder.end(step)

    async def _keeping_state(self) -> None:
        """The job has counted these pages, so of their changes to `spider.state` only a new credential stays."""
        state = getattr(self._engine.spider, "state", None)
        state = state if isinstance(state, dict) else {}
        before = StateCopy(state, Codec(self._engine.spider))
        try:
            await self._with_old_cookies_or_none()
        finally:
            changes = [each for each in before.changes_in(state) if not _is_credential(each.path, each.position)]
            without(state, changes, in_place=True)

    async def _with_old_cookies_or_none(self) -> None:
        """A site may have no form to show to one who is still logged in."""
        request, cookies = self._request, self._logins.cookies()
        jar = cookies.jar_of(request.sid, request.meta.get("cookiejar")) if cookies else None
        old = jar.stored() if jar else []
        try:
            await self._follow()
        except Exception as error:
            if jar is None or not old or isinstance(error, CloseSpider):
                raise
            jar.clear()
            new = []
            try:
                await self._follow()
                new = jar.stored()
            finally:
                for cookie in (*old, *new):
                    jar.put(cookie)

    async def _follow(self) -> None:
        """A callback that no longer gives the next step has found that it is not needed."""
        engine, request = self._engine, self._request.copy()
        provenance = engine.crawler.provenance
        for hop in (*self._hops[1:], None):
            response = await engine.download_async(request)
            following = await provenance.work_on(request, self._request_from(response, hop))
            if following is None:
                return
            request = following

    async def _request_from(self, response: Response, hop: Hop | None) -> Request | None:
        """Run the callback to its end, and return its first request for that step."""

        async def find() -> Request | None:
            found = None
            async for output in self._outputs_of(response):
                if found is None and isinstance(output, Request) and hop_of(output) == hop:
                    found = output
            return found

        found: Request | None = await wait_for(find())
        return found

    async def _outputs_of(self, response: Response) -> AsyncIterator[Any]:
        manager, request, spider = self._engine.scraper.spidermw, response.request, self._engine.spider
        assert request is not None
        assert spider is not None
        for hook, _ in manager.input_hooks:
            await wait_for(hook(response))
        output = (request.callback or spider._parse)(response, **request.cb_kwargs)
        chain = OutputChain(manager, response)
        chain.pending.append((await wait_for(output), 0, None))
        while chain.pending:
            async for each in iterate(await chain.next_stream()):
                yield each


def _is_credential(path: tuple[Any, ...], position: int | None) -> bool:
    return any(isinstance(key, str) and may_be_secret(key) for key in (path if position is None else path[:-1]))
