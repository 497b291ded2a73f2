"""Finds the stored runs that a user names: by a skill, an id, a resource, or a place that a status gives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from skilltrial.errors import InputError
from skilltrial.evaluation import format_v1, history
from skilltrial.evaluation.members import member_outcome, newest_sweep_run, resource_run, runs_named
from skilltrial.evaluation.results import RunResults, read_results
from skilltrial.evaluation.selection import Selector, covers, entries_named, regrouped
from skilltrial.evaluation.summary import SkillOutcome
from skilltrial.evaluation.unrun_tasks import UnrunTask, read_unrun_tasks
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.reports.model import Report
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef, questions_digest
from skilltrial.suite import Suite
from skilltrial.util.batches import in_batches

RUNS_AT_ONCE = 8


@dataclass
class Selection:
    runs: list[RunResults] = field(default_factory=list)
    unmeasured: list[SkillOutcome] = field(default_factory=list)  # These skills or tasks have no run.
    missing: list[str] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Sequence["Selection"]) -> "Selection":
        return cls(
            regrouped([run for part in parts for run in part.runs]),
            [skill for part in parts for skill in part.unmeasured],
            [gap for part in parts for gap in part.missing],
        )


class RunFinder:
    def __init__(self, store: Store, url: str, agents: Sequence[str] = (), models: Sequence[str] = ()) -> None:
        """With `agents` or `models`, it finds only their results."""
        self.store, self.url = store, url.rstrip("/")
        self._selector = Selector(store, agents, models)
        self._entries: list[RunEntry] | None = None
        self._by_digest: dict[str, list[RunEntry]] = defaultdict(list)
        self._unrun: dict[str, dict[Agent, UnrunTask]] | None = None

    async def entries(self) -> list[RunEntry]:
        if self._entries is None:
            self._entries = await history.all_runs(self.store)
            for entry in self._entries:
                self._by_digest[entry.skill_digest].append(entry)
        if not self._entries:
            raise InputError(
                f"{self.url}: holds no trials of a full run; use `skilltrial run` first, or name another --store"
            )
        return self._entries

    async def everything(self) -> Selection:
        selection = await self._standing(await self.entries())
        return Selection.joined([selection, Selection(unmeasured=await self.unrun_tasks(selection.runs))])

    async def unrun_tasks(self, runs: Sequence[RunResults], name: str | None = None) -> list[SkillOutcome]:
        """The tasks, or the one of this name, that could not be run for an agent that has none of these runs."""
        measured = {(run.ref.plan.skill.name, agent) for run in runs for agent in run.agents}
        return await self.unrun_tasks_besides(measured, name)

    async def unrun_tasks_besides(
        self, measured: set[tuple[str, Agent]], name: str | None = None
    ) -> list[SkillOutcome]:
        if self._unrun is None:
            self._unrun = await read_unrun_tasks(self.store)
        tasks = sorted(self._unrun.items()) if name is None else [(name, self._unrun.get(name, {}))]
        return [
            SkillOutcome(task, [by_agent[agent].result], problem=by_agent[agent].problem)
            for task, by_agent in tasks
            for agent in self._selector.chosen(by_agent)
            if (task, agent) not in measured
        ]

    async def of_suite(self, suite: Suite, with_wider: bool = True) -> tuple[list[RunResults], bool]:
        """The runs of this version of a skill, one agent at a time, and whether they are on its present cases."""
        await self.entries()
        own, questions = self._by_digest[suite.skill.tree.digest], questions_digest(suite.cases)
        if suite.skill.members is not None:  # Many tasks have the same skills, or none.
            own = [entry for entry in own if entry.skill == suite.skill.name]
        current = [entry for entry in own if entry.questions == questions]
        runs = []
        for agent in self._selector.agents_of(current or own):
            if newest := await self._selector.newest(current or own, agent):
                runs.append(newest)
                if with_wider:
                    runs += [run for run in await self._selector.wider(own, newest) if covers(run, newest)]
        return runs, bool(current)

    async def named(self, name: str) -> Selection:
        key = name.removeprefix(f"{self.url}/").strip("/")
        steps, found = key.split("/"), None
        if len(steps) == 1:
            found = await self._of_id_or_skill(key)
        elif {"", ".", ".."}.isdisjoint(steps):
            if len(steps) == 2:
                found = await self._of_evaluation(*steps) or await self._of_sweep(*steps)
            if steps[0] == layout.REPORTS:
                found = found or await self._of_report(key.rpartition("/report.")[0] or key)
            elif steps[0] in (layout.RESOURCES, layout.EVALUATIONS_V1) and len(steps) == 4:
                ref = await resource_run(self.store, *layout.split_resource_home(key))
                found = Selection(await self._results([ref])) if ref else None
            elif steps[0] in layout.TOP_FOLDERS:
                found = found or await self._of_folder(key)
        if found is None:
            raise InputError(f"{name}: is no folder, and names no run in {self.url}; see `skilltrial report --list`")
        return found

    async def _of_id_or_skill(self, name: str) -> Selection | None:
        named = entries_named(await self.entries(), name)
        return await self._standing(named) if named else None

    async def _of_folder(self, folder: str) -> Selection | None:
        prefix = f"{folder}/"
        named = [e for e in await self.entries() if e.plan_key.startswith(prefix) or f"{e.folder}/".startswith(prefix)]
        return await self._standing(named) if named else None

    async def _of_evaluation(self, namespace: str, name: str) -> Selection | None:
        """The last resource that had this name."""
        refs = await runs_named(self.store, namespace, name)
        return Selection(await self._results(refs[:1])) if refs else None

    async def _of_sweep(self, namespace: str, name: str) -> Selection | None:
        """Its newest run, as far as that has come."""
        if not (newest := await newest_sweep_run(self.store, namespace, name)):
            return None
        uid, members = newest[0], list(newest[1].members.items())
        refs = await in_batches(lambda member: resource_run(self.store, namespace, member[0], uid), members)
        unmeasured = [member_outcome(member) for (_, member), ref in zip(members, refs, strict=True) if ref is None]
        return Selection(await self._results([ref for ref in refs if ref]), unmeasured)

    async def _of_report(self, folder: str) -> Selection | None:
        if (data := await self.store.read(layout.report_key(folder, "json"))) is None:
            return None
        report = Report.model_validate_json(data)
        homes = [layout.split_resource_home(evaluation.store) for evaluation in report.evaluations if evaluation.store]
        refs = [ref for ref in await in_batches(lambda home: resource_run(self.store, *home), homes) if ref]
        unmeasured = [evaluation.outcome for evaluation in report.evaluations if not evaluation.store]
        return Selection(await self._results(refs), unmeasured, report.missing or format_v1.gaps_among(report.caveats))

    async def _standing(self, entries: list[RunEntry]) -> Selection:
        found = await in_batches(self._selector.standing, history.by_skill(entries), RUNS_AT_ONCE)
        return Selection(regrouped([run for runs in found for run in runs]))

    async def _results(self, refs: list[RunRef]) -> list[RunResults]:
        runs = await in_batches(lambda ref: read_results(self.store, ref), refs, RUNS_AT_ONCE)
        return [run.of_agents(agents) for run in runs if (agents := self._selector.chosen(run.agents))]
