"""What reconciling either kind of resource takes: its edits, its status, its Events and its expiry."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from pydantic import ValidationError

from skilltrial.cluster.kinds import API_VERSION, ResourceKind
from skilltrial.cluster.status import Condition, Status
from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.model.phases import Reason, Refusal
from skilltrial.model.records import Fault
from skilltrial.util.retry import retry
from skilltrial.util.schema import explain
from skilltrial_operator.kube.api import Identity, Json, Kube
from skilltrial_operator.reconciling.conditions import timestamp

S = TypeVar("S", bound=Status)
log = logging.getLogger(__name__)
RETRY_SECONDS, MAX_RETRY_SECONDS = 3, 60
WARNINGS = frozenset({("Failed", "True"), ("BudgetExhausted", "True"), ("GatePassed", "False")})


class StatusRefused(Exception):
    """The API server, or an admission policy, has refused a status. It still holds the one before."""


class Reconciler(ABC, Generic[S]):
    makes_events = True

    def __init__(self, kube: Kube, kind: ResourceKind, body: Json, status: type[S], viewer_url: str | None) -> None:
        self._kube, self.body = kube, body
        self.identity = Identity(kind, *(body["metadata"][key] for key in ("namespace", "name", "uid")))
        self.status = status.model_validate(body.get("status") or {}, extra="ignore")
        self._viewer = viewer_url and f"{viewer_url}/{self.identity.namespace}/{self.identity.name}/"
        self.woken = asyncio.Event()
        self._announced: set[tuple[str, str, str]] = set()
        self._task = asyncio.create_task(self._supervise())

    @property
    def generation(self) -> int:
        return int(self.body["metadata"]["generation"])

    @property
    def is_edited(self) -> bool:
        return self.status.observed_generation != self.generation

    def update(self, body: Json) -> None:
        if body["metadata"]["generation"] > self.generation:
            self.body = body
            self.woken.set()

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    @abstractmethod
    async def _reconcile_forever(self) -> None: ...

    async def _supervise(self) -> None:
        """No failure may leave a resource without a reconciler."""
        pause = RETRY_SECONDS
        while True:
            before = self.status
            try:
                await self._update_viewer()
                await self._reconcile_forever()
            except Exception as error:
                pause = RETRY_SECONDS if self.status is not before else pause
                cause = None if isinstance(error, StatusRefused) else error
                log.error("reconciling failed, and starts again in %g seconds: %r", pause, error, exc_info=cause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_RETRY_SECONDS)

    async def _update_viewer(self) -> None:
        """A resource at rest writes no other status, and the viewer may have come, moved or gone since its last."""
        if self.status.conditions:
            with contextlib.suppress(StatusRefused):
                await Reconciler._write(self, self.status)

    async def _rest(self, until: datetime | None = None) -> None:
        """Waits to be woken, and deletes the resource if it expires meanwhile."""
        expiry = self._expiry
        due = min(filter(None, (until, expiry)), default=None)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout((due - datetime.now(UTC)).total_seconds() if due else None):
                await self.woken.wait()
        if expiry and expiry <= datetime.now(UTC) and not self.woken.is_set():
            await retry(lambda: self._kube.delete(self.identity))
            await self.woken.wait()

    @property
    def _expiry(self) -> datetime | None:
        seconds, finished = self.body["spec"].get("ttlSecondsAfterFinished"), self.status.condition(self.status.phase)
        if seconds is None or finished is None or finished.type not in ("Complete", "Failed") or self.is_edited:
            return None
        return datetime.fromisoformat(finished.last_transition_time) + timedelta(seconds=seconds)

    async def _write(self, status: S) -> None:
        """Raises StatusRefused."""
        if (status := status.with_changes(viewer=self._viewer)) == self.status:
            return
        known = self._announced | {(c.type, c.status, c.message) for c in self.status.conditions}
        for condition in status.conditions if self.makes_events else ():
            matters = condition.status == "True" or (condition.type, condition.status) in WARNINGS
            if matters and (condition.type, condition.status, condition.message) not in known:
                await self._announce(condition)
                self._announced.add((condition.type, condition.status, condition.message))
        document = status.model_dump(mode="json", exclude_none=True)
        try:
            await retry(lambda: self._kube.replace_status(self.identity, document))
        except Blocked as error:
            log.error("cannot write the status: %s", error)
            raise StatusRefused(str(error)) from error
        self.status, self._announced = status, set()

    async def _announce(self, condition: Condition) -> None:
        log.info("%s", condition.message, extra={"condition": condition.type, "reason": condition.reason})
        kind, namespace, name, uid = self.identity
        subject = {"apiVersion": API_VERSION, "kind": kind.name, "namespace": namespace, "name": name, "uid": uid}
        now = timestamp()
        event = {
            "metadata": {"generateName": f"{name[:200].rstrip('-.')}-"},
            "involvedObject": subject,
            "type": "Warning" if (condition.type, condition.status) in WARNINGS else "Normal",
            "reason": condition.reason,
            "message": condition.message,
            "source": {"component": "skilltrial"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(Unavailable, Blocked):  # The condition says the same.
            await self._kube.create_event(namespace, event)


def as_fault(error: Exception) -> Fault:
    reason: str
    if isinstance(error, Refusal):
        reason, message = error.reason, str(error)
    elif isinstance(error, InputError | ValidationError):
        reason, message = Reason.INVALID_INPUT, explain(error) if isinstance(error, ValidationError) else str(error)
    elif isinstance(error, Blocked):
        reason, message = "Blocked", str(error)
    else:
        log.error("an unexpected failure", exc_info=error)
        reason, message = "InternalError", repr(error)
    return Fault(phase="setup", reason=reason, message=message, remedy="fix")
