"""Queries that are made at the same time share a request."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from urllib.parse import urlencode

from skilltrial.store.cluster.protocol import QUERY_PARAMETER, Answer, Query

REQUESTS_AT_ONCE = 6
QUERY_CHARACTERS = 6000  # Proxies before an API server often refuse a request's first line above 8 KiB.


class _Waiting(NamedTuple):
    parameter: str
    answer: "asyncio.Future[Answer]"


class Batcher:
    def __init__(self, send: Callable[[list[str]], Awaitable[list[Answer]]]) -> None:
        """`send` takes the queries as parameters of a URL. It may answer only the first of them."""
        self._send = send
        self._waiting: deque[_Waiting] = deque()
        self._senders: list[asyncio.Task[None]] = []

    async def ask(self, query: Query) -> Answer:
        parameter = urlencode({QUERY_PARAMETER: str(query)}, safe="/", errors="replace")
        self._waiting.append(waiting := _Waiting(parameter, asyncio.get_running_loop().create_future()))
        self._senders = [sender for sender in self._senders if not sender.done()]
        if len(self._senders) < REQUESTS_AT_ONCE:
            self._senders.append(asyncio.create_task(self._send_waiting()))
        return await waiting.answer

    async def _send_waiting(self) -> None:
        while batch := self._next_batch():
            try:
                answers = await self._send([waiting.parameter for waiting in batch])
            except Exception as error:
                self._fail([*batch, *self._waiting], error)
                continue
            self._waiting.extendleft(reversed(batch[len(answers) :]))
            for waiting, answer in zip(batch, answers, strict=False):
                if not waiting.answer.done():
                    waiting.answer.set_result(answer)

    def _next_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        characters = 0
        while self._waiting and characters < QUERY_CHARACTERS:
            if not (waiting := self._waiting.popleft()).answer.done():
                batch.append(waiting)
                characters += len(waiting.parameter)
        return batch

    @staticmethod
    def _fail(failed: list[_Waiting], error: Exception) -> None:
        for waiting in failed:
            if not waiting.answer.done():
                waiting.answer.set_exception(error)
