"""The results of one shard of a sweep, and the report over all of them."""

from dataclasses import dataclass
from datetime import datetime

from skilltrial.evaluation import history
from skilltrial.evaluation.results import RunResults, explained
from skilltrial.evaluation.selection import describe_wider, wider_than
from skilltrial.evaluation.summary import SkillOutcome
from skilltrial.ports import Store
from skilltrial.reports.entries import without_trials
from skilltrial.reports.model import Evaluated, Report
from skilltrial.store import layout
from skilltrial.util.schema import Record


@dataclass(frozen=True)
class Measured:
    """What gates and a sweep's report need of one resource's run. It does not grow with the trials."""

    evaluated: Evaluated
    wider: list[SkillOutcome]  # The run's gate must hold for these stored results too.

    @property
    def gated(self) -> list[SkillOutcome]:
        return [self.evaluated.outcome, *self.wider]


async def measured_of(store: Store, url: str, run: RunResults) -> Measured:
    plan, evaluated = run.ref.plan, without_trials(url, await explained(store, run))
    entries = await history.runs_of(store, layout.tenant_of(run.ref.trials.folder), plan.skill.name)
    wider = await wider_than(store, [entry for entry in entries if history.is_at(entry, plan.place, plan.origin)], run)
    notes = [describe_wider(other) for other, _ in wider]
    evaluated = evaluated.with_changes(not_tested=[*evaluated.not_tested, *notes])
    return Measured(evaluated, [other.outcome for other, is_gated in wider if is_gated])


class ShardResults(Record):
    index: int
    commit: str | None
    started_at: datetime
    evaluations: list[Evaluated]


def report_of(shard_count: int, shards: list[ShardResults]) -> Report:
    absent = sorted(set(range(shard_count)) - {shard.index for shard in shards})
    commits = sorted({str(shard.commit)[:12] for shard in shards})
    missing = []
    if absent:
        missing.append(f"these shards have not reported: {', '.join(map(str, absent))}")
    if len(commits) > 1:
        missing.append(f"the shards measured different commits: {', '.join(commits)}")
    evaluations = [evaluation for shard in shards for evaluation in shard.evaluations]
    return Report.of(evaluations, missing)
