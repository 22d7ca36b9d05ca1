"""Shards answer in any order. Their answers are passed on in that of the questions, so a page's items keep theirs."""

from __future__ import annotations

from collections import deque

from crawlframe.waiting import Waiter, spawn


class Answers:
    def __init__(self) -> None:
        self._awaited: deque[tuple[Waiter, Waiter]] = deque()

    def in_turn(self, reply: Waiter) -> Waiter:
        """Give a waiter that has the reply's outcome once all earlier ones have theirs."""
        self._awaited.append((reply, answer := Waiter()))
        if len(self._awaited) == 1:
            spawn(self._pass_on())
        return answer

    async def _pass_on(self) -> None:
        while self._awaited:
            reply, answer = self._awaited[0]
            try:
                answer.resolve(await reply)
            except Exception as error:
                answer.fail(error)
            self._awaited.popleft()
