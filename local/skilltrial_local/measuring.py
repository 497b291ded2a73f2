"""Measures the runs of one command, under one budget."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from skilltrial.engine.progress import Progress
from skilltrial.engine.run import Run
from skilltrial.evaluation import history
from skilltrial.evaluation.changes import describe
from skilltrial.evaluation.loading import StoredRun, load_run
from skilltrial.evaluation.partial_runs import start_partial_run
from skilltrial.evaluation.results import RunResults, results_of_run
from skilltrial.evaluation.starting import RunRequest, StartedRun, lease_subjects, resumable_fresh_runs, start_run
from skilltrial.evaluation.states import save_state
from skilltrial.evaluation.summary import Summary
from skilltrial.model.models import Model
from skilltrial.model.phases import Problem
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Gate
from skilltrial.ports import Budget, Store
from skilltrial.store import layout
from skilltrial.store.leases import leased
from skilltrial.util.batches import in_batches
from skilltrial.util.schema import fingerprint
from skilltrial.util.wording import counted
from skilltrial_local.classifying import CommandClassifier
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.local_runs import LocalRuns
from skilltrial_local.options import EngineOptions
from skilltrial_local.sandboxes.agent_programs import Program
from skilltrial_local.services import Services, services_for

WAITING = Note("Another command is measuring the same skills on this store. Waiting for its trials.")
SKILLS_AT_ONCE = 32  # Their records share the flushes to the disk.
ADOPTED = (
    "stored by an earlier release, which did not record mounts, the values of variables, or a server that the"
    " environment names. If one of those has changed, ask for --fresh trials."
)


@dataclass
class Measurement:
    """What one command's runs came to."""

    runs: list[RunResults] = field(
        default_factory=list
    )  # These are in the order of the requests that were not refused.
    refused: dict[int, Problem] = field(default_factory=dict)  # These are filed by the position of the request.
    started: list[StartedRun] = field(default_factory=list)
    stored: int = 0
    regraded: int = 0
    ran: int = 0
    held_usd: float = 0.0
    added_usd: float = 0.0


async def measure(
    store: Store,
    options: EngineOptions,
    requests: list[RunRequest],
    models: Mapping[str, Model],
    programs: Mapping[str, Program],
    on_event: OnEvent,
) -> Measurement:
    if not requests:
        return Measurement()
    plans = [request.plan for request in requests]
    async with services_for(store, options, plans, models, programs, on_event) as services:
        requests = list(map(services.sandbox.pinned, requests))
        subjects = {subject for request in requests for subject in lease_subjects(request.plan)}
        async with leased(store, subjects, lambda: on_event(WAITING)):
            classified = await CommandClassifier(store, services.gateway, options, on_event).classify(requests)
            refused = {position: plan for position, plan in enumerate(classified.plans) if isinstance(plan, Problem)}
            pairs = zip(requests, classified.plans, strict=True)
            requests = [replace(request, plan=plan) for request, plan in pairs if isinstance(plan, Plan)]
            started = await _start(store, requests, on_event)
            measured = await _Command(services).run(started, options, classified.charged_usd)
            return replace(measured, refused=refused, added_usd=measured.added_usd + classified.added_usd)


async def _start(store: Store, requests: list[RunRequest], on_event: OnEvent) -> list[StartedRun]:
    """The histories are read only now, under the lease: a command that went first may have added to them."""

    async def with_history(request: RunRequest) -> RunRequest:
        tenant = layout.tenant_of(request.plan.folder or "")
        return replace(request, history=await history.runs_of(store, tenant, request.plan.skill.name))

    requests = await in_batches(with_history, requests, SKILLS_AT_ONCE)
    if resumed := await resumable_fresh_runs(store, [request for request in requests if request.fresh]):
        on_event(Note("Resuming the fresh trials that the last command began."))
        requests = [
            replace(request, fresh=False) if request.plan.digest in resumed else request for request in requests
        ]
    start = start_partial_run if any(request.plan.partial for request in requests) else start_run
    started = await in_batches(partial(start, store), requests, SKILLS_AT_ONCE)
    for run in started:
        if run.changes:
            on_event(Note(f"{run.stored.ref.plan.skill.name}: {describe(run.changes)}"))
    if adopted := sum(run.adopted for run in started):
        on_event(Note(f"{counted(adopted, 'trial', 'was')} {ADOPTED}"))
    return started


