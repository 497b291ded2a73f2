"""One trial's share of every budget, from its admission to its grade."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Literal

from skilltrial.engine.run import Run
from skilltrial.model.cells import Trial
from skilltrial.util.retry import Waiting


class Reservation:
    def __init__(self, run: Run, trial: Trial, unplaced: Counter[Hashable], on_placed: Callable[[], None]) -> None:
        """`unplaced` counts the engine's sandboxes that have no node yet, by their needs."""
        self._run, self._trial, self._unplaced, self._on_placed = run, trial, unplaced, on_placed
        self._expected_usd, _ = run.trial_cost
        self._is_placed = True
        self._reasons: dict[object, str] = {}
        self.stage: Literal["running", "judging", "released"] = "running"
        for scope in run.scopes:
            scope.running += 1
            scope.gpus_held += run.gpus
            scope.reserved_usd += self._expected_usd
        self.await_place()

    def await_place(self) -> None:
        self._set_placed(self._run.needs is None)

    def placed(self) -> None:
        if not self._is_placed:
            self._set_placed(True)
            self._on_placed()

    def new_waiter(self) -> Waiting:
        """A trial may wait for several things at once. Each has its own reason, and the newest is shown."""

        def waiting(reason: str | None) -> None:
            if self.stage == "released":  # A call that was cancelled ends later, and the trial may have begun anew.
                return
            if reason:
                self._reasons[key] = reason
            else:
                self._reasons.pop(key, None)
            self._run.set_waiting(self._trial, next(reversed(self._reasons.values()), None))

        key = object()
        return waiting

    def free_slot(self) -> None:
        """The trial has been executed, and awaits its grade."""
        self._set_placed(True)
        self.stage = "judging"
        for scope in self._run.scopes:
            scope.running -= 1
            scope.gpus_held -= self._run.gpus
            scope.judging += 1

    def release(self) -> None:
        if self.stage == "running":
            self.free_slot()
        if self.stage == "judging":
            self.stage = "released"
            self._run.set_waiting(self._trial, None)
            for scope in self._run.scopes:
                scope.judging -= 1
                # An idle scope starts again from 0, so that rounding errors do not add up.
                scope.reserved_usd = 0.0 if scope.is_idle else scope.reserved_usd - self._expected_usd

    def _set_placed(self, is_placed: bool) -> None:
        if is_placed != self._is_placed:
            self._is_placed, change = is_placed, -1 if is_placed else 1
            self._unplaced[self._run.needs] += change
            for scope in self._run.scopes:
                scope.unplaced += change
