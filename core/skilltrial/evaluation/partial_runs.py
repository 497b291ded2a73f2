"""Partial runs: those on the cases, or in the arm, that a user has chosen.

Whoever keeps an edit or a case because a trial came out well has selected that trial. So a partial run has an index of
its own, which no report, gate or ranking reads, and its new trials have ids that no full run asks for.
"""

import difflib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.baselines import copy_baselines
from skilltrial.evaluation.catalog import SkillInput, nothing_to_grade
from skilltrial.evaluation.changes import changes_between
from skilltrial.evaluation.loading import load_run
from skilltrial.evaluation.planning import with_cases
from skilltrial.evaluation.sampling import stored_attempts_by_arm, with_samples
from skilltrial.evaluation.selection import Selector
from skilltrial.evaluation.starting import RunRequest, StartedRun
from skilltrial.model.cells import Arm
from skilltrial.model.partial import Partial
from skilltrial.model.plan import Plan
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef, add_to_index, read_index
from skilltrial.store.records import write_archives, write_record
from skilltrial.suite.contents import some_of


class PartialEntry(RunEntry):
    """Its type tells a partial run from a full one in a history that has both."""


async def partial_runs(store: Store, skill_name: str | None = None) -> list[RunEntry]:
    """Those of all skills, or of all that have this name. The newest comes first."""
    folder = layout.PARTIAL_INDEX if skill_name is None else layout.partial_index_folder(skill_name)
    entries = await read_index(store, folder, PartialEntry)
    return history.merged([entry for entry in entries if skill_name in (None, entry.skill)])


def require_cases(skills: Sequence[SkillInput], wanted: Collection[str]) -> None:
    known = list(dict.fromkeys(case.id for skill in skills if skill.plan for case in skill.plan.cases))
    for case in wanted:
        if case not in known:
            raise unknown_case(case, known)


def unknown_case(case: str, known: Sequence[str]) -> InputError:
    nearest = difflib.get_close_matches(case, known, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"the ids are {some_of(known)}"
    return InputError(f"--case: no case that can be run has the id {case!r}; {hint}")


def narrowed(skill: SkillInput, cases: Collection[str] | None, partial: Partial) -> SkillInput | None:
    """The skill with only these cases, or with all for None. There is none if it has none of them."""
    chosen = [case for case in skill.plan.cases if cases is None or case.id in cases] if skill.plan else []
    if not (skill.plan and chosen):
        return None
    plan = with_cases(skill.plan, chosen).with_changes(partial=partial, blessed=None)
    if partial.arm == "without" and not plan.cells:
        plan = plan.with_changes(problems=["the chosen cases run only with the skill", *plan.problems])
    return replace(skill, plan=plan, problem=None if plan.cells else nothing_to_grade(plan))


async def cases_that_lost(store: Store, plan: Plan) -> set[str] | None:
    """Those of the last full run, less those that have passed after an edit. None if the skill has not been run.

    A case that has passed without an edit was only lucky, and stays.
    """
    entries = await history.runs_of(store, layout.LOCAL_TENANT, plan.skill.name)
    entries = history.merged(entries, await partial_runs(store, plan.skill.name))
    entries = [entry for entry in _of_this_skill(entries, plan) if entry.datasets == plan.datasets]
    selector, found = Selector(store), []
    for agent in plan.design.agents:
        if own := [entry for entry in entries if entry.part(agent)]:
            found.append(losing := set[str]())
            for entry in _telling_runs(own, plan):
                if run := await selector.results(entry):
                    losing -= {pair.cell.case.id for pair in run.of_agents([agent]).pairs[0] if "with" in pair.arms}
                    losing |= {case.case for case in run.losing_cases(agent)}
    return set().union(*found) if found else None


async def start_partial_run(store: Store, request: RunRequest) -> StartedRun:
    plan = request.plan
    assert plan.folder and plan.partial
    stored_keys, folder = set(await store.keys(plan.folder)), plan.folder
    plan = await with_samples(store, plan, stored_keys)
    if plan.reuses_baselines and request.design_v1:  # A full run would take the very same ones.
        await copy_baselines(store, plan, request.design_v1, request.history)
        stored_keys = set(await store.keys(folder))
    full = _of_this_skill(request.history, plan)
    earlier = history.merged(full, _of_this_skill(await partial_runs(store, plan.skill.name), plan))
    plan = _with_reruns(plan, stored_keys, request.fresh)
    await write_record(store, key := layout.plan_key(folder, plan.digest), plan)
    ref = RunRef(key, plan)
    stored = await load_run(store, ref, "retry-lost" if request.retry_lost else "resume", keys=stored_keys)
    changes = []
    if stored.progress.queued:
        await write_archives(store, request.trees)
        changes = await _changes(store, plan, [*earlier[:1], *full[:1]])
    if not earlier or earlier[0].id != ref.id:
        await add_to_index(store, ref, earlier)
    return StartedRun(stored, [], changes)


async def _changes(store: Store, plan: Plan, candidates: list[RunEntry]) -> list[str]:
    """Since the first of these runs that could have had the cases. One that merely left a case out cannot tell."""
    for entry in candidates:
        if (ref := await entry.ref(store)) is None:
            continue
        if not ref.plan.partial or {case.id for case in plan.cases} <= {case.id for case in ref.plan.cases}:
            return await changes_between(store, ref.plan, plan)
    return []


def _telling_runs(entries: list[RunEntry], plan: Plan) -> list[RunEntry]:
    """The last full run, and then the partial runs of later versions, the oldest first."""
    since = list(itertools.takewhile(lambda entry: isinstance(entry, PartialEntry), entries))
    if len(since) == len(entries):
        return since[::-1]
    full = entries[len(since)]
    later = [entry for entry in since if full.skill_digest not in (entry.skill_digest, plan.skill.digest)]
    return [full, *reversed(later)]


def _with_reruns(plan: Plan, stored_keys: set[str], fresh: bool) -> Plan:
    """Each arm of each cell goes on with its newest rerun. Without one, a full run's trials do if there are enough."""
    assert plan.folder and plan.partial
    partial, stored = plan.partial, stored_attempts_by_arm(plan.folder, stored_keys)
    reruns: dict[str, dict[Arm, int]] = {cell.id: dict.fromkeys(cell.arms, 0) for cell in plan.cells}
    for number in itertools.count(1):  # Reruns are numbered without gaps.
        numbered = {cell.id: dict.fromkeys(cell.arms, number) for cell in plan.cells}
        cells = plan.with_changes(partial=partial.with_changes(reruns=numbered)).cells
        found = [(cell, arm) for cell in cells for arm, key in cell.arms.items() if stored.get((key, arm))]
        if not found:
            break
        for cell, arm in found:
            reruns[cell.id][arm] = number
    for cell in plan.cells:
        for arm, key in cell.arms.items():
            newest = reruns[cell.id][arm]
            is_stored = newest or stored.get((key, arm), set()).issuperset(range(1, plan.attempts + 1))
            if fresh or (partial.repeats_failures and arm == "with") or not is_stored:
                reruns[cell.id][arm] = newest + 1
    return plan.with_changes(partial=partial.with_changes(reruns=reruns))


def _of_this_skill(entries: list[RunEntry], plan: Plan) -> list[RunEntry]:
    return [entry for entry in entries if history.is_at(entry, plan.place, plan.origin)]