class _Command:
    """Drives the runs of one command under one budget, until they are at rest and need no further evidence."""

    def __init__(self, services: Services) -> None:
        self._engine, self._gateway, self._host = services.engine, services.gateway, LocalRuns(services)
        self._store, self._observer = services.engine.store, services.observer
        self._runs: dict[int, Run] = {}
        self._results: dict[int, RunResults] = {}

    async def run(self, started: list[StartedRun], options: EngineOptions, charged_usd: float) -> Measurement:
        """`charged_usd` is what the cap stood at once the checks had their classes."""
        pending = {position: run.stored for position, run in enumerate(started)}
        budget = await self._open_budget(list(pending.values()), options, charged_usd)
        try:
            while pending:
                await self._drive(pending)
                pending = await self._short_of_evidence() or await self._with_retests(options.gate)
            charged = await self._gateway.set_budget(budget)
        finally:
            await self._gateway.release_budget(budget.account)  # The next command must find it on record.
        spent = _spent([run.progress for run in self._runs.values()])
        return Measurement(
            runs=[self._results[position] for position in range(len(started))],
            started=started,
            stored=sum(run.stored.graded for run in started),
            regraded=self._observer.regraded,
            ran=self._observer.ran,
            held_usd=0.0 if options.max_cost is None else max(round(charged - spent, 6), 0.0),
            added_usd=max(charged - budget.opening_usd, 0.0),
        )

    async def _open_budget(self, runs: list[StoredRun], options: EngineOptions, charged_usd: float) -> Budget:
        """An edit makes a new account, which must not make the cap forget what the remaining trials have cost."""
        account = layout.local_account(fingerprint(sorted(run.ref.plan.digest for run in runs)))
        opening_usd = max(_spent([run.progress for run in runs]), charged_usd)
        budget = Budget(account=account, usd=options.max_cost, opening_usd=opening_usd)
        if options.release_held:
            released = await self._gateway.release_held(budget)
            self._observer.emit(Note(f"Released ${released:,.4f} that was held for calls that never settled."))
        await self._host.group.scope.set_budget(self._gateway, budget)
        return budget

    async def _drive(self, pending: dict[int, StoredRun]) -> None:
        has_news = {position for position, run in pending.items() if run.progress.queued or not run.state.results}
        runs = self._host.start_all(pending)
        self._runs.update(zip(pending, runs, strict=True))
        try:
            self._engine.begin()
            await self._observer.await_rest(runs)
        except BaseException:
            await self._stop(runs)
            raise

        async def conclude(position: int) -> None:
            self._results[position] = results = results_of_run(self._runs[position])
            if position in has_news:
                await save_state(self._store, self._runs[position], results.results)

        await in_batches(conclude, list(pending))

    async def _stop(self, runs: list[Run]) -> None:
        try:
            await self._host.settle()
        finally:
            await asyncio.gather(*map(self._engine.remove, runs))

    async def _short_of_evidence(self) -> dict[int, StoredRun]:
        """The skills that must go on if their `helps` is to be confirmed, loaded with the evidence that they need."""
        needed = Summary([results.outcome for results in self._results.values()]).evidence_to_confirm()
        return {
            position: await load_run(self._store, results.ref, "resume", needed)
            for position, results in self._results.items()
            if results.evidence < needed and results.outcome.falls_short(needed)
        }

    async def _with_retests(self, gate: Gate | None) -> dict[int, StoredRun]:
        """The runs whose suspect cases need further trials, loaded with those."""
        wanted = Summary([results.outcome for results in self._results.values()]).retests(gate)
        return {
            position: await load_run(self._store, results.ref, "resume", retests=retests)
            for (position, results), retests in zip(self._results.items(), wanted, strict=True)
            if retests and not results.ref.plan.is_regrade
        }


def _spent(runs: list[Progress]) -> float:
    return sum(run.spent_against_cap_usd for run in runs)
