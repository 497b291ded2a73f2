"""What `improve` finds. The terminal, a status, the report and the viewer all show this."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from skilltrial.scoring.results import Lift, Means, Scores
from skilltrial.util.schema import Documented, Record

Outcome = Literal["improved", "trimmed", "unproven", "unchanged"]


class Round(Documented):
    """It has no lift, because the lift of an edit that was kept for it is too high."""

    change: str
    """The proposer's reason for its edit, or what was removed."""
    outcome: Literal["kept", "not-kept", "refused"]
    """A refused change was never tested for its score."""
    cause: str
    """Why."""
    pairs: int = 0
    """Pairs of trials that tested it."""


class Splits(Documented):
    training: list[str]
    """The cases whose failures the proposer reads."""
    validation: list[str]
    """The cases that decide whether an edit is kept."""
    sealed: list[str]
    """The cases that are scored once, at the end. With trim, these are all cases, in fresh trials."""


class ImprovementFigures(Documented):
    skill: str
    """The skill's name."""
    agent: str
    """The agent."""
    model: str | None = None
    """Its model."""
    outcome: Outcome
    """improved or trimmed if the sealed trials bear the patch out, unproven if not, unchanged without a patch."""
    cause: str
    """That, in words."""
    gain: Lift = Field(default_factory=Lift)
    """The patched skill's score less the original's, in the sealed trials alone."""
    gain_on_similar_tasks: Lift = Field(default_factory=Lift)
    """The same, with an interval for tasks like these."""
    score: Scores = Field(default_factory=Scores)
    """The score in those trials with the patch, and without it."""
    pairs: int = 0
    """Pairs of sealed trials."""
    look: int = 1
    """How many patches of this version have been scored on these cases. A later look has a wider interval."""
    margin: float | None = None
    """With trim, how far the score was allowed to fall."""
    tokens: Means = Field(default_factory=Means)
    """The agent's tokens in one sealed trial with the patch, and without it."""
    tokens_saved: float | None = None
    """The difference of those two."""
    characters_saved: int = 0
    """How much shorter the patch makes the skill's files."""
    cost_usd: float | None = None
    """Dollars that its trials and proposals cost, the stored ones included; absent when a price is unknown."""
    synthetic: bool = False
    """Whether a scripted model stands behind these figures."""
    patch: str | None = None
    """A unified diff, from the skill's folder. A status leaves a long one to `skilltrial report`."""

    @property
    def is_proven(self) -> bool:
        return self.outcome in ("improved", "trimmed")


class Improvement(ImprovementFigures, Record):
    id: str
    """The same request has the same id, and gets this record again."""
    origin: str
    """Where the skill was read from."""
    resource: str | None = None
    """NAMESPACE/NAME of the SkillEvaluation that asked for it."""
    digest: str
    """Digest of the version that the patch applies to."""
    made_at: datetime
    """When it was finished."""
    splits: Splits
    """The ids of the cases in each split."""
    rounds: list[Round]
    """Every change that was tried."""
    files: dict[str, str | None]
    """The new text of each file that the patch changes; null for one that it removes."""
    problems: list[str]
    """What a reader should know."""
