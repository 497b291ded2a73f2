"""The ranked report of a sweep, over all of its shards."""

from datetime import datetime

from skilltrial.schema import Record, Schema
from skilltrial.scoring.ranking import Ranked, rank
from skilltrial.scoring.results import Result


class SkillEntry(Schema):
    path: str
    phase: str
    message: str | None = None
    unchanged: bool = False
    store: str | None = None
    results: list[Result] = []


class ShardResults(Record):
    index: int
    origin: str
    commit: str | None
    started_at: datetime
    cost_usd: float | None
    skills: list[SkillEntry]


class SweepReport(Record):
    shard_count: int
    shards: list[ShardResults]
    ranking: list[Ranked]

    @classmethod
    def of(cls, shard_count: int, shards: list[ShardResults]) -> "SweepReport":
        results = [result for shard in shards for skill in shard.skills for result in skill.results]
        return cls(shard_count=shard_count, shards=shards, ranking=rank(results))

    @property
    def skills(self) -> list[SkillEntry]:
        return [skill for shard in self.shards for skill in shard.skills]

    @property
    def is_synthetic(self) -> bool:
        return any(result.synthetic for skill in self.skills for result in skill.results)

    @property
    def caveats(self) -> list[str]:
        absent = sorted(set(range(self.shard_count)) - {shard.index for shard in self.shards})
        commits = sorted({str(shard.commit)[:12] for shard in self.shards})
        unfinished = sum(skill.phase not in ("Complete", "Failed") for skill in self.skills)
        caveats = {
            "the figures come from a scripted model": self.is_synthetic,
            f"these shards have not reported: {', '.join(map(str, absent))}": absent,
            f"the shards measured different commits: {', '.join(commits)}": commits[1:],
            f"{unfinished} skills are unfinished": unfinished,
        }
        return [caveat for caveat, holds in caveats.items() if holds]
