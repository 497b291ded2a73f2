"""The runs of a cluster's evaluations, and the skills of a sweep that have none."""

from skilltrial.evaluation import format_v1
from skilltrial.evaluation.summary import SkillOutcome
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.sweep_plan import Member, SweepPlan
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunRef, pinned_run
from skilltrial.store.records import read_plan, read_records


async def own_run(store: Store, namespace: str, name: str, uid: str) -> RunRef | None:
    """The run that an evaluation has pinned. One that began under format 1 goes on where it began."""
    home, home_v1 = (f"{folder}/{uid}" for folder in layout.resource_homes(namespace, name))
    return await pinned_run(store, home) or await pinned_run(store, home_v1)


async def resource_run(store: Store, namespace: str, name: str, uid: str) -> RunRef | None:
    """The run that holds an evaluation's results. In format 1, a sweep's evaluation could point to another's."""
    if ref := await own_run(store, namespace, name, uid):
        return ref
    key = await format_v1.moved_run(store, f"{layout.resource_homes(namespace, name)[1]}/{uid}")
    plan = await read_plan(store, key) if key else None
    return RunRef(key, plan) if key and plan else None


async def runs_named(store: Store, namespace: str, name: str) -> list[RunRef]:
    """The runs of all the evaluations that have had this name, the newest first."""
    homes = [home for folder in layout.resource_homes(namespace, name) for home in await store.folders(folder)]
    found = [await resource_run(store, namespace, name, uid) for uid in sorted(set(map(layout.name_of, homes)))]
    return sorted(filter(None, found), key=lambda ref: ref.plan.made_at, reverse=True)


async def newest_sweep_run(store: Store, namespace: str, name: str) -> tuple[str, SweepPlan] | None:
    """Of all the sweeps that have had this name: what its evaluations have in place of a uid, and its list."""
    uids = await store.folders(f"{layout.SWEEPS}/{namespace}/{name}")
    homes = {layout.sweep_plan_key(home): home for uid in uids for home in await store.folders(uid)}
    if not (plans := await read_records(store, list(homes), SweepPlan)):
        return None
    key = max(plans, key=lambda key: plans[key].made_at)
    return layout.split_sweep_home(homes[key])[1], plans[key]


def member_problem(member: Member) -> Problem | None:
    """Why the sweep found that a skill cannot be measured."""
    if member.problem is None:
        return None
    reason = member.reason or format_v1.reason_of("Failed", member.problem)
    return Problem(reason=Reason.INVALID_INPUT if reason is Reason.STOPPED else reason, message=member.problem)


def member_outcome(member: Member) -> SkillOutcome:
    """The outcome of a skill that has no run."""
    problem = member_problem(member) or Problem(reason=Reason.UNFINISHED, message="it has no trials")
    return SkillOutcome(member.path, problem=problem)
