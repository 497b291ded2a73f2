"""A forecast of what a run has yet to pay: its missing trials, at what the skill's stored trials have used."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from skilltrial.evaluation import history
from skilltrial.evaluation.loading import keys_of
from skilltrial.evaluation.planning import with_cases
from skilltrial.evaluation.starting import RunRequest, resumable_fresh_runs, start_run
from skilltrial.model.cells import Trial
from skilltrial.model.classes import as_class
from skilltrial.model.design import Design
from skilltrial.model.models import Price, Tokens
from skilltrial.model.plan import Plan
from skilltrial.model.records import Usage
from skilltrial.ports import Store
from skilltrial.store.grade_batches import GradeBatches
from skilltrial.store.index import RunRef
from skilltrial.store.overlay import OverlayStore
from skilltrial.suite.usage import with_checks

RUNS_READ = 5  # The newest comparable runs say most about the next one.
JUDGE, USER = "a judge", "the user"


class ExpectedCost(NamedTuple):
    usd: float | None  # It is None if a price is unknown, or nothing comparable is stored.
    stored_trials: int  # These need no agent again.


class Caller(NamedTuple):
    role: str  # This is an agent's name, JUDGE or USER.
    model: str


async def expected_cost(store: Store, request: RunRequest, prices: Mapping[str, Price | None]) -> ExpectedCost:
    """It starts the run on an overlay, so it finds the very trials that `run` would, and writes nothing."""
    request = replace(request, plan=_with_outcomes_assumed(request.plan))
    if request.fresh and await resumable_fresh_runs(store, [request]):
        request = replace(request, fresh=False)
    run = (await start_run(OverlayStore(store), request)).stored
    calls = [
        (caller, trial)
        for trial in run.progress.queued_trials()
        for caller in _callers(request.plan, trial)
        if caller.role == JUDGE or trial not in run.executed
    ]
    costs = _StoredCosts(request, prices)
    await costs.read(store, {caller for caller, _ in calls})
    parts = [costs.mean(caller, trial) for caller, trial in calls]
    usd = None if None in parts else round(sum(filter(None, parts), 0.0), 6)
    return ExpectedCost(usd, run.graded + len(run.executed))


def _with_outcomes_assumed(plan: Plan) -> Plan:
    """A check that has no class yet counts as an outcome, which is the dearer kind."""
    if not plan.classifier:
        return plan
    cases = [
        with_checks(case, [as_class(check, "outcome") if check.awaits_class else check for check in case.checks])
        for case in plan.cases
    ]
    return with_cases(plan, cases)


def _callers(plan: Plan, trial: Trial) -> list[Caller]:
    agent = [Caller(trial.agent.name, trial.agent.model)] if trial.agent.model else []
    user = [Caller(USER, plan.user_model)] if plan.user_model and trial.cell.case.user else []
    return [*agent, *user, *(Caller(JUDGE, judge) for judge in plan.design.judges if trial.cell.needs_judge)]


class _StoredCosts:
    """What each caller has used in trials of any version of the skill, at today's prices."""

    def __init__(self, request: RunRequest, prices: Mapping[str, Price | None]) -> None:
        self._request, self._prices = request, prices
        self._dollars: dict[tuple[object, ...], list[float]] = defaultdict(list)
        self._means: dict[tuple[object, ...], float] = {}

    def mean(self, caller: Caller, trial: Trial) -> float | None:
        return next((self._means[group] for group in _groups(caller, trial) if group in self._means), None)

    async def read(self, store: Store, callers: set[Caller]) -> None:
        plan = self._request.plan
        seen: set[str] = set()
        runs_left = {caller: RUNS_READ for caller in callers if self._prices[caller.model]}
        for entry in self._request.history:
            is_this_skill = entry.skill_digest == plan.skill.digest or history.is_at(entry, plan.place, plan.origin)
            if is_this_skill and any(runs_left.values()) and (ref := await entry.ref(store)):
                wanted = [caller for caller, left in runs_left.items() if left]
                for caller in await self._read_run(store, ref, wanted, seen):
                    runs_left[caller] -= 1
        self._means = {group: fmean(dollars) for group, dollars in self._dollars.items()}

    async def _read_run(self, store: Store, ref: RunRef, callers: list[Caller], seen: set[str]) -> set[Caller]:
        """Returns the callers that it had trials of. `seen` gains the keys of their grades."""
        names = {caller: name for caller in callers if (name := self._name_in(ref.plan.design, caller))}
        if not names:
            return set()
        stored, found = await keys_of(store, ref), set()
        trials = {ref.trials.grade(trial): trial for pair in ref.plan.pairs() for trial in pair}
        unread = (trials.keys() & stored) - seen
        seen |= unread
        async for key, grade in GradeBatches(ref.trials).read(store, stored, unread):
            trial = trials[key]
            usages = {(JUDGE, name): usage for name, usage in grade.judge_usage.items()}
            usages |= {(USER, name): usage for name, usage in grade.user_usage.items()}
            usages[trial.agent.name, trial.agent.model or ""] = grade.agent_usage
            for caller, name in names.items():
                usage, price = usages.get((caller.role, name)), self._prices[caller.model]
                if usage and price and not usage.unmetered_calls:
                    found.add(caller)
                    for group in _groups(caller, trial):
                        self._dollars[group].append(_cost(usage, price))
        return found

    def _name_in(self, stored: Design, caller: Caller) -> str | None:
        """The stored run's name for the caller's model, if it had that model with the same server and settings."""

        def identities(design: Design) -> dict[str, str]:
            return {JUDGE: design.judges, USER: design.users}.get(caller.role, design.models)

        designs = filter(None, (self._request.plan.design, self._request.design_v1))
        ours = {identities(design).get(caller.model) for design in designs}
        return next((name for name, identity in identities(stored).items() if identity in ours), None)


def _groups(caller: Caller, trial: Trial) -> Sequence[tuple[object, ...]]:
    """The stored trials that are like this one, the most alike first."""
    return (caller, trial.arm, trial.cell.case.id), (caller, trial.arm), (caller,)


def _cost(usage: Usage, price: Price) -> float:
    """A usage sums several calls, so its mean call decides whether the rates for a long context apply."""
    is_long = price.rates(usage.input_tokens // max(usage.calls, 1)) is not price
    tokens = Tokens(usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_written_tokens)
    return (price if is_long else price.model_copy(update={"long_context": None})).cost(tokens)
