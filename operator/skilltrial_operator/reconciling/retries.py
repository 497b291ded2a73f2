"""When failed work is tried again unasked, in case its cause has passed."""

from datetime import UTC, datetime, timedelta

from skilltrial.model.phases import Reason
from skilltrial.ports import MODEL_OUTAGE
from skilltrial_operator.settings import Settings

FIRST_PAUSE, MAX_TRIES = timedelta(minutes=1), 10  # The pauses double, and add up to 17 hours.
MAX_AGE = timedelta(days=1)  # An operator that starts sets no timer for older failures.
# These have a cause outside the operator's settings, and meeting one again costs little or nothing.
PASSING_REASONS = frozenset(
    {Reason.INVALID_INPUT, Reason.NOTHING_TO_GRADE, Reason.VALIDATION_FAILED, Reason.DEDUPLICATION_FAILED}
    | {Reason.STOPPED, "Blocked", "GatewayBlocked", "GatewayUnreachable", "NotIsolated"}
    | {"ModelRefused", "ModelUnavailable", "QuotaExhausted", MODEL_OUTAGE}
    | {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "CreateContainerConfigError"}
)


class Retries:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._revision = settings, settings.gateway_revision
        self._tries = self._graded = 0
        self._due: datetime | None = None

    def due(self, failed_at: datetime, graded: int) -> datetime | None:
        """When to try next, if ever. A new key is tried at once, and a trial that was graded starts the count anew."""
        now, revision = datetime.now(UTC), self._settings.gateway_revision
        self._revision = self._revision or revision
        if revision != self._revision:
            return now
        if graded != self._graded:
            self._tries, self._graded = 0, graded
        if self._due is None and self._tries < MAX_TRIES and now < failed_at + MAX_AGE:
            self._due = now + FIRST_PAUSE * 2**self._tries
        return self._due

    def note_try(self) -> None:
        self._tries, self._due, self._revision = self._tries + 1, None, self._settings.gateway_revision

    def reset(self) -> None:
        self.note_try()
        self._tries = 0
