"""What `route` finds. The terminal, a status, the report and the viewer all show this."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from skilltrial.util.schema import Documented, Record

Listing = Literal["whole", "shortened", "unlisted"]


class Interval(Documented):
    low: float
    """Lower end of the 95% interval, for prompts like these."""
    high: float
    """Upper end of that interval."""


class Recalled(Documented):
    recall: float | None = None
    """Of the trials of a skill's prompts, the share in which the agent chose it. Absent without any."""
    recall_interval: Interval | None = None
    """Its interval."""


class SkillRouting(Recalled):
    name: str
    """The skill."""
    agent: str
    """The agent that chose."""
    model: str | None = None
    """The agent's model."""
    prompts: int
    """Prompts that are meant for it."""
    precision: float | None = None
    """Of the trials that chose it, the share whose prompt was meant for it. Absent if none did."""
    precision_interval: Interval | None = None
    """Its interval."""
    taken_by: dict[str, int]
    """For each other skill, the trials of this one's prompts in which that was chosen instead."""
    loaded_nothing: int
    """Trials of its prompts in which no skill was chosen."""
    false_activations: int
    """Trials of its negative cases in which it was chosen."""
    listing: Listing
    """What the agent told its model of it: the whole description, less, or not even the name."""


class Taker(Documented):
    skill: str
    """The skill that was chosen instead of others."""
    trials: int
    """Trials in which that happened."""
    skills: int
    """How many skills it took prompts from."""


class GrowthPoint(Recalled):
    skills: int
    """The size of the catalog."""


class AgentRouting(Recalled):
    agent: str
    """The agent."""
    model: str | None = None
    """Its model."""
    skills: int
    """Skills that were installed."""
    trials: int
    """Trials with the whole catalog that show a choice."""
    failed_trials: int
    """Those that were lost, or in which the agent failed before it chose. No figure counts them."""
    description_tokens: int | None = None
    """Tokens that the catalog adds to every request, as the provider counted them."""
    shortened_skills: int
    """Skills whose description the agent shortened or left out."""
    unlisted_skills: int
    """Skills that it did not even name to its model."""
    takers: list[Taker] = Field(default_factory=list)
    """The ten skills that took most from others."""
    growth: list[GrowthPoint] = Field(default_factory=list)
    """Recall on one sample of prompts, in catalogs of growing size."""


class Unrouted(Documented):
    agent: str
    """The agent."""
    model: str | None = None
    """Its model."""
    case: str
    """The skill and the case, as SKILL/ID."""
    prompt: str
    """The start of the prompt."""


class Routing(Documented, Record):
    origin: str
    """Where the catalog was read from."""
    resource: str | None = None
    """NAMESPACE/NAME of the SkillSweep that asked for it."""
    made_at: datetime
    """When it was finished."""
    agents: list[AgentRouting]
    """The figures of each agent over the whole catalog."""
    skills: list[SkillRouting]
    """The figures of each skill under each agent."""
    unrouted: list[Unrouted]
    """Prompts that are meant for a skill, and loaded none in some trial."""
    new_skills: list[str]
    """The skills that the gate is about."""
    gate_failures: list[str]
    """Each new skill that was shown to take prompts from others."""
    gate_gaps: list[str]
    """What leaves the gate undecided."""
    cost_usd: float | None
    """Dollars that its trials cost, the stored ones included; null when a price is unknown."""
    synthetic: bool
    """Whether a scripted model stands behind these figures."""
    problems: list[str]
    """What was left out, and why."""
