"""What a run's records alone cannot tell: why it stopped, and how much evidence it was asked for."""

import functools
from typing import Self

from skilltrial.engine.run import Run
from skilltrial.model.phases import CapReached, Phase
from skilltrial.model.records import Fault, Loss, TrialLabel
from skilltrial.ports import Store
from skilltrial.scoring.results import Result
from skilltrial.store import layout
from skilltrial.store.index import RunRef
from skilltrial.store.records import append_record
from skilltrial.util.retry import retry
from skilltrial.util.schema import Record


class RunState(Record):
    """The newest one stands."""

    phase: Phase | None = None
    fault: Fault | None = None
    is_sweep_stopped: bool = False  # The fault is of other skills.
    cap: CapReached | None = None
    evidence: float | None = None
    results: list[Result] = []  # This is a copy for other programs. skilltrial computes results from the grades.

    @classmethod
    def of(cls, run: Run) -> Self:
        phase = run.phase
        return cls(
            phase=phase,
            fault=run.failure if phase == "Failed" else None,
            is_sweep_stopped=phase == "Failed" and run.is_stopped_by_others,
            cap=run.cap_reached if phase == "Capped" else None,
            evidence=run.progress.evidence,
        )


async def append_state(store: Store, ref: RunRef, state: RunState) -> None:
    await retry(lambda: append_record(store, layout.state_prefix(ref.home, ref.plan.digest), state))


async def save_state(store: Store, run: Run, results: list[Result]) -> None:
    """Records where a run has come to rest. The losses that made it fail are not held against their trials."""
    state = RunState.of(run)
    if state.phase == "Failed":
        for trial, fault in run.breaker.lost_in_a_row.items():
            prefix = run.ref.trials.loss_prefix(trial, trial in run.lost_in_grading)
            loss = Loss(trial=TrialLabel.of(trial), fault=fault, status="provisional")
            await retry(functools.partial(append_record, store, prefix, loss))
    await append_state(store, run.ref, state.with_changes(results=results))
