"""Copies the trials of format 1 to today's keys, so that the same command runs none of their agents again.

A trial is adopted if format 1 would have reused it. Format 1 did not record mounts, the values of variables, a server
named by the environment or an image's content, so only the first run that asks gets its trials. Grades are never
adopted, because grading has changed since.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from skilltrial.evaluation.loading import keys_of, load_run
from skilltrial.evaluation.outdated import doubt_about
from skilltrial.model import keys
from skilltrial.model.agents import descriptor_of
from skilltrial.model.cells import Trial
from skilltrial.model.design import Design
from skilltrial.model.plan import Plan
from skilltrial.model.records import Execution, Loss
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef
from skilltrial.store.records import read_record, write_record
from skilltrial.util.batches import in_batches
from skilltrial.util.schema import Record, fingerprint
from skilltrial.util.wording import counted


class Adoption(Record):
    """Says which of today's set-ups stands for a set-up of format 1."""

    set_up: str


def as_format_1(plan: Plan, design: Design, old: Plan, tenant: str) -> Plan:
    """The plan with the keys that format 1 would have given it. `design` has that format's identities of models."""
    if tenant != layout.LOCAL_TENANT:  # Every upgrade renames a cluster's image.
        design = design.with_changes(sandbox=old.design.sandbox, programs={})
    return plan.with_changes(key_version=1, design=design.with_changes(reuse=plan.design.reuse))


def counterparts(plan: Plan, plan_v1: Plan, last_attempt: int) -> Iterator[tuple[Trial, Trial]]:
    """Each trial of format 1 that could stand for one of the plan, with that one."""
    for cell, cell_v1 in zip(plan.cells, plan_v1.cells, strict=True):
        if plan.runs_as_format_1(cell.agent) and cell.id not in plan.samples:
            for attempt in range(1, last_attempt + 1):
                trials = ((Trial(cell_v1, attempt, arm), Trial(cell, attempt, arm)) for arm in cell.arms)
                yield from ((old, new) for old, new in trials if old.prompt == new.prompt)


@dataclass
class Adopted:
    executions: int = 0
    series: list[str] = field(default_factory=list)  # The plan's agents continue these series of format 1.
    doubts: Counter[str] = field(default_factory=Counter)  # So many executions were left behind, for each reason.

    @property
    def changes(self) -> list[str]:
        return [f"the handling of {counted(n, 'trial')} that {doubt}" for doubt, n in sorted(self.doubts.items())]


async def adopt_trials(store: Store, plan: Plan, design_v1: Design, history: list[RunEntry]) -> Adopted:
    assert plan.folder
    adopted = Adopted()
    by_folder: dict[str, list[RunRef]] = defaultdict(list)
    for entry in history:
        if entry.key_version == 1 and entry.skill_digest == plan.skill.digest and (ref := await entry.ref(store)):
            by_folder[ref.trials.executed_in].append(ref)
    for folder, runs in by_folder.items():
        source = next((ref for ref in runs if not ref.plan.is_regrade), None)
        if source and (source.plan.design.reuse == "baseline") == plan.reuses_baselines:
            plan_v1 = as_format_1(plan, design_v1, source.plan, layout.tenant_of(folder))
            adopted.series += map(plan_v1.series, plan.design.agents)
            await _Copier(store, plan, plan_v1, source, runs).copy(adopted)
    return adopted


class _Copier:
    def __init__(self, store: Store, plan: Plan, plan_v1: Plan, source: RunRef, runs: list[RunRef]) -> None:
        """`runs` are all those on the source's trials, the newest first."""
        assert plan.folder
        self._store, self._plan, self._plan_v1, self._source = store, plan, plan_v1, source
        self._runs = runs
        self._old, self._new = source.trials, layout.TrialFolder.at(plan.folder)

    async def copy(self, adopted: Adopted) -> None:
        store, plan, folder = self._store, self._plan, self._old.folder
        old_keys, new_keys = await keys_of(store, self._source), set(await store.keys(self._new.folder))
        executed, tried = (layout.by_trial(folder, kind, old_keys) for kind in ("executions", "faults"))
        rated = layout.by_trial(folder, "ratings", old_keys)
        last_attempt = max((layout.split_trial_id(name)[1] for name in (*executed, *tried)), default=0)
        trials = [
            (old, new)
            for old, new in counterparts(plan, self._plan_v1, last_attempt)
            if (old.id in executed or old.id in tried) and self._new.execution(new) not in new_keys
        ]
        agents = {agent for agent in {new.agent for _, new in trials} if await self._may_adopt_agent(agent)}
        trials = [(old, new) for old, new in trials if new.agent in agents]
        losses = await self._agents_losses() if trials and tried else {}

        async def copy_trial(old: Trial, new: Trial) -> None:
            execution = await read_record(store, self._old.execution(old), Execution) if old.id in executed else None
            if execution and (doubt := doubt_about(execution, new.cell.case.inputs)):
                adopted.doubts[doubt] += 1
                return
            copies = {key: self._new.like(key, new) for key in (*tried.get(old.id, ()), *rated.get(old.id, ()))}
            if new.cell.reward and not plan.design.grader_hosts:
                copies[self._old.reward(old)] = self._new.reward(new)
            for key in old_keys.intersection(copies):
                if data := await store.read(key):
                    await store.create(copies[key], data)
            if execution:  # It comes last, because it marks the trial as copied.
                await write_record(store, self._new.execution(new), execution.with_changes(ran_as=old.pair))
                adopted.executions += 1
            elif loss := losses.get(old.id):
                await write_record(store, layout.numbered(self._new.loss_prefix(new, was_executed=False), 0), loss)

        await in_batches(lambda pair: copy_trial(*pair), trials)

    async def _agents_losses(self) -> dict[str, Loss]:
        """The trials that were given up before they had an execution, by their ids."""
        losses: dict[str, Loss] = {}
        for ref in reversed(self._runs):
            run = await load_run(self._store, ref)
            losses |= {trial.id: loss for trial, loss in run.losses.items() if trial not in run.executed}
        return losses

    async def _may_adopt_agent(self, agent: Agent) -> bool:
        old = self._plan_v1.design
        designs = [ref.plan.design for ref in self._runs if agent in ref.plan.design.agents]
        if descriptor_of(agent.name).runs_code and any(design.variables != old.variables for design in designs):
            return False  # Nothing tells which of the trials were given the variables.
        set_up_v1 = agent.name, old.models.get(agent.model or ""), old.programs.get(agent.name), old.sandbox, old.image
        key = self._new.adoption(fingerprint(set_up_v1, old.limits.tokens))
        ours = Adoption(set_up=keys.key_of(keys.agent_facts(self._plan.design, agent)))
        return await write_record(self._store, key, ours) == ours
