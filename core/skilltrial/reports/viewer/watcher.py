"""Follows a store: its skills, and the results that stand for each.

A large store takes seconds to compute from its grades. So a skill first shows the results that its last run stored
at its end, and is then computed as a report would be.
"""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from skilltrial.checks.redaction import redacted
from skilltrial.errors import Blocked
from skilltrial.evaluation import format_v1, history
from skilltrial.evaluation.partial_runs import PartialEntry
from skilltrial.evaluation.selection import Selector
from skilltrial.evaluation.states import RunState
from skilltrial.ports import Store
from skilltrial.reports.entries import unmeasured, without_trials
from skilltrial.reports.lookup import RunFinder
from skilltrial.reports.model import Evaluated, Frozen
from skilltrial.reports.viewer.names import SkillKey, skill_addresses, skill_document
from skilltrial.store import layout
from skilltrial.store.index import RunEntry
from skilltrial.store.records import read_newest, read_records
from skilltrial.studies.stored import Study, newest_keys, read_studies, skills_of
from skilltrial.util.batches import in_batches

# Each poll lists the folders of the unfinished skills that changed last, and of a few complete ones. It then goes on
# with the unfinished ones that have waited longest, for so many seconds.
ACTIVE_PER_POLL, COMPLETE_PER_POLL, SECONDS_FOR_WAITING = 16, 2, 0.15
SKILLS_AT_ONCE = 2
IsShown = Callable[[str, str], bool]  # It is given a tenant and a skill's name.


@dataclass(eq=False)
class WatchedSkill:
    address: str
    runs: list[RunEntry] = field(default_factory=list)  # The newest comes first, and partial runs are among them.
    full_runs: list[RunEntry] = field(default_factory=list)
    evaluations: list[Evaluated] = field(default_factory=list)
    listing: int | None = None  # This is a hash of the keys that were there when the evaluations were computed.
    changed_at: float = 0
    polled_at: float = 0

    @property
    def is_settled(self) -> bool:
        return all(each.phase == "Complete" and not each.notices for each in self.evaluations)

    @property
    def newest(self) -> list[RunEntry]:
        """The newest run of each agent. A partial run stands in only until there is a full one."""
        runs = reversed(self.full_runs or self.runs[:1])
        return list({e.id: e for e in {p.sampling.agent: e for e in runs for p in e.agents}.values()}.values())


