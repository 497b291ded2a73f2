"""The index of runs: one small record for each, filed by tenant and skill, so that nothing lists every object."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from skilltrial.model import keys
from skilltrial.model.cases import Case
from skilltrial.model.cells import question_of
from skilltrial.model.design import Sampling
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import read_plan, read_records, write_record
from skilltrial.util.schema import Record, Schema, fingerprint


@dataclass(frozen=True)
class RunRef:
    """A run is a plan with a place in the store."""

    plan_key: str
    plan: Plan

    @cached_property
    def home(self) -> str:
        return layout.home_of(self.plan_key)

    @cached_property
    def id(self) -> str:
        return fingerprint(self.home, self.plan.digest)[:8]

    @cached_property
    def trials(self) -> layout.TrialFolder:
        folder = self.plan.folder or self.home
        return layout.TrialFolder(folder, self.plan.executed_in or folder)

    @cached_property
    def payer(self) -> str | None:
        return layout.payer_of(layout.account_of(self.home))


class AgentEntry(Schema):
    sampling: Sampling
    series: str  # Runs with the same series draw on the same trials.
    cells: str  # Runs with the same cells ask the same things, but perhaps of other trials.


class RunEntry(Record):
    """What it takes to choose among runs without reading their plans."""

    id: str
    plan_key: str
    plan_digest: str
    key_version: int
    folder: str
    started_at: datetime
    skill: str
    skill_digest: str
    baseline_digest: str | None
    origin: str
    place: str | None
    datasets: list[str]
    questions: str
    agents: list[AgentEntry]
    is_regrade: bool
    is_fresh: bool = False

    @classmethod
    def of(cls, ref: RunRef, started_at: datetime, is_fresh: bool = False) -> "RunEntry":
        plan = ref.plan
        agents = [
            AgentEntry(
                sampling=plan.sampling(agent).with_changes(extra_attempts={}),
                series=plan.series(agent),
                cells=keys.key_of({"cells": sorted(cell.id for cell in plan.cells_of(agent))}),
            )
            for agent in plan.design.agents
        ]
        return cls(
            id=ref.id,
            plan_key=ref.plan_key,
            plan_digest=plan.digest,
            key_version=plan.key_version,
            folder=ref.trials.folder,
            started_at=started_at,
            skill=plan.skill.name,
            skill_digest=plan.skill.digest,
            baseline_digest=plan.baseline and plan.baseline.digest,
            origin=plan.origin,
            place=plan.place,
            datasets=plan.datasets,
            questions=questions_digest(plan.cases),
            agents=agents,
            is_regrade=plan.is_regrade,
            is_fresh=is_fresh,
        )

    @property
    def tenant(self) -> str:
        return layout.tenant_of(self.folder)

    def part(self, agent: Agent) -> AgentEntry | None:
        return next((part for part in self.agents if part.sampling.agent == agent), None)

    async def ref(self, store: Store) -> RunRef | None:
        """None if its plan is damaged or gone."""
        plan = await read_plan(store, self.plan_key)
        return RunRef(self.plan_key, plan) if plan else None


def questions_digest(cases: list[Case]) -> str:
    return fingerprint(list(map(question_of, cases)))


async def read_index(store: Store, folder: str = layout.INDEX, kind: type[RunEntry] = RunEntry) -> list[RunEntry]:
    keys = [key for key in await store.keys(folder) if layout.RECORD_NAME.fullmatch(layout.name_of(key))]
    return list((await read_records(store, keys, kind)).values())


async def add_to_index(store: Store, ref: RunRef, history: list[RunEntry], is_fresh: bool = False) -> RunEntry:
    """`history` holds the skill's entries. The new one sorts after them, even if this machine's clock is behind."""
    started_at = max([datetime.now(UTC), *(entry.started_at + timedelta(microseconds=1) for entry in history)])
    entry = RunEntry.of(ref, started_at, is_fresh)
    key = layout.index_key(entry.tenant, entry.skill, started_at, entry.id, is_partial=ref.plan.partial is not None)
    return await write_record(store, key, entry)


async def pinned_run(store: Store, home: str) -> RunRef | None:
    """The run of the resource that has this home, if it has been planned."""
    keys = await store.keys(layout.plans_folder(home))
    repinned = layout.numbered_in(layout.repinned_prefix(home), keys)
    key = repinned[-1][1] if repinned else layout.plan_key(home)
    plan = await read_plan(store, key) if key in keys else None
    return RunRef(key, plan) if plan else None
