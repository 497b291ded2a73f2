"""The stored runs, each with its verdicts, for `report --list`."""

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.results import read_results
from skilltrial.reports.lookup import RUNS_AT_ONCE, RunFinder
from skilltrial.scoring.results import Lift
from skilltrial.store import layout
from skilltrial.store.index import RunEntry
from skilltrial.util.batches import in_batches
from skilltrial.util.schema import Schema


class ListedResult(Schema):
    agent: str
    model: str | None
    verdict: str | None
    lift: Lift
    pairs: int


class ListedRun(Schema):
    run: str
    planned: str
    skill: str
    digest: str
    agents: str
    folder: str
    commit: str | None = None
    phase: str | None = None  # A run whose plan is damaged has none, and no results.
    results: list[ListedResult] = []


async def list_runs(finder: RunFinder) -> list[ListedRun]:
    """The newest comes first."""
    entries: dict[str, RunEntry] = {}
    for entry in await finder.entries():
        entries.setdefault(entry.id, entry)

    async def listed(entry: RunEntry) -> ListedRun:
        fields: dict[str, object] = {}
        if ref := await entry.ref(finder.store):
            run = await read_results(finder.store, ref)
            results = [
                ListedResult(agent=r.agent, model=r.model, verdict=r.verdict_or_finding, lift=r.lift, pairs=r.pairs)
                for r in run.results
            ]
            fields = {"commit": ref.plan.commit, "phase": run.phase, "results": results}
        return ListedRun(
            run=entry.id,
            planned=f"{entry.started_at:%Y-%m-%d %H:%M}",
            skill=entry.skill,
            digest=entry.skill_digest[:8],
            agents=", ".join(agent_label(part.sampling.agent) for part in entry.agents),
            folder=layout.home_of(entry.plan_key),
        ).with_changes(**fields)

    return await in_batches(listed, list(entries.values()), RUNS_AT_ONCE)