class StoreWatcher:
    def __init__(self, store: Store, url: str, is_shown: IsShown) -> None:
        self._store, self._url, self._is_shown = store, url, is_shown
        self.skills: dict[str, WatchedSkill] = {}  # These are filed by their addresses.
        self.by_document: dict[str, WatchedSkill] = {}
        self.runs: dict[str, tuple[RunEntry, WatchedSkill]] = {}
        self.unrun_tasks: list[Evaluated] = []
        self.studies: dict[str, Study] = {}  # These are filed by their keys.
        self._study_keys: list[str] = []
        self.outdated: dict[WatchedSkill, None] = {}  # The last is computed first.
        self.version = 0  # It rises with every change.
        self._indexed: dict[str, RunEntry] = {}
        self._runs_v1: list[RunEntry] | None = None  # Only the first release adds to these.
        self._listed: list[list[str]] | None = None

    async def poll(self) -> None:
        """Finds the new runs, and the skills whose records have changed."""
        folders = (layout.INDEX, layout.PARTIAL_INDEX, layout.UNRUN_TASKS)
        if (listed := await asyncio.gather(*map(self._store.keys, folders))) != self._listed:
            await self._read_index(listed[0], listed[1])
            self._listed = listed
        await self._poll_studies()
        watched = [skill for skill in self.skills.values() if skill not in self.outdated]
        unfinished = [skill for skill in watched if not skill.is_settled]
        chosen = {
            *heapq.nlargest(ACTIVE_PER_POLL, unfinished, key=lambda skill: skill.changed_at),
            *heapq.nsmallest(COMPLETE_PER_POLL, watched, key=lambda skill: skill.polled_at),
        }
        await in_batches(self.check, list(chosen))
        waiting = sorted(set(unfinished) - chosen, key=lambda skill: skill.polled_at)
        deadline = time.monotonic() + SECONDS_FOR_WAITING
        while waiting and time.monotonic() < deadline:
            batch, waiting = waiting[:ACTIVE_PER_POLL], waiting[ACTIVE_PER_POLL:]
            await in_batches(self.check, batch)

    async def check(self, skill: WatchedSkill) -> None:
        """If it is outdated, it is the next to be computed."""
        skill.polled_at = time.monotonic()
        if skill in self.outdated:
            self.outdated[skill] = self.outdated.pop(skill)
        elif await self._listing(skill) != skill.listing:
            self._outdate(skill)

    async def compute_some(self) -> None:
        await asyncio.gather(*map(self._compute, list(self.outdated)[-SKILLS_AT_ONCE:]))

    async def _poll_studies(self) -> None:
        if (keys := await newest_keys(self._store)) == self._study_keys:
            return
        found = await read_studies(self._store, [key for key in keys if key not in self._study_keys])
        shown = {
            key: redacted(study)
            for key, study in found.items()
            if any(self._is_shown(layout.tenant_of(key), name) for name in skills_of(study))
        }
        self.studies, self._study_keys = {k: study for k, study in self.studies.items() if k in keys} | shown, keys
        self.version += 1

    def _outdate(self, skill: WatchedSkill) -> None:
        self.outdated.pop(skill, None)
        self.outdated[skill], skill.changed_at = None, time.monotonic()

    async def _read_index(self, full_keys: list[str], partial_keys: list[str]) -> None:
        indexed, partial = await self._entries(full_keys, RunEntry), await self._entries(partial_keys, PartialEntry)
        self._indexed = indexed | partial
        if self._runs_v1 is None:
            self._runs_v1 = await format_v1.all_runs(self._store)
        full = history.merged(list(indexed.values()), self._runs_v1)
        entries = history.merged(full, list(partial.values()))
        measured = {(entry.skill, part.sampling.agent) for entry in full for part in entry.agents}
        unrun = await RunFinder(self._store, self._url).unrun_tasks_besides(measured)
        self.unrun_tasks = [redacted(unmeasured(t)) for t in unrun if self._is_shown(layout.LOCAL_TENANT, t.skill)]
        changed = self._group([e for e in entries if self._is_shown(e.tenant, e.skill)], {entry.id for entry in full})
        await in_batches(self._take_stored_results, [skill for skill in changed if not skill.evaluations])

    async def _entries(self, keys: list[str], kind: type[RunEntry]) -> dict[str, RunEntry]:
        new = [key for key in keys if key not in self._indexed and layout.RECORD_NAME.fullmatch(layout.name_of(key))]
        known = self._indexed | await read_records(self._store, new, kind)
        return {key: known[key] for key in keys if key in known}

    def _group(self, entries: list[RunEntry], full: set[str]) -> list[WatchedSkill]:
        """Returns the skills whose runs have changed."""
        groups = history.by_skill(entries)
        addresses = skill_addresses([SkillKey(e.tenant, e.skill, e.place or e.origin) for e, *_ in groups])
        skills, changed = {}, []
        for address, runs in reversed(list(zip(addresses, groups, strict=True))):
            skills[address] = skill = self.skills.get(address) or WatchedSkill(address)
            if skill.runs != runs:
                skill.runs, skill.full_runs = runs, [entry for entry in runs if entry.id in full]
                changed.append(skill)
                self._outdate(skill)
        self.skills = dict(sorted(skills.items()))
        self.by_document = {skill_document(address): skill for address, skill in skills.items()}
        self.runs = {entry.id: (entry, skill) for skill in skills.values() for entry in skill.runs}
        self.version += 1
        return changed

    async def _take_stored_results(self, skill: WatchedSkill) -> None:
        newest = skill.newest
        agents = [part.sampling.agent for entry in newest for part in entry.agents]
        if len(set(agents)) < len(agents) or any(":" in agent.name for agent in agents):  # A script may hold a secret.
            return
        stored = [await self._stored_results(entry) for entry in newest]
        if all(stored) and not skill.evaluations:
            skill.evaluations = list(filter(None, stored))
            self.version += 1

    async def _stored_results(self, entry: RunEntry) -> Evaluated | None:
        home = layout.home_of(entry.plan_key)
        keys = await self._store.keys(layout.states_folder(home))
        try:
            state = await read_newest(self._store, layout.state_prefix(home, entry.plan_digest), keys, RunState)
        except Blocked:  # Computing the skill will say why.
            return None
        if state is None or state.phase != "Complete" or any(result.soundness for result in state.results):
            return None
        frozen = Frozen(skill_digest=entry.skill_digest, planned_at=entry.started_at)
        return Evaluated(skill=entry.skill, run=entry.id, phase="Complete", frozen=frozen, results=state.results)

    async def _compute(self, skill: WatchedSkill) -> None:
        began_with, listing = skill.changed_at, await self._listing(skill)
        skill.evaluations, skill.listing = await self._evaluations(skill), listing
        if skill.changed_at == began_with:
            self.outdated.pop(skill, None)
        self.version += 1

    async def _evaluations(self, skill: WatchedSkill) -> list[Evaluated]:
        """One skill's unreadable record must neither hide that skill nor keep the others from being shown."""
        problem = "its plan is damaged or gone"
        try:
            if runs := await Selector(self._store).standing(skill.full_runs or skill.runs[:1]):
                return [redacted(without_trials(self._url, run)) for run in runs]
        except Blocked as error:
            problem = str(error)
        return [redacted(Evaluated(skill=skill.runs[0].skill, phase="Failed", message=problem))]

    async def _listing(self, skill: WatchedSkill) -> int:
        return await listing_of(self._store, skill.newest)


async def listing_of(store: Store, entries: Iterable[RunEntry]) -> int:
    """A hash that changes whenever one of these runs gets a record."""
    folders = set()
    for entry in entries:
        home = layout.home_of(entry.plan_key)
        folders |= {entry.folder} if home == entry.folder else {entry.folder, layout.states_folder(home)}
    return hash(tuple(map(tuple, await in_batches(store.keys, sorted(folders)))))
