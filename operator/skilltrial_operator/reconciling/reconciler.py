"""What reconciling either kind of resource takes: its edits, its retries, its status, its Events and its expiry."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from skilltrial.cluster.kinds import API_VERSION, ResourceKind
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.status import Condition, Status
from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.model.phases import Reason, Refusal
from skilltrial.model.records import Fault
from skilltrial.util.retry import retry
from skilltrial.util.schema import explain
from skilltrial_operator.context import Context
from skilltrial_operator.kube.api import Identity
from skilltrial_operator.reconciling.conditions import timestamp
from skilltrial_operator.reconciling.requests import Request, annotations_of
from skilltrial_operator.reconciling.retries import PASSING_REASONS, Retries

S = TypeVar("S", bound=Status)
log = logging.getLogger(__name__)
RETRY_SECONDS, MAX_RETRY_SECONDS = 3, 60
CAPPED_SECONDS = 600  # At a cap it looks again after so long, because a namespace's next period may have begun.
WARNINGS = frozenset({("Failed", "True"), ("Degraded", "True"), ("BudgetExhausted", "True"), ("GatePassed", "False")})


class StatusRefused(Exception):
    """The API server, or an admission policy, has refused a status. It still holds the one before."""


class Reconciler(ABC, Generic[S]):
    def __init__(self, context: Context, kind: ResourceKind, body: Json, status: type[S], is_owned: bool) -> None:
        """A resource that a sweep owns has one run, makes no Events, and is tried again only by its sweep."""
        self._context, self._engine, self._kube, self.body = context, context.engine, context.kube, body
        self.identity = Identity(kind, *(body["metadata"][key] for key in ("namespace", "name", "uid")))
        self.status = status.model_validate(body.get("status") or {}, extra="ignore")
        viewer_url = context.settings.current.viewer_url
        self._viewer = viewer_url and f"{viewer_url}/{self.identity.namespace}/{self.identity.name}/"
        self.woken = asyncio.Event()
        self._version = int(body["metadata"]["resourceVersion"])
        self._request = None if is_owned else Request(body)
        self._retries = Retries(context.settings)
        self._announced: set[tuple[str, str, str]] = set()
        self._task = asyncio.create_task(self._supervise())

    @property
    def generation(self) -> int:
        return int(self.body["metadata"]["generation"])

    @property
    def is_edited(self) -> bool:
        return self.status.observed_generation != self.generation

    def update(self, body: Json) -> None:
        """A listing may be older than what a watch has brought, and an annotation does not change the generation."""
        if (version := int(body["metadata"]["resourceVersion"])) <= self._version:
            return
        self._version = version
        if body["metadata"]["generation"] != self.generation or annotations_of(body) != annotations_of(self.body):
            self.body, self._request = body, self._request and Request(body)
            self.woken.set()

    def note_new_settings(self) -> None:
        if self.status.phase in ("Failed", "Capped"):
            self.woken.set()

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    @abstractmethod
    async def _reconcile_forever(self) -> None: ...

    @property
    def _has_passing_failure(self) -> bool:
        failed = self.status.condition("Failed")
        return failed is not None and failed.reason in PASSING_REASONS

    @property
    def _is_superseded(self) -> bool:
        """Whether it asks for a run that has yet to begin."""
        return self._request is not None and self._request.is_for_new_run(self.status.observed)

    @property
    def _asks_for_retry(self) -> bool:
        return self._request is not None and self._request.is_for_retry(self.status.observed)

    @property
    def _may_be_mended(self) -> bool:
        """Whether it has failed, and an administrator has changed what it is given since it was last tried."""
        request, observed = self._request, self.status.observed
        if not (request and observed and self.status.phase == "Failed"):
            return False
        return request.settings_digest(self._context.settings) != observed.settings

    @property
    def _has_new_request(self) -> bool:
        return self.is_edited or self._is_superseded or self._asks_for_retry or self._may_be_mended

    @property
    def _starts_no_trials(self) -> bool:
        return bool(self.body["spec"].get("suspend")) or self._is_superseded

    @property
    def _must_plan_anew(self) -> bool:
        """Its plan may pin the very setting that was wrong. With nothing graded, a new run repeats nothing."""
        source = self.body["spec"].get("skill") or self.body["spec"]["source"]
        return self._may_be_mended and not self.status.trials.graded and "upload" not in source

    @property
    def _retry_time(self) -> datetime | None:
        failed = self.status.condition("Failed")
        if not (self._request and failed and self.status.phase == "Failed" and self._has_passing_failure):
            return None
        return self._retries.due(datetime.fromisoformat(failed.last_transition_time), self.status.trials.graded)

    def _takes_due_retry(self) -> bool:
        if is_due := (time := self._retry_time) is not None and time <= datetime.now(UTC):
            self._retries.note_try()
        return is_due

    def _next_run(self, number: int) -> dict[str, Any]:
        """The fields with which its status begins a run. One that nobody has asked for stays under the last cap."""
        assert self._request
        is_unasked = not self._is_superseded and self._must_plan_anew
        carried = (self.status.carried_usd or 0) + (self.status.cost_usd or 0) if is_unasked else 0
        self._retries.reset()
        observed = self._request.as_observed(self._context.settings)
        return {"run": number, "observed": observed, "carried_usd": carried or None}

    def _left_of(self, cap: float | None) -> float | None:
        return cap and max(cap - (self.status.carried_usd or 0), 0)

    def _as_retried(self, status: S) -> S:
        """The status, with the annotation and the settings that it is tried again for."""
        assert self._request and status.observed
        self._retries.reset()
        settings = self._request.settings_digest(self._context.settings)
        return status.with_changes(observed=status.observed.with_changes(settings=settings, retry=self._request.retry))

    async def _note_first_request(self) -> None:
        """The first release kept no note of it. Until there is one, the API refuses edits of what is measured."""
        if self._request and self.status.observed_generation and self.status.observed is None:
            observed = self._request.as_observed(self._context.settings).with_changes(rerun=None, retry=None)
            document = observed.model_dump(mode="json", exclude_none=True)
            await retry(lambda: self._kube.set_in_status(self.identity, "observed", document))
            self.status = self.status.with_changes(observed=observed)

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

    async def _sleep_unless_woken(self, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.woken.wait()

    async def _rest(self, until: datetime | None = None) -> None:
        """Waits to be woken, and deletes the resource if it expires meanwhile."""
        expiry = self._expiry
        due = min(filter(None, (until, expiry, self._retry_time)), default=None)
        await self._sleep_unless_woken((due - datetime.now(UTC)).total_seconds() if due else None)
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
        for condition in status.conditions if self._request else ():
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
