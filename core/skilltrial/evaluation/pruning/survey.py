"""Reads what a store holds, keeping of each plan only what pruning needs."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from skilltrial.evaluation import format_v1
from skilltrial.evaluation.starting import lease_subjects
from skilltrial.model.blessing import Blessing
from skilltrial.model.sweep_plan import SweepPlan
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef
from skilltrial.store.inventory import Inventory
from skilltrial.store.objects import StoredObject, WholeStore, objects_of
from skilltrial.store.records import read_plan, read_records
from skilltrial.util.batches import in_batches

# A place is a folder of trials, or the home of an evaluation or of one run of a sweep.
PLACE = re.compile(
    rf"(?:{layout.SWEEPS}/[^/]+|{layout.TRIALS}|{layout.RESOURCES}|{layout.EVALUATIONS_V1})(?:/[^/]+){{3}}(?=/)"
    rf"|{layout.LOCAL_SKILLS_V1}(?:/[^/]+){{2}}(?=/)"
)
ENTRY_FOLDERS = (f"{layout.INDEX}/", f"{layout.LOCAL}/partial/")


class Revision(NamedTuple):
    """One version of a skill. Each request for fresh trials begins another revision of it."""

    folder: str
    sample: int


@dataclass(frozen=True, eq=False)
class SurveyedRun:
    plan_key: str
    digest: str
    skill: str
    skill_digest: str
    made_at: datetime
    revision: Revision
    executed_in: str
    checks_key: str | None
    arms: frozenset[str]  # The ids of its trials begin with these.
    blessings: tuple[Blessing, ...]
    lease_subjects: frozenset[str]
    keeps_workspaces: bool

    @classmethod
    def of(cls, ref: RunRef) -> "SurveyedRun":
        plan = ref.plan
        return cls(
            plan_key=ref.plan_key,
            digest=plan.digest,
            skill=plan.skill.name,
            skill_digest=plan.skill.digest,
            made_at=plan.made_at,
            revision=Revision(ref.trials.folder, max(plan.samples.values(), default=0)),
            executed_in=ref.trials.executed_in,
            checks_key=plan.checks_key,
            arms=frozenset(key for cell in plan.cells for key in cell.arms.values()),
            blessings=tuple(plan.blessed.blessings if plan.blessed else ()),
            lease_subjects=frozenset(lease_subjects(plan)),
            keeps_workspaces=any(case.grader for case in plan.cases),
        )

    @property
    def home(self) -> str:
        return layout.home_of(self.plan_key)


@dataclass
class Survey:
    objects: dict[str, StoredObject]
    places: dict[str, list[str]]  # These are the keys in each.
    runs: dict[str, SurveyedRun] = field(default_factory=dict)  # These are filed by the keys of their plans.
    entries: dict[str, RunEntry] = field(default_factory=dict)
    entries_v1: list[RunEntry] = field(default_factory=list)
    rosters: dict[str, SweepPlan] = field(default_factory=dict)  # These are filed by their homes, and so are the next.
    moved_to: dict[str, str] = field(default_factory=dict)
    inventories: list[Inventory] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)


def place_of(key: str) -> str | None:
    return match[0] if (match := PLACE.match(key)) else None


def arm_of(key: str) -> str | None:
    """The key of the arm whose trial this is a record of."""
    match = layout.TRIAL_RECORD_NAME.fullmatch(layout.name_of(key))
    return layout.split_trial_id(match[1])[0] if match else None


async def survey_of(store: WholeStore) -> Survey:
    objects, places = await objects_of(store), defaultdict(list)
    for key in objects:
        if place := place_of(key):
            places[place].append(key)
    survey = Survey(objects, dict(places), entries_v1=await format_v1.all_runs(store))
    records = [key for key in objects if layout.RECORD_NAME.fullmatch(layout.name_of(key))]
    entry_keys = [key for key in records if key.startswith(ENTRY_FOLDERS)]
    survey.entries = await read_records(store, entry_keys, RunEntry)
    inventories = await read_records(store, layout.records_in(layout.OPERATORS, records), Inventory)
    survey.inventories = list(inventories.values())
    homes = {layout.sweep_plan_key(place): place for place in places if layout.sweep_plan_key(place) in objects}
    rosters = await read_records(store, list(homes), SweepPlan)
    survey.rosters = {homes[key]: roster for key, roster in rosters.items()}
    plan_keys = [
        key
        for place, keys in places.items()
        if not place.startswith(f"{layout.SWEEPS}/")
        for key in layout.records_in(layout.plans_folder(place), keys)
    ]

    async def add_run(key: str) -> None:
        if plan := await read_plan(store, key):
            survey.runs[key] = SurveyedRun.of(RunRef(key, plan))

    async def add_move(home: str) -> None:
        if key := await format_v1.moved_run(store, home):
            survey.moved_to[home] = layout.home_of(key)

    await in_batches(add_run, plan_keys)
    await in_batches(add_move, [place for place in places if f"{place}/unchanged.json" in objects])
    readable = {*survey.entries, *survey.runs, *rosters, *inventories}
    wanted = (*entry_keys, *plan_keys, *homes, *layout.records_in(layout.OPERATORS, records))
    survey.damaged = [key for key in wanted if key not in readable]
    return survey
