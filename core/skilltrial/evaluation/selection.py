"""Which of a skill's runs stand for it: the newest for each agent, and any wider one that it must not hide."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.results import RunResults, read_results
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.results import Result
from skilltrial.scoring.scored import Pair
from skilltrial.store.index import AgentEntry, RunEntry
from skilltrial.util.wording import counted

MIN_DIGEST_CHARACTERS = 6


class Selector:
    """It loads each run at most once."""

    def __init__(self, store: Store, agents: Sequence[str] = (), models: Sequence[str] = ()) -> None:
        """With `agents` or `models`, it selects only their results."""
        self._store, self._agents, self._models = store, agents, models
        self._loaded: dict[str, RunResults | None] = {}

    async def results(self, entry: RunEntry) -> RunResults | None:
        if entry.id not in self._loaded:
            ref = await entry.ref(self._store)
            self._loaded[entry.id] = await read_results(self._store, ref) if ref else None
        return self._loaded[entry.id]

    def agents_of(self, history: Sequence[RunEntry]) -> list[Agent]:
        return self.chosen(dict.fromkeys(part.sampling.agent for entry in history for part in entry.agents))

    def chosen(self, agents: Iterable[Agent]) -> list[Agent]:
        return [
            agent
            for agent in agents
            if (not self._agents or agent.name in self._agents) and (not self._models or agent.model in self._models)
        ]

    async def standing(self, history: Sequence[RunEntry]) -> list[RunResults]:
        """All the results that a report on this skill shows."""
        runs = []
        for agent in self.agents_of(history):
            if newest := await self.newest(history, agent):
                wider = await self.wider(history, newest)
                is_part = newest.problem is None and any(_has_every_pair(run, newest) for run in wider)
                runs += wider if is_part else [newest, *wider]
        return regrouped(runs)

    async def newest(self, history: Sequence[RunEntry], agent: Agent) -> RunResults | None:
        for entry in history:
            if entry.part(agent) and (run := await self.results(entry)):
                return run.of_agents([agent])
        return None

    async def wider(self, history: Sequence[RunEntry], run: RunResults) -> list[RunResults]:
        """Results of the same version and agent that rest on more pairs than `run`, unless an edit outdated them."""
        (agent,), skill = run.agents, run.ref.plan.skill
        newer: list[RunEntry] = []
        found, pairs = [], run.results[0].pairs
        for entry in history:
            if entry.skill_digest != skill.digest or entry.part(agent) is None:
                continue
            is_outdated = any(_outdates(later, entry, agent) for later in newer)
            newer.append(entry)
            if entry.id != run.ref.id and not is_outdated and (other := await self.results(entry)):
                other = other.of_agents([agent])
                if other.results[0].pairs > pairs:
                    found.append(other)
                    pairs = other.results[0].pairs
        return found


def entries_named(entries: Sequence[RunEntry], name: str) -> list[RunEntry]:
    """Those that a run's id names, or else a skill's name, or else a version as SKILL@DIGEST or DIGEST."""
    if found := [entry for entry in entries if entry.id == name][:1] or [e for e in entries if e.skill == name]:
        return found
    skill, _, digest = name.rpartition("@")
    if len(digest) < MIN_DIGEST_CHARACTERS:
        return []
    return [entry for entry in entries if skill in ("", entry.skill) and entry.skill_digest.startswith(digest)]


async def wider_than(store: Store, history: Sequence[RunEntry], run: RunResults) -> list[tuple[RunResults, bool]]:
    """The stored results that are wider than one of this run's, each with whether the run's gate must hold for it."""
    selector, own = Selector(store), [run.of_agents([agent]) for agent in run.agents]
    return [(other, covers(other, part)) for part in own for other in await selector.wider(history, part)]


def describe_wider(run: RunResults) -> str:
    (result,) = run.results
    return (
        f"{result.skill}, {agent_label(result)}: the store also holds a wider result, run {run.ref.id}:"
        f" {result.verdict or 'unfinished'}, lift {result.lift} over {counted(result.pairs, 'pair')}"
    )


def covers(wider: RunResults, run: RunResults) -> bool:
    """Whether the wider result makes the same comparison on all of this run's cases, so that its gate must hold too."""
    (agent,), ours, theirs = run.agents, run.ref.plan, wider.ref.plan

    def tasks(plan: Plan) -> set[tuple[str, str | None]]:
        return {(cell.case.prompt, cell.case.inputs_digest) for cell in plan.cells_of(agent)}

    return ours.baseline == theirs.baseline and tasks(ours) <= tasks(theirs)


def regrouped(runs: list[RunResults]) -> list[RunResults]:
    """Each run once, with all of its agents that are among these."""
    by_id: dict[str, dict[Agent, tuple[Result, list[Pair]]]] = {}
    firsts: dict[str, RunResults] = {}
    for run in runs:
        firsts.setdefault(run.ref.id, run)
        by_id.setdefault(run.ref.id, {}).update(zip(run.agents, zip(run.results, run.pairs, strict=True), strict=True))
    merged = []
    for run_id, run in firsts.items():
        parts = by_id[run_id]
        agents = [agent for agent in run.ref.plan.design.agents if agent in parts]
        merged.append(
            replace(run, agents=agents, results=[parts[a][0] for a in agents], pairs=[parts[a][1] for a in agents])
        )
    return merged


def _outdates(later: RunEntry, entry: RunEntry, agent: Agent) -> bool:
    """A later run on the same trials includes the earlier one. A later run on edited cases or settings corrects it."""
    ours, theirs = later.part(agent), entry.part(agent)
    assert ours and theirs
    if ours.series == theirs.series:
        return _includes_all_stored(later, ours, theirs)
    is_same_question = (later.datasets, later.baseline_digest) == (entry.datasets, entry.baseline_digest)
    return is_same_question and ours.cells != theirs.cells


def _includes_all_stored(later: RunEntry, ours: AgentEntry, theirs: AgentEntry) -> bool:
    """A run of format 1 took only as many attempts as it asked for."""
    return later.key_version > 1 or ours.sampling.attempts >= theirs.sampling.attempts


def _has_every_pair(wider: RunResults, run: RunResults) -> bool:
    def grades(results: RunResults) -> set[str]:
        return {results.ref.trials.grade(trial) for _, trial, _ in results.trials()}

    return grades(run) <= grades(wider)
