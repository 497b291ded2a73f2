"""Studies are `route` and `improve`. Each runs several plans, and decides from one's results what to run next."""

from pydantic import Field

from skilltrial.util.schema import Documented, Schema

DEFAULT_CALLS_TO_CHOOSE = 8  # docs/routing.md has the evidence for it.


class StudyStep(Schema):
    """A study keeps what came out well, which selects trials. So their ids hold this, and no other run counts them."""

    name: str
    calls_to_choose: int | None = None  # If it is set, a trial ends at the choice of a skill, or after so many calls.


class RouteSpec(Documented):
    calls: int = Field(DEFAULT_CALLS_TO_CHOOSE, ge=1, le=100)
    """Calls to its model after which an agent counts as having chosen no skill."""
    growth: bool = True
    """Also measure recall in smaller catalogs."""
    new: list[str] = Field(default_factory=list, max_length=256)
    """Names of skills that fail the gate if they take prompts from others. `baseline` adds those that have changed."""


class ImproveSpec(Documented):
    proposer: str | None = Field(None, min_length=1, max_length=253)
    """The model that proposes edits. The default is the judge's."""
    trim: bool = False
    """Propose nothing, and remove the sections and files that the score does not need."""
    margin: float = Field(0.1, ge=0.02, le=0.5)
    """With trim, how far the score may fall, from 0 to 1."""
    rounds: int | None = Field(None, ge=1, le=200)
    """Most edits or removals to try. Default: 4 edits, or the 20 largest removals."""
    pairs: int = Field(100, ge=10, le=10_000)
    """Pairs of trials for the final measurement. It is rounded up to whole attempts at every case."""
