"""The judge, as the engine reaches it on a cluster."""

import asyncio
import contextlib
from typing import NamedTuple

from pydantic import TypeAdapter

from skilltrial.errors import Blocked, Unavailable
from skilltrial.ports import Judgement, Submission
from skilltrial_operator.clients.services import Crashed, Service
from skilltrial_operator.kube.fence import retry_while_fenced

LINE = TypeAdapter(tuple[int, Judgement])
GATHER_SECONDS = 0.05
STORING_SECONDS = 0.5  # The engine needs a moment to store the last grades.
MAX_TOGETHER = 32
MAX_SHARING_BYTES = 2**20  # Many submissions with large files would make one request too large to hold.


class Pending(NamedTuple):
    submission: Submission
    answer: asyncio.Future[Judgement | None]  # With None, its caller must ask alone.

    def resolve(self, judgement: Judgement | None) -> None:
        if not self.answer.done():
            self.answer.set_result(judgement)


class RayJudge:
    """Ray Serve spends more CPU on a request than grading takes, so submissions that come together share one."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._gathering: list[Pending] = []
        self._requests: set[asyncio.Task[None]] = set()
        self._under_way, self._is_draining = 0, False

    async def grade(self, submission: Submission) -> Judgement:
        if self._is_draining:
            raise Unavailable("the operator is about to be replaced")
        self._under_way += 1
        try:
            return await self._grade(submission)
        finally:
            self._under_way -= 1

    async def drain(self, seconds: float) -> None:
        """Takes no more submissions, and waits for those under way. The next operator would pay for them again."""
        self._is_draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._under_way:
                    await asyncio.sleep(GATHER_SECONDS)
        await asyncio.sleep(STORING_SECONDS)

    async def _grade(self, submission: Submission) -> Judgement:
        if sum(file.size for file in (*submission.inputs, *submission.report.files)) > MAX_SHARING_BYTES:
            return await self._ask_alone(submission)
        if len(self._gathering) in (0, MAX_TOGETHER):
            self._gathering = []
            self._requests.add(request := asyncio.create_task(self._ask_together(self._gathering)))
            request.add_done_callback(self._requests.remove)
        self._gathering.append(Pending(submission, answer := asyncio.get_running_loop().create_future()))
        return await answer or await self._ask_alone(submission)

    async def _ask_together(self, batch: list[Pending]) -> None:
        """Whoever is left without a judgement asks alone, and so learns the cause."""
        try:
            await asyncio.sleep(GATHER_SECONDS)
            if batch is self._gathering:
                self._gathering = []
            if len(batch) > 1:
                async for line in self._service.lines("/each", [submission for submission, _ in batch]):
                    index, judgement = LINE.validate_json(line)
                    batch[index].resolve(judgement)
        finally:
            for pending in batch:
                pending.resolve(None)

    async def _ask_alone(self, submission: Submission) -> Judgement:
        try:
            return Judgement.model_validate_json(await retry_while_fenced(lambda: self._service.post("/", submission)))
        except Crashed as error:
            return Judgement(error=str(error))
        except Blocked as error:
            if "Extra inputs are not permitted" in str(error):  # An upgrade has yet to reach the judge.
                raise Unavailable("the judge is of an earlier release") from error
            raise
